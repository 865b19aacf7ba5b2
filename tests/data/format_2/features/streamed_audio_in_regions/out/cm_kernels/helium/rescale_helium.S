/* From sums to int8, eight channels at a time down all the pixels.
 *
 * VLD2 splits even channels from odd, and narrowing puts them back. VRSHL rounds ties up, which
 * is right under a ReLU; otherwise negative values lose 1 first, to round away from zero.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

    .equ RELU, 0
    .equ SIGNED, 1
    .equ CLAMPED, 2

/* r0 rescale, r1 r2 moving sums and output, r3 shifts, r4 sums, r5 its stride, r6 output,
 * r7 its stride, r8 pixels, r9 channels left, r10 biases, r11 multipliers or 0, r12 zero point;
 * q0 q1 values, q2 q3 biases, q4 q5 multipliers, q6 q7 shifts */

.macro AWAY_FROM_ZERO kind, values
  .if \kind != RELU
    vpt.s32     lt, \values, zr
    vsubt.i32   \values, \values, r0
  .endif
.endm

/* Leaves eight outputs in the low bytes of q0's halfwords. */
.macro CONVERT kind
    vadd.i32    q0, q0, q2
    vqrdmulh.s32 q0, q0, q4
    vadd.i32    q1, q1, q3
    vqrdmulh.s32 q1, q1, q5
    AWAY_FROM_ZERO \kind, q0
    vrshl.s32   q0, q0, q6
    AWAY_FROM_ZERO \kind, q1
    vrshl.s32   q1, q1, q7
  .if \kind == RELU
    vqmovunb.s32 q0, q0
    vqmovunt.s32 q0, q1
    vqmovnb.u16 q0, q0
    vadd.i16    q0, q0, r12
  .else
    vqmovnb.s32 q0, q0
    vqmovnt.s32 q0, q1
    vqadd.s16   q0, q0, r12
    .if \kind == SIGNED
    vqmovnb.s16 q0, q0
    .else
    vldrh.16    q1, [sp]
    vmax.s16    q0, q0, q1
    vldrh.16    q1, [sp, #16]
    vmin.s16    q0, q0, q1
    .endif
  .endif
.endm

.macro PIXELS kind, partial
    mov     r1, r4
    mov     r2, r6
    dls     lr, r8
7:  vld20.32    {q0, q1}, [r1]
    vld21.32    {q0, q1}, [r1]
    add     r1, r1, r5
    CONVERT \kind
  .if \partial
    vctp.16 r9
    vpst
    vstrbt.16   q0, [r2]
  .else
    vstrb.16    q0, [r2]
  .endif
    add     r2, r2, r7
    le      lr, 7b
.endm

.macro RESCALE name, kind
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
  .if \kind == CLAMPED
    ldrd    r2, r3, [r0, #RESCALE_MIN]
    vdup.16 q0, r2
    vdup.16 q1, r3
    SAVE_VECTORS d0-d3
  .endif
    ldm     r1, {r4-r10}            /* cm_tile */
    lsls    r5, r5, #2
    ldm     r0, {r1, r2, r3, r11, r12}
    cmp     r11, #0
    beq     1f
    add     r11, r2, r10, lsl #2
    add     r3, r3, r10
    b       2f
1:  ldr     r2, [r2]
    ldrsb   r3, [r3]
    vdup.32 q4, r2
    vdup.32 q6, r3
    vdup.32 q5, r2
    vdup.32 q7, r3
2:  add     r10, r1, r10, lsl #2
    movs    r0, #1

    /* One pixel with one scale runs straight along its channels. */
    orr     r1, r8, r11
    cmp     r1, #1
    bne     3f
    lsr     lr, r9, #3
    wls     lr, lr, 3f
8:  vld20.32    {q0, q1}, [r4]
    vld21.32    {q0, q1}, [r4]!
    vld20.32    {q2, q3}, [r10]
    vld21.32    {q2, q3}, [r10]!
    CONVERT \kind
    vstrb.16    q0, [r6], #8
    le      lr, 8b
    ands    r9, r9, #7
    beq     6f

3:  vld20.32    {q2, q3}, [r10]
    vld21.32    {q2, q3}, [r10]!
    cmp     r11, #0
    beq     4f
    vld20.32    {q4, q5}, [r11]
    vld21.32    {q4, q5}, [r11]!
    vldrb.s16   q7, [r3], #8
    vmovlb.s16  q6, q7
    vmovlt.s16  q7, q7
4:  cmp     r9, #8
    blt     5f
    PIXELS  \kind, 0
    adds    r4, r4, #32
    adds    r6, r6, #8
    subs    r9, r9, #8
    bgt     3b
    b       6f
5:  PIXELS  \kind, 1
6:
  .if \kind == CLAMPED
    RELEASE 32
  .endif
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

RESCALE cm_rescale_relu, RELU
RESCALE cm_rescale_signed, SIGNED
RESCALE cm_rescale_clamped, CLAMPED

#endif
