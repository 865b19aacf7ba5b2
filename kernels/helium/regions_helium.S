/* Pools a run of windows of one size. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 input, r1 moving input, r2 output, r3 rows, r4 columns, r5 from a row's end to the next row,
 * r6 column stride, r7 channels, r8 windows left, r9 r10 from a window's last channels to the
 * next's input and output, r11 rows left, r12 channels left; q2 padding, q3 reciprocal */

.macro REGIONS name, lanes
FUNCTION \name
    SAVE    r4-r11, lr
    ldm     r1, {r3-r12}            /* cm_regions */
    mls     r5, r4, r6, r5
  .if \lanes == 8
    vdup.32 q2, r11
  .endif
    adds    r1, r7, #\lanes - 1
    bic     r1, r1, #\lanes - 1
    sub     r9, r9, r1
    sub     r10, r10, r1
  .if \lanes == 8
    vdup.32 q3, r12
  .endif
1:  mov     r12, r7
2:
  .if \lanes == 8
    vctp.16 r12
    vmov.i16    q0, #0
  .else
    vctp.8  r12
    vmov.i8 q0, #0x80
  .endif
    mov     r1, r0
    mov     r11, r3
3:  dls     lr, r4
4:  vpst
  .if \lanes == 8
    vldrbt.s16  q1, [r1]
    vadd.i16    q0, q0, q1
  .else
    vldrbt.8    q1, [r1]
    vmax.s8     q0, q0, q1
  .endif
    add     r1, r1, r6
    le      lr, 4b
    add     r1, r1, r5
    subs    r11, r11, #1
    bne     3b
  .if \lanes == 8
    vmovlb.s16  q1, q0
    vadd.i32    q1, q1, q2
    vqrdmulh.s32 q1, q1, q3
    vmovlt.s16  q0, q0
    vadd.i32    q0, q0, q2
    vqrdmulh.s32 q0, q0, q3
    vqmovnb.s32 q1, q1
    adds    r0, r0, #\lanes
    vqmovnt.s32 q1, q0
    subs    r12, r12, #\lanes
    vqmovnb.s16 q1, q1
    vpst
    vstrbt.16   q1, [r2], #\lanes
  .else
    adds    r0, r0, #\lanes
    subs    r12, r12, #\lanes
    vpst
    vstrbt.8    q0, [r2], #\lanes
  .endif
    bgt     2b
    add     r0, r0, r9
    add     r2, r2, r10
    subs    r8, r8, #1
    bne     1b
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

REGIONS cm_regions_max, 16
REGIONS cm_regions_mean, 8

#endif
