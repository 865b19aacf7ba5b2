/* A multiply whose shift is from -11 to -1, eight elements a step: see finish_helium.S. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r1 a, r2 b, r3 output, r12 elements left, r4 r5 zero points, r6 multiplier, r8 offset, r9 ceiling,
 * r10 lift; q0 q1 inputs, q2 q3 products, q4 factor, q5 the outputs of the step before */

.macro STEP has_last
    vctp.16 r12
    vpst
    vldrbt.s16  q0, [r1], #8
    vsub.i16    q0, q0, r4
    vpst
    vldrbt.s16  q1, [r2], #8
  .if \has_last
    vqmovunt.s32 q5, q3
  .endif
    sub     r12, r12, #8
    vsub.i16    q1, q1, r5
    vmullb.s16  q2, q0, q1
  .if \has_last
    vqadd.u16   q5, q5, r9
  .endif
    vmullt.s16  q3, q0, q1
  .if \has_last
    vadd.i16    q5, q5, r10
  .endif
    vqrdmulh.s32 q2, q2, r6
  .if \has_last
    vstrb.16    q5, [r3], #8
  .endif
    vqrdmlash.s32 q2, q4, r8
    vqrdmulh.s32 q3, q3, r6
    vqmovunb.s32 q5, q2
    vqrdmlash.s32 q3, q4, r8
.endm

/* r0 parameters, r1 a, r2 b, r3 output, [sp] count */
FUNCTION cm_span_mul_short
    ldr     r12, [sp]
    SAVE    r4-r10, lr
    SAVE_VECTORS d8-d11
    ldm     r0, {r4-r10}            /* cm_mul_parameters */
    movs    r0, #1
    adds    r7, r7, #31
    lsls    r0, r0, r7
    adds    r0, r0, #1
    vdup.32 q4, r0
    sub     r8, r8, r9
    add     r10, r10, #1
    sub     r9, r9, r10
    sub     r0, r12, #1
    lsrs    r0, r0, #3
    STEP    0
    wls     lr, r0, 2f
1:  STEP    1
    le      lr, 1b
2:  vqmovunt.s32 q5, q3
    vqadd.u16   q5, q5, r9
    vadd.i16    q5, q5, r10
    vpst
    vstrbt.16   q5, [r3]
    RESTORE_VECTORS d8-d11
    RESTORE r4-r10, pc
END_FUNCTION cm_span_mul_short

#endif
