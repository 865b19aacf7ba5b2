/* Linear functions, sums, products and extremes, where an operand or the result is int16.
 * Each takes r0 parameters, r1 a, r2 b, r3 output, [sp] count. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

.macro LOAD lanes, pointer, bits
  .if \bits == 8
    vldrb.s32   \lanes, [\pointer], #4
  .else
    vldrh.s32   \lanes, [\pointer], #8
  .endif
.endm

.macro STORE lanes, bits
  .if \bits == 8
    vstrb.32    \lanes, [r3], #4
  .else
    vstrh.32    \lanes, [r3], #8
  .endif
.endm

/* Raises, and moves up by 15 bits more, so that the doubled high half drops just 16. */
.macro WEIGH lanes, pointer, bits, factor
    LOAD        \lanes, \pointer, \bits
  .if \bits == 8
    vshl.i32    \lanes, \lanes, #22
  .else
    vshl.i32    \lanes, \lanes, #15
  .endif
    vqdmulh.s32 \lanes, \lanes, \factor
.endm

/* With `b` of 0 it has one operand. */
.macro WEIGHTED_SUM name, a, b, output
FUNCTION \name
    SAVE    r4-r7, lr
    ldr     r12, [sp, #20]
  .if \b
    ldm     r0!, {r4, r5}
  .else
    ldm     r0!, {r4}
  .endif
    ldrd    r6, r7, [r0, #NARROWING_MIN]
    vdup.32 q2, r6
    vdup.32 q3, r7
    ldrd    r6, r7, [r0, #NARROWING_OFFSET]
    negs    r7, r7
    dlstp.32 lr, r12
1:  WEIGH       q0, r1, \a, r4
    vadd.i32    q0, q0, r6
  .if \b
    WEIGH       q1, r2, \b, r5
    vadd.i32    q0, q0, q1
  .endif
    vshl.s32    q0, r7
    vmax.s32    q0, q0, q2
    vmin.s32    q0, q0, q3
    STORE       q0, \output
    letp    lr, 1b
    RESTORE r4-r7, pc
END_FUNCTION \name
.endm

.macro PRODUCT name, a, b, output
FUNCTION \name
    SAVE    r4-r10, lr
    SAVE_VECTORS d8, d9
    ldr     r12, [sp, #48]
    ldm     r0, {r4-r10}            /* both zero points, then a cm_scaling */
    sub     r9, r9, r8
    sub     r10, r10, r8
    vdup.32 q2, r9
    vdup.32 q3, r10
    and     r9, r7, r7, asr #31     /* the shift to the right, negative */
    subs    r7, r7, r9              /* and to the left */
    vdup.32 q4, r9
    dlstp.32 lr, r12
1:  LOAD        q0, r1, \a
  .if \a == 8
    vsub.i32    q0, q0, r4
  .endif
    LOAD        q1, r2, \b
  .if \b == 8
    vsub.i32    q1, q1, r5
  .endif
    vmul.i32    q0, q0, q1
    vqshl.s32   q0, r7
    vqrdmulh.s32 q0, q0, r6
    vand        q1, q0, q4          /* ties round away from zero, as in cm_lanes_scale */
    vshr.s32    q1, q1, #31
    vadd.i32    q0, q0, q1
    vrshl.s32   q0, r9
    vmax.s32    q0, q0, q2
    vmin.s32    q0, q0, q3
    vadd.i32    q0, q0, r8
    STORE       q0, \output
    letp    lr, 1b
    RESTORE_VECTORS d8, d9
    RESTORE r4-r10, pc
END_FUNCTION \name
.endm

.macro EXTREME name, operation
FUNCTION \name
    ldr     r12, [sp]
    SAVE    lr
    dlstp.16 lr, r12
1:  vldrh.16    q0, [r1], #16
    vldrh.16    q1, [r2], #16
    \operation  q0, q0, q1
    vstrh.16    q0, [r3], #16
    letp    lr, 1b
    RESTORE pc
END_FUNCTION \name
.endm

.macro BINARY a, b, output
    WEIGHTED_SUM cm_wide_span_add_s\a\()_s\b\()_s\output, \a, \b, \output
    PRODUCT cm_wide_span_mul_s\a\()_s\b\()_s\output, \a, \b, \output
.endm

WEIGHTED_SUM cm_wide_span_affine_s8_s16, 8, 0, 16
WEIGHTED_SUM cm_wide_span_affine_s16_s8, 16, 0, 8
WEIGHTED_SUM cm_wide_span_affine_s16_s16, 16, 0, 16
BINARY 8, 8, 16
BINARY 8, 16, 8
BINARY 8, 16, 16
BINARY 16, 8, 8
BINARY 16, 8, 16
BINARY 16, 16, 8
BINARY 16, 16, 16
EXTREME cm_wide_span_min_s16_s16_s16, vmin.s16
EXTREME cm_wide_span_max_s16_s16_s16, vmax.s16

#endif
