/* Rescaling in Thumb-1, which has no long multiply.
 *
 * With the multiplier as high * 2^16 + low, a sum s under 2^16 takes two products:
 *
 *   (s * high + (s * low >> 16) + 2^14 + 2^(14 + n)) >> (15 + n)
 *
 * has both of CMSIS-NN's roundings, for a right shift n from 1 to 16. A larger sum takes four.
 * A negative one goes by its magnitude, whose first rounding then has its ties go down. For that,
 * 1 is taken from the product, and `low` is from 1 to 2^16 so that this never borrows.
 */
#include "../include/cm_asm.inc"
#include "cm_thumb.inc"

#if CM_ON_DEVICE && CM_PORTABLE

/* r0 sum, r1 spare, r2 high, r3 15 + n, r4 sums, r5 output, r6 bias, r7 zero point,
 * r8 and r9 how sums and output move on, r10 low, r11 the roundings, r12 the largest short sum,
 * lr the end of a run of sums */

    .equ AT_BIAS, 0
    .equ AT_BIAS_END, 4
    .equ AT_MULTIPLIER, 8
    .equ AT_SHIFT, 12
    .equ AT_PER_CHANNEL, 16
    .equ AT_SUMS_BACK, 20 /* from the end of one channel to the start of the next */
    .equ AT_OUTPUT_BACK, 24
    .equ AT_STEPS_UP, 28 /* from the zero point to either end of the clamp */
    .equ AT_STEPS_DOWN, 32
    .equ AT_SPILL, 36
    .equ AT_PIXELS_LEFT, 40
    .equ AT_SUMS_STRIDE, 44
    .equ FRAME, 52

.macro SHORT negative
    mov     r1, r10
    muls    r1, r0, r1
  .if \negative
    subs    r1, #1
  .endif
    lsrs    r1, r1, #16
    muls    r0, r2, r0
    adds    r0, r0, r1
    add     r0, r11
    lsrs    r0, r3
.endm

.macro LONG negative
    str     r6, [sp, #AT_SPILL]
  .if \negative                 /* the sum's low half is from 1 to 2^16 too */
    subs    r0, #1
  .endif
    lsrs    r6, r0, #16
    uxth    r0, r0
  .if \negative
    adds    r0, #1
  .endif
    mov     r1, r10
    muls    r1, r0, r1
  .if \negative
    subs    r1, #1
  .endif
    lsrs    r1, r1, #16
    muls    r0, r2, r0
    adds    r0, r0, r1
    mov     r1, r10
    muls    r1, r6, r1
    adds    r0, r0, r1
    lsrs    r0, r0, #14
    adds    r0, #1
    lsrs    r0, r0, #1
    muls    r6, r2, r6
    adds    r0, r0, r6
    adds    r0, r0, r6
    mov     r1, r11
    lsrs    r1, r1, #15
    adds    r0, r0, r1
    subs    r3, #15
    lsrs    r0, r3
    adds    r3, #15
    ldr     r6, [sp, #AT_SPILL]
.endm

.macro SATURATE steps
    ldr     r1, [sp, #\steps]
    cmp     r0, r1
    bls     9f
    movs    r0, r1
9:
.endm

.macro LONG_IF_LARGE label
    cmp     r0, r12
  .if WORST_CASE
    b       \label
  .else
    bhi     \label
  .endif
.endm

/* Falls through at the end of a run: a pixel's channels if it goes `across`, or else a channel's
 * pixels. */
.macro STORE value, across
    strb    \value, [r5]
  .if \across
    adds    r5, #1
  .else
    add     r5, r9
  .endif
    cmp     r4, lr
    bne     3b
.endm

/* The loop over a run, from its sum in r0 and the flags of that. */
.macro FINISH_SUM signed, across
  .if \signed
    bmi     5f
  .elseif WORST_CASE
    asrs    r1, r0, #31
    bics    r0, r1
  .else
    ble     5f
  .endif
    LONG_IF_LARGE 6f
    SHORT   0
4:
  .if \signed
    SATURATE AT_STEPS_UP
  .endif
    adds    r0, r0, r7
    STORE   r0, \across
    b       8f
  .if \signed
5:  rsbs    r0, r0, #0
    LONG_IF_LARGE 7f
    SHORT   1
51: SATURATE AT_STEPS_DOWN
    subs    r0, r7, r0
    STORE   r0, \across
  .else
5:  STORE   r7, \across
  .endif
8:
.endm

/* Out of that loop's way. */
.macro LONG_SUMS signed
6:  LONG    0
  .if !\signed
    SATURATE AT_STEPS_UP
  .elseif WORST_CASE            /* as long as a negative sum takes */
    .rept 5
      nop
    .endr
  .endif
    b       4b
  .if \signed
7:  LONG    1
    b       51b
  .endif
.endm

/* Of the cm_rescale at r0. Overwrites r2. */
.macro TAKE_CLAMP signed
    ldr     r7, [r0, #RESCALE_ZERO_POINT]
    ldr     r2, [r0, #RESCALE_MAX]
    subs    r2, r2, r7
    str     r2, [sp, #AT_STEPS_UP]
  .if \signed
    ldr     r2, [r0, #RESCALE_MIN]
    subs    r2, r7, r2
    str     r2, [sp, #AT_STEPS_DOWN]
    movs    r2, #1
    lsls    r2, r2, #16
    subs    r2, #1
    mov     r12, r2
  .endif
.endm

/* From the multiplier in r2 and the shift at r1. Overwrites r0 and r1. */
.macro TAKE_SCALE signed
    subs    r2, #1
    uxth    r0, r2
    adds    r0, #1
    mov     r10, r0
    lsrs    r2, r2, #16
    movs    r3, #0
    ldrsb   r3, [r1, r3]
    rsbs    r3, r3, #0
    movs    r0, #1
    lsls    r0, r3
    adds    r0, #1
    lsls    r0, r0, #14
    mov     r11, r0
  .if !\signed                  /* no sum up to steps << n saturates, so short ones need no check */
    ldr     r0, [sp, #AT_STEPS_UP]
    lsls    r0, r3
    lsrs    r1, r0, #16
    beq     9f
    movs    r0, #0
    mvns    r0, r0
    uxth    r0, r0
9:  mov     r12, r0
  .endif
    adds    r3, #15
.endm

/* With one scale for all channels, a pixel at a time. Here r6 points to the next bias. */
.macro ACROSS name, signed
FUNCTION \name
    SAVE_REGISTERS FRAME
    ldr     r4, [r1, #TILE_SUMS]
    ldr     r5, [r1, #TILE_OUTPUT]
    ldr     r2, [r1, #TILE_PIXELS]
    str     r2, [sp, #AT_PIXELS_LEFT]
    ldr     r3, [r1, #TILE_CHANNELS]
    ldr     r2, [r1, #TILE_OUTPUT_STRIDE]
    subs    r2, r2, r3
    mov     r9, r2
    lsls    r3, r3, #2
    adds    r2, r4, r3
    mov     lr, r2
    ldr     r2, [r1, #TILE_SUMS_STRIDE]
    lsls    r2, r2, #2
    str     r2, [sp, #AT_SUMS_STRIDE]
    subs    r2, r2, r3
    mov     r8, r2
    ldr     r2, [r1, #TILE_FIRST_CHANNEL]
    lsls    r2, r2, #2
    ldr     r6, [r0, #RESCALE_BIAS]
    adds    r6, r6, r2
    str     r6, [sp, #AT_BIAS]
    TAKE_CLAMP \signed
    ldr     r1, [r0, #RESCALE_SHIFT]
    ldr     r2, [r0, #RESCALE_MULTIPLIER]
    ldr     r2, [r2]
    TAKE_SCALE \signed

3:  ldm     r4!, {r0}
    ldm     r6!, {r1}
    adds    r0, r0, r1
    FINISH_SUM \signed, 1
    add     r4, r8
    add     r5, r9
    ldr     r0, [sp, #AT_SUMS_STRIDE]
    add     lr, r0
    ldr     r6, [sp, #AT_BIAS]
    ldr     r0, [sp, #AT_PIXELS_LEFT]
    subs    r0, #1
    str     r0, [sp, #AT_PIXELS_LEFT]
    bne     3b
    RESTORE_AND_RETURN FRAME
    LONG_SUMS \signed
END_FUNCTION \name
.endm

/* A channel at a time, so that its bias and scale stay in registers. */
.macro DOWN name, signed
FUNCTION \name
    SAVE_REGISTERS FRAME
    ldr     r4, [r1, #TILE_SUMS]
    ldr     r5, [r1, #TILE_OUTPUT]
    ldr     r7, [r1, #TILE_PIXELS]
    ldr     r2, [r1, #TILE_SUMS_STRIDE]
    lsls    r2, r2, #2
    mov     r8, r2
    muls    r2, r7, r2
    adds    r3, r4, r2
    mov     lr, r3
    subs    r2, #4
    str     r2, [sp, #AT_SUMS_BACK]
    ldr     r2, [r1, #TILE_OUTPUT_STRIDE]
    mov     r9, r2
    muls    r2, r7, r2
    subs    r2, #1
    str     r2, [sp, #AT_OUTPUT_BACK]
    TAKE_CLAMP \signed
    ldr     r3, [r1, #TILE_FIRST_CHANNEL]
    ldr     r1, [r1, #TILE_CHANNELS]
    ldr     r2, [r0, #RESCALE_BIAS]
    lsls    r6, r3, #2
    adds    r2, r2, r6
    str     r2, [sp, #AT_BIAS]
    lsls    r1, r1, #2
    adds    r2, r2, r1
    str     r2, [sp, #AT_BIAS_END]
    ldr     r2, [r0, #RESCALE_PER_CHANNEL]
    str     r2, [sp, #AT_PER_CHANNEL]
    muls    r3, r2, r3
    ldr     r1, [r0, #RESCALE_SHIFT]
    adds    r1, r1, r3
    ldr     r0, [r0, #RESCALE_MULTIPLIER]
    lsls    r3, r3, #2
    adds    r0, r0, r3

1:  ldm     r0!, {r2}
    str     r0, [sp, #AT_MULTIPLIER]
    str     r1, [sp, #AT_SHIFT]
    TAKE_SCALE \signed
    ldr     r0, [sp, #AT_BIAS]
2:  ldm     r0!, {r6}
    str     r0, [sp, #AT_BIAS]
3:  ldr     r0, [r4]
    add     r4, r8
    adds    r0, r0, r6
    FINISH_SUM \signed, 0
    ldr     r0, [sp, #AT_BIAS]
    ldr     r1, [sp, #AT_BIAS_END]
    cmp     r0, r1
    beq     81f
    ldr     r1, [sp, #AT_SUMS_BACK]
    subs    r4, r4, r1
    ldr     r1, [sp, #AT_OUTPUT_BACK]
    subs    r5, r5, r1
    movs    r1, #4
    add     lr, r1
    ldr     r1, [sp, #AT_PER_CHANNEL]
    cmp     r1, #0
    beq     2b
    ldr     r0, [sp, #AT_MULTIPLIER]
    ldr     r1, [sp, #AT_SHIFT]
    adds    r1, #1
    b       1b
81: RESTORE_AND_RETURN FRAME
    LONG_SUMS \signed
END_FUNCTION \name
.endm

    ACROSS cm_thumb_rescale_across_rectified, 0
    ACROSS cm_thumb_rescale_across_signed, 1
    DOWN cm_thumb_rescale_down_rectified, 0
    DOWN cm_thumb_rescale_down_signed, 1

#endif
