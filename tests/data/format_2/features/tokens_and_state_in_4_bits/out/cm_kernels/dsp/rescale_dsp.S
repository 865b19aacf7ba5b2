/* From sums to int8, two channels at a time down all the pixels.
 *
 * SMMLAR of the doubled sum is the first rounding, and adds the second's half and the zero point
 * on the way. Ties of the second round away from zero, which under a ReLU is always up.
 */
#include "../include/cm_asm.inc"

#if CM_DSP

    .equ RELU, 0
    .equ SIGNED, 1
    .equ CLAMPED, 2

/* The stack frame. */
    .equ SUMS, 0
    .equ OUTPUT, 4
    .equ BIAS, 8
    .equ CHANNELS_LEFT, 12
    .equ MULTIPLIER, 16
    .equ SHIFT, 20
    .equ PIXEL_COUNTER, 24
    .equ ROUNDING, 28
    .equ LIMITS, 32
    .equ FRAME, 40

.macro CONVERT kind, value, bias, multiplier, rounding, shift
    add     \value, \bias, \value, lsl #1
  .if \kind == RELU
    smmlar  \value, \value, \multiplier, \rounding
  .else
    smmulr  \value, \value, \multiplier
    add     \value, \value, \value, asr #31
    add     \value, \value, \rounding
  .endif
    asr     \value, \value, \shift
    ssat    \value, #8, \value
.endm

/* Clamps the low bytes of r0 and r1, with no register to spare. */
.macro CLAMP_PAIR
    bfi     r0, r1, #8, #8
    ldr     r1, [sp, #LIMITS]
    ssub8   r1, r0, r1
    ldr     r1, [sp, #LIMITS]
    sel     r0, r0, r1
    ldr     r1, [sp, #LIMITS + 4]
    ssub8   r1, r0, r1
    ldr     r1, [sp, #LIMITS + 4]
    sel     r0, r1, r0
    lsrs    r1, r0, #8
.endm

/* r0 r1 values, r2 sums, r3 output, r4 r5 doubled biases, r6 r7 multipliers, r8 r9 roundings,
 * r10 r11 shifts, r12 lr strides. ASR reads the low byte alone, so r10 also counts the pixels. */
.macro PIXELS kind, channels
7:  ldrd    r0, r1, [r2]
    add     r2, r2, r12
    CONVERT \kind, r0, r4, r6, r8, r10
  .if \channels == 2
    CONVERT \kind, r1, r5, r7, r9, r11
  .endif
  .if \kind == CLAMPED
    CLAMP_PAIR
  .endif
    strb    r0, [r3]
  .if \channels == 2
    strb    r1, [r3, #1]
  .endif
    add     r3, r3, lr
    subs    r10, r10, #256
    bpl     7b
.endm

/* From a negative shift to the count for ASR and the constant (2 * zero point + 1) << (count - 1) */
.macro PREPARE rounding, shift
    mvn     \shift, \shift
    lsl     \rounding, r0, \shift
    add     \shift, \shift, #1
.endm

/* Given the frame's first four words in r2-r5, steps them on and loads the doubled biases.
 * Leaves "less than" if only one channel was left. */
.macro NEXT_PAIR
    add     r0, r2, #8
    add     r1, r3, #2
    strd    r0, r1, [sp, #SUMS]
    ldrd    r0, r1, [r4], #8
    subs    r5, r5, #2
    strd    r4, r5, [sp, #BIAS]
    lsl     r4, r0, #1
    lsl     r5, r1, #1
.endm

.macro RESCALE name, kind
FUNCTION \name
    SAVE    r4-r11, lr
    RESERVE FRAME
  .if \kind == CLAMPED
    ldrb    r2, [r0, #RESCALE_MIN]
    ldrb    r3, [r0, #RESCALE_MAX]
    add     r2, r2, r2, lsl #8
    add     r3, r3, r3, lsl #8
    strd    r2, r3, [sp, #LIMITS]
  .endif
    ldm     r0, {r4-r8}             /* bias, multiplier, shift, per channel, zero point */
    ldrd    r2, r12, [r1, #TILE_SUMS]
    ldrd    r3, lr, [r1, #TILE_OUTPUT]
    ldrd    r9, r11, [r1, #TILE_PIXELS]
    ldr     r1, [r1, #TILE_FIRST_CHANNEL]
    lsl     r12, r12, #2
    add     r4, r4, r1, lsl #2
    sub     r9, r9, #1
    lsl     r9, r9, #8
    lsl     r0, r8, #1
    adds    r0, r0, #1
    strd    r9, r0, [sp, #PIXEL_COUNTER]
    stm     sp, {r2, r3, r4, r11}
    cmp     r7, #0
    beq     1f
    add     r5, r5, r1, lsl #2
    add     r6, r6, r1
    strd    r5, r6, [sp, #MULTIPLIER]

    /* Per channel. */
2:  add     r0, sp, #MULTIPLIER
    ldm     r0, {r2-r5}
    mov     r0, r5
    ldm     r2!, {r6, r7}
    ldrsb   r11, [r3, #1]
    ldrsb   r10, [r3], #2
    strd    r2, r3, [sp, #MULTIPLIER]
    PREPARE r8, r10
    PREPARE r9, r11
    add     r10, r10, r4
    ldm     sp, {r2-r5}
    NEXT_PAIR
    blt     5f
    PIXELS  \kind, 2
    ldr     r0, [sp, #CHANNELS_LEFT]
    cmp     r0, #0
    bgt     2b
    b       6f

    /* Per tensor. */
1:  ldrsb   r11, [r6]
    ldr     r6, [r5]
    mov     r7, r6
    PREPARE r8, r11
    add     r10, r11, r9
    str     r10, [sp, #PIXEL_COUNTER]
    mov     r9, r8
    ldm     sp, {r2-r5}
3:  ldr     r10, [sp, #PIXEL_COUNTER]
    NEXT_PAIR
    blt     5f
    PIXELS  \kind, 2
    ldm     sp, {r2-r5}
    cmp     r5, #0
    bgt     3b
    b       6f

5:  PIXELS  \kind, 1
6:  RELEASE FRAME
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

RESCALE cm_rescale_relu, RELU
RESCALE cm_rescale_signed, SIGNED
RESCALE cm_rescale_clamped, CLAMPED

#endif
