/* cm_softmax, sixteen elements a step. common/softmax.c is the same in C. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

    .equ SUM_BITS, 19

/* r0 moving input, r1 input, r2 output, r3 table, r4 its size, r5 rows left, r6 length,
 * r7 elements left, r8 r9 sum, r10 steps, r11 shift, r12 the padding's share of a sum;
 * q0-q3 differences, q4 q5 exponentials, q6 reciprocal, q7 largest */

.macro START_ROW
    mov     r0, r1
    mov     r7, r6
    dls     lr, r10
.endm

/* Past the row's end a difference is 0. Widening leaves bytes 0, 2, 1 and 3 of each word in q0-q3. */
.macro DIFFERENCES
    vctp.8  r7
    vpstt
    vldrbt.8    q2, [r0], #16
    vsubt.i8    q2, q7, q2
    subs    r7, r7, #16
    vmovlb.u8   q1, q2
    vmovlb.u16  q0, q1
    vmovlt.u16  q1, q1
    vmovlt.u8   q3, q2
    vmovlb.u16  q2, q3
.endm

.macro LOOK_UP exponentials, differences
    vpt.s32     lt, \differences, r4
    vldrwt.u32  \exponentials, [r3, \differences, uxtw #2]
.endm

FUNCTION cm_helium_softmax
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    ldm     r0, {r3-r6}             /* cm_softmax_layer, up to its length */
    add     r10, r6, #15
    lsr     r10, r10, #4
    ldr     r12, [r3]
    sub     r0, r6, r10, lsl #4
    add     r12, r12, #1 << (30 - SUM_BITS)
    lsr     r12, r12, #31 - SUM_BITS
    mul     r12, r12, r0

1:  vmov.i8 q7, #0x80
    mov     r0, r1
    mvn     r8, #127
    dlstp.8 lr, r6
2:  vldrb.8 q0, [r0], #16
    vmax.s8 q7, q7, q0
    letp    lr, 2b
    vmaxv.s8    r8, q7
    START_ROW
    asr     r9, r12, #31
    vdup.8  q7, r8
    mov     r8, r12

3:  DIFFERENCES
    LOOK_UP q4, q0
    vmovlt.u16  q3, q3
    LOOK_UP q5, q1
    vrshr.s32   q0, q4, #31 - SUM_BITS
    LOOK_UP q4, q2
    vrshr.s32   q1, q5, #31 - SUM_BITS
    vaddlva.u32 r8, r9, q0
    vrshr.s32   q2, q4, #31 - SUM_BITS
    LOOK_UP q5, q3
    vaddlva.u32 r8, r9, q1
    vrshr.s32   q3, q5, #31 - SUM_BITS
    vaddlva.u32 r8, r9, q2
    vaddlva.u32 r8, r9, q3
    le      lr, 3b

    /* Bring the sum's leading bit to the top of r9. Then divide as cm_reciprocal does. */
    movw    r0, #-1010580540 & 0xFFFF
    movt    r0, #(-1010580540 >> 16) & 0xFFFF
    orr     r11, r8, #1
    clz     r7, r9
    clz     r11, r11
    cmp     r9, #0
    it      eq
    addeq   r7, r7, r11
    lsll    r8, r9, r7
    sub     r11, r7, #23 + 63 - SUM_BITS
    orr     r9, r9, #1 << 31
    lsr     r9, r9, #1
    vdup.32 q0, r9
    vqrdmulh.s32 q6, q0, r0
    movw    r0, #1515870810 & 0xFFFF
    movt    r0, #1515870810 >> 16
    vmov.i32    q1, #1 << 29
    vadd.i32    q6, q6, r0
    cmn     r11, #32
    it      lt
    mvnlt   r11, #31
  .rept 3
    vqrdmulh.s32 q2, q6, q0
    vsub.i32    q2, q1, q2
    vqrdmulh.s32 q2, q2, q6
    vqshl.s32   q2, q2, #2
    vadd.i32    q6, q6, q2
  .endr
    START_ROW
    vqshl.s32   q6, q6, #1
    mov     r8, r2

4:  DIFFERENCES
    LOOK_UP q4, q0
    vmovlt.u16  q3, q3
    vqrdmulh.s32 q0, q4, q6
    LOOK_UP q5, q1
    vrshl.s32   q0, r11
    vqrdmulh.s32 q1, q5, q6
    vqmovunb.s32 q0, q0
    LOOK_UP q4, q2
    vrshl.s32   q1, r11
    vqrdmulh.s32 q2, q4, q6
    vqmovunt.s32 q0, q1
    LOOK_UP q5, q3
    vrshl.s32   q2, r11
    vqrdmulh.s32 q3, q5, q6
    vqmovunb.s32 q2, q2
    vrshl.s32   q3, r11
    vqmovnb.u16 q0, q0
    vqmovunt.s32 q2, q3
    add     r9, r7, #16
    vctp.8  r9
    vqmovnt.u16 q0, q2
    mov     r9, #128
    vadd.i8 q0, q0, r9
    vpst
    vstrbt.8    q0, [r8], #16
    le      lr, 4b

    add     r1, r1, r6
    add     r2, r2, r6
    subs    r5, r5, #1
    bne     1b
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION cm_helium_softmax

#endif
