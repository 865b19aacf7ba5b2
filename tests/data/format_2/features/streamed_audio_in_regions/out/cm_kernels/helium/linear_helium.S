/* A whole linear layer on one row, eight channels at a time, with no scratch.
 *
 * Every product needs a load, so as much of the input as fits stays in registers. Its last sixteen
 * bytes always do: they may be only partly there. finish_helium.S explains the rescaling.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 r2 r4 r6 sums, r1 input, r3 output, r5 shifts or 0, r7 weights, r8 offset, r9 ceiling, r10 lift,
 * r11 channels left, r12 multipliers; q0 weights, q1 input, q2-q6 inputs that stay, q7 factor */

/* The stack frame starts with a unit's sums. */
    .equ STEPS_LEFT, 32
    .equ INPUT, 36
    .equ FRAME, 40

.macro STEP input
  .irp sum, r0, r2, r4, r6
    vldrb.8     q0, [r7], #16
    vmladava.s8 \sum, \input, q0
  .endr
.endm

/* As in gemm_w4_helium.S, with q3 q4 weights and q5 the mask. It loads an input that is q1. */
.macro NIBBLE_STEP input
    vldrb.8     q0, [r7], #16
    vand        q3, q0, q5
  .ifc \input, q1
    vldrb.8     q1, [r1], #16
  .endif
    vmladava.s8 r0, \input, q3
    vshl.i8     q4, q0, #4
    vldrb.8     q0, [r7], #16
    vmladava.s8 r4, \input, q4
    vand        q3, q0, q5
    vmladava.s8 r2, \input, q3
    vshl.i8     q4, q0, #4
    vmladava.s8 r6, \input, q4
.endm

.macro FOUR_SUMS steps, nibbles, offset
    ldm     r7!, {r0, r2, r4, r6}
  .if \nibbles
    ldrd    lr, r1, [sp, #STEPS_LEFT]
    NIBBLE_STEP q2
    wls     lr, lr, 9f
8:  NIBBLE_STEP q1
    le      lr, 8b
9:
  .elseif \steps == 0
    ldrd    lr, r1, [sp, #STEPS_LEFT]
    STEP    q2
    wls     lr, lr, 9f
8:  vldrb.8 q1, [r1], #16
    STEP    q1
    le      lr, 8b
9:
  .else
    .irp register, 2, 3, 4, 5, 6
      .if \register - 2 < \steps
    STEP    q\register
      .endif
    .endr
    .irp step, 4, 5, 6
      .if \step + 1 < \steps
    vldrb.8 q1, [r1, #16 * \step]
    STEP    q1
      .endif
    .endr
  .endif
    strd    r0, r2, [sp, #\offset]
    strd    r4, r6, [sp, #\offset + 8]
.endm

.macro OWN_SCALES values, offset
    vldrw.32    q7, [r12], #16
    vldrw.32    \values, [sp, #\offset]
    vqrdmulh.s32 \values, \values, q7
    vldrb.s32   q7, [r5], #4
    vqdmlah.s32 \values, \values, r0
    vrshl.s32   \values, \values, q7
.endm

.macro STORE_UNIT
    subs    r11, r11, #8
    vadd.i16    q0, q0, r10
    vpst
    vstrbt.16   q0, [r3], #8
    bgt     1b
    RELEASE FRAME
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
.endm

/* r0 layer, r1 input, r2 output. \steps is 0 for any depth. */
.macro LINEAR name, steps, nibbles=0
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    mov     r3, r2
    ldm     r0, {r2, r4, r5, r8-r12, lr}    /* cm_linear_units_layer, up to its weights */
    ldr     r0, [r0, #LINEAR_UNITS_PER_CHANNEL]
    vdup.32 q7, r11
    muls    r5, r0, r5
    mov     r11, r4
    mov     r7, lr
    subs    r0, r2, #1
    lsrs    r0, r0, #4
    SAVE    r0, r1
    RESERVE STEPS_LEFT
    sub     r2, r2, r0, lsl #4
    add     r0, r1, r0, lsl #4
    vctp.8  r2
    vpst
    vldrbt.8    q2, [r0]
  .irp register, 3, 4, 5, 6
    .if \register - 2 < \steps
    vldrb.8 q\register, [r1, #16 * (\register - 3)]
    .endif
  .endr
  .if \nibbles
    vmov.i8 q5, #0xF0
  .endif
    cbnz    r5, 1f
    ldr     r12, [r12]

1:  FOUR_SUMS \steps, \nibbles, 0
    FOUR_SUMS \steps, \nibbles, 16
    cbnz    r5, 2f
    vldrw.32    q0, [sp]
    vqrdmulh.s32 q0, q0, r12
    vldrw.32    q1, [sp, #16]
    vqrdmlash.s32 q0, q7, r8
    vqrdmulh.s32 q1, q1, r12
    vqmovunb.s32 q0, q0
    vqrdmlash.s32 q1, q7, r8
    vqmovunt.s32 q0, q1
    vctp.16 r11
    vqadd.u16   q0, q0, r9
    STORE_UNIT

2:  movs    r0, #1
    OWN_SCALES q0, 0
    OWN_SCALES q1, 16
    vqmovnb.s32 q0, q0
    vqmovnt.s32 q0, q1
    vctp.16 r11
    vqadd.s16   q0, q0, r8
    vqmovunb.s16 q0, q0
    vqadd.u8    q0, q0, r9
    STORE_UNIT
END_FUNCTION \name
.endm

LINEAR cm_helium_linear, 0
LINEAR cm_helium_linear_k64, 4
LINEAR cm_helium_linear_k128, 8
LINEAR cm_helium_linear_w4, 0, 1

#endif
