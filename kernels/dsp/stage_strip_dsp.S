/* Stages four channels of a strip's inputs, row by row, as the pairs that strip_dsp.S reads. */
#include "../include/cm_asm.inc"

#if CM_DSP

/* r0 to, r1 from, r2 pixel stride, r3 rows left, r4 whether a row ends in padding, r5 padding,
 * r6 r7 what is left of a row of each, r8 where a row starts, r9 where its whole pairs do */

/* No result is stored by the next instruction, for which the M33 would wait. */
.macro PAIR left, right
    pkhbt   r12, \left, \right, lsl #16
    pkhtb   r11, \right, \left, asr #16
    sxtb16  r10, r12
    sxtb16  r12, r12, ror #8
    str     r10, [r0], #16
    sxtb16  r10, r11
    str     r12, [r0, #-12]
    sxtb16  r11, r11, ror #8
    str     r10, [r0, #-8]
    str     r11, [r0, #-4]
.endm

    .equ MOST_PAIRS, 7
    .equ PAIR_BYTES, 52 + LANDING_PAD_BYTES /* of code */

FUNCTION cm_stage_strip
    SAVE    r4-r11, lr
    ldm     r0, {r0-r7, r10, r11}   /* all of it: r10 whole pairs, r11 whether a row starts padded */
    add     r12, r11, r4
    add     lr, r12, r10
    sub     r6, r6, lr, lsl #4
    add     r12, r11, r10, lsl #1
    mls     r7, r12, r2, r7
    mov     r12, #PAIR_BYTES
    adr.w   r9, 2f + 1
    mls     r9, r10, r12, r9
    mov     r8, r9
    cmp     r11, #0
    it      eq
    bxeq    r9
    adr.w   r8, 1f + 1
1:  LANDING_PAD
    ldr     r11, [r1]
    add     r1, r1, r2
    PAIR    r5, r11
    bx      r9
  .rept MOST_PAIRS
    LANDING_PAD
    ldr     r10, [r1]
    ldr     r11, [r1, r2]
    add     r1, r1, r2, lsl #1
    PAIR    r10, r11
  .endr
2:  LANDING_PAD
    cbnz    r4, 3f
    add     r0, r0, r6
    add     r1, r1, r7
    subs    r3, r3, #1
    it      ne
    bxne    r8
    RESTORE r4-r11, pc
3:  ldr     r10, [r1]
    add     r1, r1, r7
    PAIR    r10, r5
    add     r0, r0, r6
    subs    r3, r3, #1
    it      ne
    bxne    r8
    RESTORE r4-r11, pc
END_FUNCTION cm_stage_strip

#endif
