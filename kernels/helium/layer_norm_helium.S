/* cm_layer_norm. common/layer_norm.c is the same in C. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 gains, r1 input, r2 output, r3 r7 moving output and input, r4 sum, r5 offsets, r6 inverse,
 * r8 rows left, r9 length, r10 zero point, r11 shift, r12 1;
 * q4 length, q5 the last shift as a factor, q6 q7 least and greatest output */

/* The last rounding shift is a multiply, which also adds the zero point. */
.macro ELEMENTS direction
    dlstp.32 lr, r9
9:  vldrb.s32   q0, [r7], #4
    vmlas.s32   q0, q4, r4
    vldrw.32    q1, [r0], #16
  .ifc \direction, left
    vqshl.s32   q0, r11
    vldrw.32    q2, [r5], #16
    vqrdmulh.s32 q0, q0, r6
  .else
    vqrdmulh.s32 q0, q0, r6
    vldrw.32    q2, [r5], #16
    vqdmlah.s32 q0, q0, r12         /* takes 1 from what is negative, so that ties go away from 0 */
    vrshl.s32   q0, r11
  .endif
    vqrdmulh.s32 q0, q0, q1
    vadd.i32    q0, q0, q2
    vqrdmlash.s32 q0, q5, r10
    vmax.s32    q0, q0, q6
    vmin.s32    q0, q0, q7
    vstrb.32    q0, [r3], #4
    letp    lr, 9b
.endm

/* One of Newton's steps from r6 towards the square root of r7. */
.macro NEWTON
    udiv    r3, r7, r6
    add     r6, r6, r3
    lsrs    r6, r6, #1
.endm

FUNCTION cm_helium_layer_norm
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    ldm     r0, {r3-r12}            /* cm_layer_norm_layer */
    SAVE    r3-r6                   /* gains, offsets, epsilon */
    vdup.32 q7, r12
    vdup.32 q4, r8
    rsb     r9, r9, #31
    mov     r12, #1
    vdup.32 q6, r11
    lsl     r9, r12, r9
    vdup.32 q5, r9
    mov     r9, r8
    mov     r8, r7

1:  mov     r7, r1
    movs    r4, #0
    movs    r6, #0
    dlstp.8 lr, r9
2:  vldrb.8     q0, [r7], #16
    vaddva.s8   r4, q0
    vmladava.s8 r6, q0, q0
    letp    lr, 2b

    /* Bring the variance into [2^28, 2^30) by powers of four, for a root of 15 bits. */
    ldrd    r0, r3, [sp, #8]
    negs    r5, r4
    smull   r6, r7, r6, r9
    smlal   r6, r7, r4, r5
    mov     r4, r5
    lsll    r6, r7, #8
    adds    r6, r6, r0
    adcs    r7, r7, r3
    clz     r0, r7
    clz     r3, r6
    it      eq
    addeq   r0, r0, r3
    subs    r0, r0, #2
    asrs    r0, r0, #1
    sub     r11, r0, #10
    lsls    r0, r0, #1
    lsll    r6, r7, r0

    /* A line is within 7% of the root there, so two steps leave it at most 1 too large. */
    lsrs    r6, r7, #16
    add     r6, r6, r6, lsr #2
    add     r6, r6, #12288
    NEWTON
    NEWTON
    mul     r3, r6, r6
    mvn     r0, #3 << 30
    cmp     r3, r7
    it      hi
    subhi   r6, r6, #1
    udiv    r6, r0, r6
    ldrd    r0, r5, [sp]
    lsls    r6, r6, #15
    mov     r7, r1
    mov     r3, r2
    add     r1, r1, r9
    add     r2, r2, r9
    cmp     r11, #0
    bge     3f
    ELEMENTS right
    b       4f
3:  ELEMENTS left
4:  subs    r8, r8, #1
    bne     1b
    RELEASE 16
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION cm_helium_layer_norm

#endif
