/* One pixel by four channels. At the unrolled depths, up to six input vectors stay in registers. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 arguments, r1 patch, r2 r4 r6 r8 sums, r3 channels left, r5 next sums, r7 weights,
 * r9 pixel, r10 depth, r11 steps after the first; q0 weights, q1 input, q2-q7 inputs that stay */

.macro STEP operation, input
  .irp sum, r2, r4, r6, r8
    vldrb.8 q0, [r7], #16
    \operation \sum, \input, q0
  .endr
.endm

.macro GEMV name, steps
FUNCTION \name
    SAVE    r4-r11, lr
  .if \steps
    SAVE_VECTORS d8-d15
  .endif
    mov     r9, #0
1:  ldm     r0, {r1-r6}             /* cm_gemm, up to its sums' stride */
    mla     r1, r9, r2, r1
    mul     r6, r9, r6
    add     r5, r5, r6, lsl #2
    mov     r7, r3
    ldr     r3, [r0, #GEMM_CHANNELS]
  .if \steps == 0
    sub     r10, r4, #16
    lsr     r11, r10, #4
    vldrb.8 q2, [r1], #16
2:  STEP    vmladav.s8, q2
    wls     lr, r11, 4f
3:  vldrb.8 q1, [r1], #16
    STEP    vmladava.s8, q1
    le      lr, 3b
4:  stm     r5!, {r2, r4, r6, r8}
    sub     r1, r1, r10
    subs    r3, r3, #4
    bgt     2b
  .else
    vldrb.8 q2, [r1]
    vldrb.8 q3, [r1, #16]
    vldrb.8 q4, [r1, #32]
    vldrb.8 q5, [r1, #48]
    .if \steps == 8
    vldrb.8 q6, [r1, #64]
    vldrb.8 q7, [r1, #80]
    .endif
    adds    r3, r3, #3
    lsrs    r3, r3, #2
    dls     lr, r3
2:  STEP    vmladav.s8, q2
    STEP    vmladava.s8, q3
    STEP    vmladava.s8, q4
    STEP    vmladava.s8, q5
    .if \steps == 8
    STEP    vmladava.s8, q6
    STEP    vmladava.s8, q7
    vldrb.8 q1, [r1, #96]
    STEP    vmladava.s8, q1
    vldrb.8 q1, [r1, #112]
    STEP    vmladava.s8, q1
    .endif
    stm     r5!, {r2, r4, r6, r8}
    le      lr, 2b
  .endif
    ldr     r2, [r0, #GEMM_PIXELS]
    add     r9, r9, #1
    cmp     r9, r2
    blt     1b
  .if \steps
    RESTORE_VECTORS d8-d15
  .endif
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

GEMV cm_helium_gemv, 0
GEMV cm_helium_gemv_k64, 4
GEMV cm_helium_gemv_k128, 8

#endif
