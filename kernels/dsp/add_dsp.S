/* The short form of add. */
#include "../include/cm_asm.inc"

#if CM_DSP

.macro ADD_ONE
    ldrsb   r0, [r1], #1
    ldrsb   r12, [r2], #1
    mla     r0, r0, r4, r6
    mla     r0, r12, r5, r0
    asrs    r0, r0, r7
    ssat    r0, #8, r0
    strb    r0, [r3], #1
.endm

/* r0 parameters, r1 a, r2 b, r3 output, [sp] count */
FUNCTION cm_span_add_short
    SAVE    r4-r7, lr
    ldr     lr, [sp, #20]
    ldm     r0, {r4-r7}
    subs    lr, lr, #4
    blt     2f
1:  ADD_ONE
    ADD_ONE
    ADD_ONE
    ADD_ONE
    subs    lr, lr, #4
    bge     1b
2:  adds    lr, lr, #4
    beq     4f
3:  ADD_ONE
    subs    lr, lr, #1
    bne     3b
4:  RESTORE r4-r7, pc
END_FUNCTION cm_span_add_short

#endif
