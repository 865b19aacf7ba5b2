/* Functions of one tensor, where it or the result is int16.
 * Each takes r0 parameters, r1 a, r3 output, [sp] count. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

FUNCTION cm_wide_span_lookup_s8_s16
    ldr     r12, [sp]
    SAVE    lr
    dlstp.16 lr, r12
1:  vldrb.u16   q0, [r1], #8
    vldrh.u16   q1, [r0, q0, uxtw #1]
    vstrh.16    q1, [r3], #16
    letp    lr, 1b
    RESTORE pc
END_FUNCTION cm_wide_span_lookup_s8_s16

#define SEGMENT_BITS 14 /* CM_SEGMENT_BITS */

.macro INTERPOLATE output
FUNCTION cm_wide_span_interpolate_s16_s\output
    SAVE    r4-r7, lr
    SAVE_VECTORS d8-d11
    ldr     r12, [sp, #52]
    ldm     r0, {r4-r6}             /* pages, knots, page_count */
    adds    r2, r5, #2
    lsls    r7, r6, #15
    vdup.32 q4, r6
    movw    r0, #(1 << SEGMENT_BITS) - 1
    vdup.32 q5, r0
    dlstp.32 lr, r12
1:  vldrh.s32   q0, [r1], #8
    vmlas.s32   q0, q4, r7          /* the position in pages, with 16 fraction bits */
    vshr.u32    q1, q0, #16
    vldrw.u32   q2, [r4, q1, uxtw #2]
    vmovlb.u16  q0, q0
    vand        q1, q2, q5
    vmul.i32    q0, q0, q1          /* and in the page's segments */
    vshr.u32    q2, q2, #SEGMENT_BITS
    vshr.u32    q1, q0, #16
    vadd.i32    q2, q2, q1
    vldrh.s32   q1, [r5, q2, uxtw #1]
    vmovlb.u16  q0, q0
    vldrh.s32   q3, [r2, q2, uxtw #1]
    vshr.u32    q0, q0, #1
    vsub.i32    q3, q3, q1
    vmul.i32    q3, q3, q0
    vrshr.s32   q3, q3, #15
    vadd.i32    q1, q1, q3
  .if \output == 8
    vqrshrnb.s16 q1, q1, #8         /* only each lane's lowest byte is stored */
    vstrb.32    q1, [r3], #4
  .else
    vstrh.32    q1, [r3], #8
  .endif
    letp    lr, 1b
    RESTORE_VECTORS d8-d11
    RESTORE r4-r7, pc
END_FUNCTION cm_wide_span_interpolate_s16_s\output
.endm

INTERPOLATE 8
INTERPOLATE 16

#endif
