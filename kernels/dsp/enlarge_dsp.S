/* Bilinear enlarging, along a row of four channels. common/enlarge.c explains the method. */
#include "../include/cm_asm.inc"

#if CM_DSP

/* [sp] the row, r1 output, r2 steps, r3 channels, r4-r7 bases, r8-r11 slopes, r12 a step */

    .equ BITS, 11                   /* CM_RESIZE_BITS */

/* Blends the two inputs of the row r0, at the offset r12, into r8-r11. What is added here becomes
 * the half that rounds a result, unless ties go away from zero. */
.macro BLEND ties_away
    ldr     r8, [r0, #ENLARGING_ABOVE]
    ldr     r9, [r0, #ENLARGING_BELOW]
    ldr     lr, [r0, #ENLARGING_WEIGHTS]
    ldr     r8, [r8, r12]
    ldr     r9, [r9, r12]
    mov     r12, #(1 - \ties_away) << (BITS - 1)
    pkhtb   r10, r9, r8, asr #16
    pkhbt   r8, r8, r9, lsl #16
    sxtb16  r11, r10, ror #8
    sxtb16  r9, r8, ror #8
    sxtb16  r10, r10
    sxtb16  r8, r8
  .irp channel, r11, r9, r10, r8
    smlad   \channel, \channel, lr, r12
  .endr
.endm

/* Two channels together, so that neither waits for its own last result. */
.macro EMIT ties_away, at, base, slope, next_base, next_slope
    mla     r0, \slope, r12, \base
    mla     lr, \next_slope, r12, \next_base
  .if \ties_away
    add     r0, r0, r0, asr #31
    add     lr, lr, lr, asr #31
    add     r0, r0, #1 << (2 * BITS - 1)
    add     lr, lr, #1 << (2 * BITS - 1)
  .endif
    asr     r0, r0, #2 * BITS
    asr     lr, lr, #2 * BITS
    strb    r0, [r1, #\at]
    strb    lr, [r1, #\at + 1]
.endm

.macro ENLARGE_ROW name, ties_away
FUNCTION \name
    SAVE    r0, r4-r11, lr
    ldr     r2, [r0, #ENLARGING_STEPS]
    ldr     r3, [r0, #ENLARGING_CHANNELS]
    mov     r12, #0
    BLEND   \ties_away
    lsl     r4, r8, #BITS
    lsl     r5, r9, #BITS
    lsl     r6, r10, #BITS
    lsl     r7, r11, #BITS
  .irp slope, r8, r9, r10, r11
    mov     \slope, #0
  .endr
    b       3f

1:  ldr     r0, [sp]
    smulbt  r12, r3, r12
    add     r4, r4, r8, lsl #BITS
    add     r5, r5, r9, lsl #BITS
    add     r6, r6, r10, lsl #BITS
    add     r7, r7, r11, lsl #BITS
    BLEND   \ties_away
    ldrh    r12, [r2, #-4]
    sub     r11, r11, r7, asr #BITS
    sub     r9, r9, r5, asr #BITS
    sub     r10, r10, r6, asr #BITS
    sub     r8, r8, r4, asr #BITS
2:  EMIT    \ties_away, 0, r4, r8, r5, r9
    EMIT    \ties_away, 2, r6, r10, r7, r11
    add     r1, r1, r3
3:  ldr     r12, [r2], #4
    cmp     r12, #1 << 16
    bge     1b
    blo     2b
    RESTORE r0, r4-r11, pc          /* the last step is negative */
END_FUNCTION \name
.endm

    ENLARGE_ROW cm_enlarge_row, 0
    ENLARGE_ROW cm_enlarge_row_ties_away, 1

#endif
