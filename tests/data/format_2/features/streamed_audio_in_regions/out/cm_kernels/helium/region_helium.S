/* The maximum and the sum of one pooling window. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 input, r1 moving input, r2 output, r3 rows, r4 columns, r5 from a row's end to the next row,
 * r6 column stride, r7 channels left, r12 rows left */

.macro FOR_EACH_PIXEL
    mov     r1, r0
    mov     r12, r3
8:  dls     lr, r4
9:
.endm

.macro END_EACH_PIXEL
    add     r1, r1, r6
    le      lr, 9b
    add     r1, r1, r5
    subs    r12, r12, #1
    bne     8b
.endm

/* Loads the region, and goes to \along_row if it is a single row of adjacent bytes. */
.macro START along_row
    SAVE    r4-r7, lr
    ldm     r1, {r3-r7}
    mls     r5, r4, r6, r5
    orr     r1, r3, r6
    orrs    r1, r1, r7
    cmp     r1, #1
    beq     \along_row
.endm

FUNCTION cm_region_max
    START   2f
1:  vctp.8  r7
    vmov.i8 q0, #0x80
    FOR_EACH_PIXEL
    vpst
    vldrbt.8    q1, [r1]
    vmax.s8     q0, q0, q1
    END_EACH_PIXEL
    vpst
    vstrbt.8    q0, [r2], #16
    adds    r0, r0, #16
    subs    r7, r7, #16
    bgt     1b
    RESTORE r4-r7, pc
2:  mvn     r6, #127
    dlstp.8 lr, r4
3:  vldrb.8     q0, [r0], #16
    vmaxv.s8    r6, q0
    letp    lr, 3b
    strb    r6, [r2]
    RESTORE r4-r7, pc
END_FUNCTION cm_region_max

FUNCTION cm_region_sum
    START   4f
    mul     r1, r3, r4
    cmp     r1, #256                /* sixteen bits hold the sum of 256 bytes */
    bgt     3f
1:  cmp     r7, #16
    blt     3f
    vmov.i16    q0, #0
    vmov.i16    q1, #0
    FOR_EACH_PIXEL
    vldrb.s16   q2, [r1]
    vadd.i16    q0, q0, q2
    vldrb.s16   q3, [r1, #8]
    vadd.i16    q1, q1, q3
    END_EACH_PIXEL
  .irp halves, q0, q1
    vmovlb.s16  q2, \halves
    vmovlt.s16  q3, \halves
    vst20.32    {q2, q3}, [r2]
    vst21.32    {q2, q3}, [r2]!
  .endr
    adds    r0, r0, #16
    subs    r7, r7, #16
    bne     1b
    RESTORE r4-r7, pc
3:  vctp.32 r7
    vmov.i32    q0, #0
    FOR_EACH_PIXEL
    vpst
    vldrbt.s32  q1, [r1]
    vadd.i32    q0, q0, q1
    END_EACH_PIXEL
    vpst
    vstrwt.32   q0, [r2], #16
    adds    r0, r0, #4
    subs    r7, r7, #4
    bgt     3b
    RESTORE r4-r7, pc
4:  movs    r6, #0
    dlstp.8 lr, r4
5:  vldrb.8     q0, [r0], #16
    vaddva.s8   r6, q0
    letp    lr, 5b
    str     r6, [r2]
    RESTORE r4-r7, pc
END_FUNCTION cm_region_sum

#endif
