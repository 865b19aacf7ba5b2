/* From int32 sums to int16 or int8, one channel at a time down all the pixels.
 *
 * A multiplier of 2^30 or more, doubled, reads as 2^32 too little. So SMMLAR by it, with the sum
 * added back, is the first rounding. The carry out of ASRS is the second. It rounds ties up, which
 * is right under a ReLU; otherwise negative values lose 1 first.
 */
#include "../include/cm_asm.inc"

#if CM_DSP

    .equ RELU, 0
    .equ SIGNED, 1
    .equ CLAMPED, 2
    .equ INT8, 3                    /* which is clamped too */

/* The stack frame: the ends of the five arrays, the pixels, a mask for the index of a channel's
 * scale, and then: */
    .equ ZERO_POINTS, 28
    .equ FRAME, 32

/* A sum of more than 18 bits that is not shifted right saturates the output, and 18 bits have room
 * for this shift. */
    .equ LONGEST_LEFT_SHIFT, 13

/* r0 r1 values, r2 sums, r3 output, r4 bias, r5 doubled multiplier, r6 shift, r7 pixels left,
 * r8 r9 strides of sums and output, r10 r11 limits, r12 spare, lr channel, counting up to 0 */

.macro ROUND_RIGHT kind, value
  .if \kind != RELU
    add     \value, \value, \value, asr #31
  .endif
    asrs    \value, \value, r6
    adc     \value, \value, #0
.endm

.macro SHIFTED_RIGHT kind, value
    smmlar  \value, \value, r5, \value
    ROUND_RIGHT \kind, \value
.endm

.macro SHIFTED_LEFT kind, value
    ssat    \value, #18, \value
    lsls    \value, \value, r6
    smmlar  \value, \value, r5, \value
.endm

.macro SATURATE kind, value
  .if \kind == RELU
    usat    \value, #15, \value
  .else
    ssat    \value, #16, \value
  .endif
.endm

/* Both halves of r0. */
.macro CLAMP kind
  .if \kind == INT8
    ldr     r1, [sp, #ZERO_POINTS]
    qadd16  r0, r0, r1
  .endif
    ssub16  r1, r0, r10
    sel     r0, r0, r10
    ssub16  r1, r0, r11
    sel     r0, r11, r0
.endm

.macro STORE kind, value, address:vararg
  .if \kind == INT8
    strb    \value, \address
  .else
    strh    \value, \address
  .endif
.endm

.macro STORE_ONE kind
    SATURATE \kind, r0
  .if \kind >= CLAMPED
    CLAMP   \kind
  .endif
    STORE   \kind, r0, [r3]
.endm

/* Two pixels at a time, and then the odd one. */
.macro PIXELS kind, scale
    subs    r7, r7, #2
    blt     8f
7:  ldr     r1, [r2, r8]
    ldr     r0, [r2]
    add     r2, r2, r8, lsl #1
  .irp value, r1, r0
    add     \value, \value, r4
    \scale  \kind, \value
    SATURATE \kind, \value
  .endr
  .if \kind >= CLAMPED
    pkhbt   r0, r0, r1, lsl #16
    CLAMP   \kind
    lsrs    r1, r0, #16
  .endif
    STORE   \kind, r0, [r3]
    STORE   \kind, r1, [r3, r9]
    add     r3, r3, r9, lsl #1
    subs    r7, r7, #2
    bge     7b
8:  lsls    r7, r7, #31
    beq     9f
    ldr     r0, [r2]
    add     r0, r0, r4
    \scale  \kind, r0
    STORE_ONE \kind
9:  NEXT_CHANNEL
.endm

.macro NEXT_CHANNEL
    adds    lr, lr, #1
    bne     1b
    RELEASE FRAME
    RESTORE r4-r11, pc
.endm

.macro RESCALE name, kind, log_bytes=1
FUNCTION \name
    SAVE    r3-r11, lr
  .if \kind == INT8
    ldr     r2, [r0, #WIDE_RESCALE_ZERO_POINT]
    pkhbt   r2, r2, r2, lsl #16
    str     r2, [sp]
  .endif
  .if \kind >= CLAMPED
    ldrd    r10, r11, [r0, #WIDE_RESCALE_MIN]
    pkhbt   r10, r10, r10, lsl #16
    pkhbt   r11, r11, r11, lsl #16
  .endif
    ldm     r1, {r2-r4, r6, r7, r12, lr}    /* cm_tile */
    lsl     r8, r3, #2
    mov     r9, r6
    add     r2, r2, r12, lsl #2
    add     r3, r4, r12, lsl #\log_bytes
    add     r1, lr, r12
    rsb     lr, r12, #0
    ldm     r0, {r4-r6, r12}                /* bias, multiplier, shift, per channel */
    add     r4, r4, r1, lsl #2
    cmp     r12, #0
    ittt    ne
    addne   r5, r5, r1, lsl #2
    addne   r6, r6, r1
    movne   r12, #-1
    SAVE    r2-r7, r12

1:  ldm     sp, {r2-r7, r12}
    and     r12, r12, lr
    ldr     r5, [r5, r12, lsl #2]
    ldrsb   r6, [r6, r12]
    ldr     r4, [r4, lr, lsl #2]
    add     r2, r2, lr, lsl #2
    add     r3, r3, lr, lsl #\log_bytes
    lsls    r5, r5, #1
    bpl     3f
    negs    r6, r6
    ble     2f
    PIXELS  \kind, SHIFTED_RIGHT
2:  negs    r6, r6
    cmp     r6, #LONGEST_LEFT_SHIFT
    bgt     3f
    PIXELS  \kind, SHIFTED_LEFT

    /* Any other scale: r12 is the shift to the left, and r6 that to the right. */
3:  bic     r12, r6, r6, asr #31
    sub     r6, r12, r6
4:  ldr     r1, [r2]
    add     r1, r1, r4
    lsl     r0, r1, r12
    asr     r0, r0, r12
    cmp     r0, r1
    itee    eq
    lsleq   r0, r1, r12
    mvnne   r0, #0x80000000
    eorne   r0, r0, r1, asr #31
    and     r1, r0, r5, asr #31
    smmlar  r0, r0, r5, r1
    cbz     r6, 5f
    ROUND_RIGHT \kind, r0
5:  STORE_ONE \kind
    add     r2, r2, r8
    add     r3, r3, r9
    subs    r7, r7, #1
    bne     4b
    NEXT_CHANNEL
END_FUNCTION \name
.endm

RESCALE cm_rescale_s16_relu, RELU
RESCALE cm_rescale_s16_signed, SIGNED
RESCALE cm_rescale_s16_clamped, CLAMPED
RESCALE cm_rescale_s8_clamped, INT8, 0

#endif
