/* An int8 matrix times an int16 vector, two rows at a time. */
#include "../include/cm_asm.inc"

#if CM_DSP

/* Adds four products to \sum: r8 holds the vector's elements 0 and 2, r7 its elements 1 and 3. */
.macro FOUR_PRODUCTS sum, row
    ldr     r9, [\row], #4
    sxtb16  r10, r9
    sxtb16  r9, r9, ror #8
    smlad   \sum, r10, r8, \sum
    smlad   \sum, r9, r7, \sum
.endm

/* r0 matrix, r1 vector, r2 sums, r3 rows, [sp] depth */
FUNCTION cm_matvec
    SAVE    r4-r11, lr
    ldr     r11, [sp, #36]
1:  mov     r12, r0
    cmp     r3, #1
    it      gt                      /* an odd last row is its own partner */
    addgt   r12, r0, r11
    movs    r4, #0
    movs    r5, #0
    lsrs    lr, r11, #2
    beq     3f
2:  ldr     r6, [r1], #4
    ldr     r7, [r1], #4
    pkhbt   r8, r6, r7, lsl #16
    pkhtb   r7, r7, r6, asr #16
    FOUR_PRODUCTS r4, r0
    FOUR_PRODUCTS r5, r12
    subs    lr, lr, #1
    bne     2b
3:  ands    lr, r11, #3
    beq     5f
4:  ldrsh   r6, [r1], #2
    ldrsb   r7, [r0], #1
    ldrsb   r8, [r12], #1
    mla     r4, r6, r7, r4
    mla     r5, r6, r8, r5
    subs    lr, lr, #1
    bne     4b
5:  sub     r1, r1, r11, lsl #1
    mov     r0, r12
    str     r4, [r2], #4
    subs    r3, r3, #2
    it      ge
    strge   r5, [r2], #4
    bgt     1b
    RESTORE r4-r11, pc
END_FUNCTION cm_matvec

#endif
