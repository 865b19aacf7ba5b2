/* The loops of a recurrent layer's step: products, scaling, and the gates' function. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* ---- Six rows at a time. Every product needs a load, so the vector stays in q2-q7 if it can. ----
 *
 * r0 r2 r4 r6 r8 r10 sums, r1 weights, r3 vector, r5 next sums, r7 blocks left, r9 steps after the
 * first, r11 moving vector */

/* Sums of bytes start from the six words before their weights, and others from nothing. */
.macro STEP bytes, vector, is_first
  .if \bytes == 1 && \is_first
    ldm     r1!, {r0, r2, r4, r6, r8, r10}
  .endif
  .irp sum, r0, r2, r4, r6, r8, r10
    .if \bytes == 1
    vldrb.8     q0, [r1], #16
    vmladava.s8 \sum, \vector, q0
    .else
    vldrb.s16   q0, [r1], #8
      .if \is_first
    vmladav.s16 \sum, \vector, q0
      .else
    vmladava.s16 \sum, \vector, q0
      .endif
    .endif
  .endr
.endm

/* \steps is 0 for any number. */
.macro DOTS name, bytes, steps
FUNCTION \name
    SAVE    r4-r11, lr
  .if \steps > 2
    SAVE_VECTORS d8-d15
  .endif
    ldm     r0, {r1, r3, r5, r7, r9}    /* cm_dots */
  .if \steps == 0
    vldrw.32    q2, [r3], #16
    sub     r9, r9, #1
1:  mov     r11, r3
    STEP    \bytes, q2, 1
    wls     lr, r9, 3f
2:  vldrw.32    q1, [r11], #16
    STEP    \bytes, q1, 0
    le      lr, 2b
3:  subs    r7, r7, #1
    stm     r5!, {r0, r2, r4, r6, r8, r10}
    bne     1b
  .else
    .irp register, 2, 3, 4, 5, 6, 7
      .if \register - 2 < \steps
    vldrw.32    q\register, [r3], #16
      .endif
    .endr
    dls     lr, r7
1:
    .irp register, 2, 3, 4, 5, 6, 7
      .if \register - 2 < \steps
    STEP    \bytes, q\register, (\register == 2)
      .endif
    .endr
    .irp step, 6, 7
      .if \step < \steps
    vldrw.32    q1, [r3, #16 * (\step - 6)]
    STEP    \bytes, q1, 0
      .endif
    .endr
    stm     r5!, {r0, r2, r4, r6, r8, r10}
    le      lr, 1b
  .endif
  .if \steps > 2
    RESTORE_VECTORS d8-d15
  .endif
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

DOTS cm_helium_dots_x8, 1, 0
DOTS cm_helium_dots_x8_k16, 1, 1
DOTS cm_helium_dots_x8_k32, 1, 2
DOTS cm_helium_dots_x8_k64, 1, 4
DOTS cm_helium_dots_x16, 2, 0
DOTS cm_helium_dots_x16_k32, 2, 4
DOTS cm_helium_dots_x16_k64, 2, 8

/* ---- Scaling: r0 cm_gate_inputs, and then r1 sums, r2 addends, r3 results, r4 count, r5 multipliers,
 * r6 shifts. VQDMLAH by 1 takes 1 from what is negative, so that ties go away from zero. ---- */

FUNCTION cm_helium_scale_gates
    SAVE    r4-r7, lr
    ldm     r0, {r1-r7}
    cbnz    r7, 2f

    /* One scale: the rounding shift is a multiply by r0, which also adds. r6 shifts left. */
    ldrsb   r6, [r6]
    ldr     r5, [r5]
    lsrs    r4, r4, #3
    mvn     r0, #1 << 31
    lsrs    r7, r6, #31
    beq     1f
    adds    r6, r6, #31
    lsl     r0, r7, r6
    movs    r6, #0
1:  dls     lr, r4
9:  vldrw.32    q0, [r1], #16
    vshl.s32    q0, r6
    vqrdmulh.s32 q0, q0, r5
    vldrw.32    q1, [r1], #16
    vqdmlah.s32 q0, q0, r7
    vshl.s32    q1, r6
    vqrdmulh.s32 q1, q1, r5
    vldrw.32    q2, [r2], #16
    vqrdmlah.s32 q2, q0, r0
    vldrw.32    q3, [r2], #16
    vqdmlah.s32 q1, q1, r7
    vstrw.32    q2, [r3], #16
    vqrdmlah.s32 q3, q1, r0
    vstrw.32    q3, [r3], #16
    le      lr, 9b
    RESTORE r4-r7, pc

2:  lsrs    r4, r4, #2
    dls     lr, r4
3:  vldrb.s32   q1, [r6], #4
    vmov.i32    q2, #0
    vldrw.32    q0, [r1], #16
    vmax.s32    q2, q2, q1
    vldrw.32    q3, [r5], #16
    vshl.s32    q0, q0, q2
    vqrdmulh.s32 q0, q0, q3
    vsub.i32    q1, q1, q2
    vldrw.32    q3, [r2], #16
    vand        q2, q0, q1
    vqdmlah.s32 q0, q2, r7
    vrshl.s32   q0, q0, q1
    vadd.i32    q0, q0, q3
    vstrw.32    q0, [r3], #16
    le      lr, 3b
    RESTORE r4-r7, pc
END_FUNCTION cm_helium_scale_gates

/* ---- r0 table, r1 values, r2 count, r3 left shift ----
 *
 * A word of the table has two neighbouring entries, negated. VMLAS makes of a fraction f the two
 * halves f - 1 and -f in Q15, and VQRDMLADH interpolates with them into an index's lower half.
 * q0 q1 values, q2 q3 magnitudes and then weights, q4 q5 indices and then results, q6 entries */
FUNCTION cm_helium_half_tanh
    SAVE    lr
    SAVE_VECTORS d8-d15
    lsrs    r2, r2, #3
    dls     lr, r2
    movw    r2, #128
    movt    r2, #-128 & 0xFFFF
    vdup.32 q7, r2
    mov     r2, #0x8000
1:  vldrw.32    q0, [r1]
    vmov.i32    q2, #0xFFFF
    vshl.s32    q0, r3
    vldrw.32    q1, [r1, #16]
    vmina.s32   q2, q0
    vmov.i32    q3, #0xFFFF
    vshr.u32    q4, q2, #8
    vshl.s32    q1, r3
    vmina.s32   q3, q1
    vldrw.u32   q6, [r0, q4, uxtw #2]
    vshr.u32    q5, q3, #8
    vbic.i32    q2, #0xFF00
    vmlas.s32   q2, q7, r2
    vbic.i32    q3, #0xFF00
    vqrdmladh.s16 q4, q6, q2
    vldrw.u32   q6, [r0, q5, uxtw #2]
    vmlas.s32   q3, q7, r2
    vpt.s32     lt, q0, zr
    vnegt.s32   q4, q4
    vqrdmladh.s16 q5, q6, q3
    vstrw.32    q4, [r1], #16
    vpt.s32     lt, q1, zr
    vnegt.s32   q5, q5
    vstrw.32    q5, [r1], #16
    le      lr, 1b
    RESTORE_VECTORS d8-d15
    RESTORE pc
END_FUNCTION cm_helium_half_tanh

#endif
