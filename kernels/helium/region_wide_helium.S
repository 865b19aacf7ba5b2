/* The maximum and the sum of one window of int16. Each takes r0 input, r1 region, r2 output. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* Lanes are channels: eight for a maximum, and four for a sum. A single row of single channels
 * that lie side by side is instead reduced across the lanes. */
.macro REGION name, is_max, lanes
FUNCTION \name
    SAVE    r4-r9, lr
    ldm     r1, {r3-r7}             /* rows, columns, row_stride, column_stride, channels */
    cmp     r7, #1
    itt     eq
    cmpeq   r6, #2
    cmpeq   r3, #1
    beq     4f
1:
  .if \is_max
    vmov.i16    q0, #0x8000
    vctp.16     r7
  .else
    vmov.i32    q0, #0
    vctp.32     r7
  .endif
    mov     r8, r0
    mov     r9, r3
2:  mov     r1, r8
    dls     lr, r4
3:  vpst
  .if \is_max
    vldrht.16   q1, [r1]
    add     r1, r1, r6
    vmax.s16    q0, q0, q1
  .else
    vldrht.s32  q1, [r1]
    add     r1, r1, r6
    vadd.i32    q0, q0, q1
  .endif
    le      lr, 3b
    add     r8, r8, r5
    subs    r9, r9, #1
    bne     2b
    vpst
  .if \is_max
    vstrht.16   q0, [r2], #16
  .else
    vstrwt.32   q0, [r2], #16
  .endif
    adds    r0, r0, #2 * \lanes
    subs    r7, r7, #\lanes
    bgt     1b
    RESTORE r4-r9, pc

4:  mov     r6, #0x8000 * \is_max
    dlstp.16 lr, r4
5:  vldrh.16    q0, [r0], #16
  .if \is_max
    vmaxv.s16   r6, q0
    letp    lr, 5b
    strh    r6, [r2]
  .else
    vaddva.s16  r6, q0
    letp    lr, 5b
    str     r6, [r2]
  .endif
    RESTORE r4-r9, pc
END_FUNCTION \name
.endm

REGION cm_region_max_s16, 1, 8
REGION cm_region_sum_s16, 0, 4

#endif
