/* The short form of add. A saturating shift to the top byte clamps the result. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* Starts four sums in \sums, and among that finishes those in \last, so that nothing waits. */
.macro FOUR sums, last
    vldrb.s32   \sums, [r1], #4
    vqshl.s32   \last, r7
    vldrb.s32   q3, [r2], #4
    vmlas.s32   \sums, q2, r6
    vshr.s32    \last, \last, #24
    vstrb.32    \last, [r3], #4
    vmla.s32    \sums, q3, r5
.endm

/* r0 parameters, r1 a, r2 b, r3 output, [sp] count */
FUNCTION cm_span_add_short
    SAVE    r4-r7, lr
    ldr     r12, [sp, #20]
    ldm     r0, {r4-r7}
    vdup.32 q2, r4
    rsb     r7, r7, #24
    subs    r0, r12, #5             /* at least one element is left for the last loop */
    asrs    r0, r0, #3
    ble     3f
    vldrb.s32   q0, [r1], #4
    vmlas.s32   q0, q2, r6
    vldrb.s32   q3, [r2], #4
    vmla.s32    q0, q3, r5
    dls     lr, r0
2:  FOUR    q1, q0
    FOUR    q0, q1
    le      lr, 2b
    vqshl.s32   q0, r7
    sub     r12, r12, r0, lsl #3
    vshr.s32    q0, q0, #24
    sub     r12, r12, #4
    vstrb.32    q0, [r3], #4
3:  dlstp.32 lr, r12
1:  vldrb.s32   q0, [r1], #4
    vmlas.s32   q0, q2, r6
    vldrb.s32   q1, [r2], #4
    vmla.s32    q0, q1, r5
    vqshl.s32   q0, r7
    vshr.s32    q0, q0, #24
    vstrb.32    q0, [r3], #4
    letp    lr, 1b
    RESTORE r4-r7, pc
END_FUNCTION cm_span_add_short

#endif
