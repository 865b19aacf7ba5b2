/* Matrix products on VMLADAV: three pixels by two channels, sixteen deep a step.
 *
 * Six sums is all that fits, since VMLADAV writes even registers only. Five input vectors stay in
 * registers across all channels, and common depths are unrolled whole.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 r2, r4 r6, r8 r10 sums of each pixel; r1 r3 r5 patches; r7 weights; r9 r11 r12 sums' rows;
 * q0 q1 weights, q2 input, q3-q7 inputs that stay */

.macro PRODUCT step, sum, input, weights
  .if \step == 0
    vmladav.s8  \sum, \input, \weights
  .else
    vmladava.s8 \sum, \input, \weights
  .endif
.endm

/* Patch pointers are held at their third step, so that offsets reach nine steps. */
.macro LOAD_INPUT input, patch, step
  .ifc \input, q2
    .if \step < 0
    vldrb.8 q2, [\patch], #16
    .else
    vldrb.8 q2, [\patch, #16 * (\step - 2)]
    .endif
  .endif
.endm

/* Loads and multiplies alternate, because their pipes overlap. A step of -1 moves the pointers. */
.macro STEP step, first, second, third
    vldrb.8 q0, [r7], #16
    LOAD_INPUT \first, r1, \step
    PRODUCT \step, r0, \first, q0
    vldrb.8 q1, [r7], #16
    PRODUCT \step, r2, \first, q1
    LOAD_INPUT \second, r3, \step
    PRODUCT \step, r4, \second, q0
    PRODUCT \step, r6, \second, q1
    LOAD_INPUT \third, r5, \step
    PRODUCT \step, r8, \third, q0
    PRODUCT \step, r10, \third, q1
.endm

.macro UNROLLED step, steps
  .if \step < \steps
    STEP    \step, q2, q2, q2
    UNROLLED (\step + 1), \steps
  .endif
.endm

/* The stack frame. */
    .equ WEIGHTS, 0
    .equ PAIRS, 4
    .equ PATCH_STRIDE, 8
    .equ SUMS_BYTES, 12
    .equ PIXELS_LEFT, 16
    .equ FIRST_SUMS, 20
    .equ LOOPED_DEPTH, 24
    .equ FRAME, 28

/* \steps is 0 for any depth from 32 up. */
.macro GEMM name, steps
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    ldm     r0, {r1-r8}             /* cm_gemm, up to its channels */
    add     r8, r8, #1
    lsr     r8, r8, #1
    lsls    r6, r6, #2
    subs    r4, r4, #32
    RESERVE FRAME
    strd    r3, r8, [sp, #WEIGHTS]
    strd    r2, r6, [sp, #PATCH_STRIDE]
  .if \steps == 0
    str     r4, [sp, #LOOPED_DEPTH]
  .endif
    adds    r1, r1, #32
    mov     r9, r5
    mov     r0, r7

    /* Each three pixels: r0 pixels left, r1 patch, r2 its stride, r6 bytes of sums, r9 sums. */
1:  adds    r3, r1, r2
    adds    r5, r3, r2
    add     r11, r9, r6
    add     r12, r11, r6
    strd    r0, r12, [sp, #PIXELS_LEFT]
    ldrd    r7, lr, [sp, #WEIGHTS]
    vldrb.8 q3, [r1, #-32]
    vldrb.8 q4, [r3, #-32]
    vldrb.8 q5, [r5, #-32]
  .if \steps != 1
    vldrb.8 q6, [r1, #-16]
    vldrb.8 q7, [r3, #-16]
  .endif
  .if \steps == 0
    mov     r12, lr
    ldr     r11, [sp, #LOOPED_DEPTH]
2:  STEP    0, q3, q4, q5
    STEP    1, q6, q7, q2
    lsrs    lr, r11, #5
    bcc     3f
    STEP    -1, q2, q2, q2
3:  wls     lr, lr, 5f
4:  STEP    -1, q2, q2, q2
    STEP    -1, q2, q2, q2
    le      lr, 4b
5:  ldr     lr, [sp, #SUMS_BYTES]
    add     lr, lr, r9
    strd    r0, r2, [r9], #8
    strd    r4, r6, [lr]
    rsb     lr, r9, lr, lsl #1
    strd    r8, r10, [lr, #8]
    sub     r1, r1, r11
    sub     r3, r3, r11
    sub     r5, r5, r11
    subs    r12, r12, #1
    bne     2b
  .else
    dls     lr, lr
2:  STEP    0, q3, q4, q5
    .if \steps > 1
    STEP    1, q6, q7, q2
    .endif
    .if \steps <= 9
    UNROLLED 2, \steps
    .else
    .rept \steps - 2
    STEP    -1, q2, q2, q2
    .endr
    .irp patch, r1, r3, r5
    sub     \patch, \patch, #16 * (\steps - 2)
    .endr
    .endif
    strd    r0, r2, [r9], #8
    strd    r4, r6, [r11], #8
    strd    r8, r10, [r12], #8
    le      lr, 2b
  .endif
    ldrd    r2, r6, [sp, #PATCH_STRIDE]
    ldrd    r0, r9, [sp, #PIXELS_LEFT]
    adds    r1, r5, r2
    add     r9, r9, r6
    subs    r0, r0, #3
    bgt     1b
    RELEASE FRAME
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

GEMM cm_helium_gemm, 0
GEMM cm_helium_gemm_k16, 1
GEMM cm_helium_gemm_k32, 2
GEMM cm_helium_gemm_k48, 3
GEMM cm_helium_gemm_k64, 4
GEMM cm_helium_gemm_k80, 5
GEMM cm_helium_gemm_k96, 6
GEMM cm_helium_gemm_k128, 8
GEMM cm_helium_gemm_k144, 9
GEMM cm_helium_gemm_k256, 16
GEMM cm_helium_gemm_k288, 18

#endif
