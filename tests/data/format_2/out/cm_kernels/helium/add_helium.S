/* The short form of add. A saturating shift to the top byte clamps the result. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 parameters, r1 a, r2 b, r3 output, [sp] count */
FUNCTION cm_span_add_short
    push    {r4-r7, lr}
    ldr     r12, [sp, #20]
    ldm     r0, {r4-r7}
    vdup.32 q2, r4
    rsb     r7, r7, #24
    dlstp.32 lr, r12
1:  vldrb.s32   q0, [r1], #4
    vmlas.s32   q0, q2, r6
    vldrb.s32   q1, [r2], #4
    vmla.s32    q0, q1, r5
    vqshl.s32   q0, r7
    vshr.s32    q0, q0, #24
    vstrb.32    q0, [r3], #4
    letp    lr, 1b
    pop     {r4-r7, pc}
END_FUNCTION cm_span_add_short

#endif
