/* Matrix products with 4-bit weights. A byte holds one weight of each of two channels.
 *
 * Against int8 inputs a weight counts sixteen-fold, so one mask and one shift part the channels.
 * They fit in the gaps between the products, where int8 weights would be loaded.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* q0 q4 q5 inputs, q1 q2 weights of the upper and lower nibbles, q3 packed weights, q7 mask */

.macro LOAD_INPUT bits, to, patch
  .if \bits == 8
    vldrb.8     \to, [\patch], #16
  .else
    vldrh.16    \to, [\patch], #16
  .endif
.endm

.macro LOAD_PACKED bits
  .if \bits == 8
    vldrb.8     q3, [r7], #16
  .else
    vldrb.s16   q3, [r7], #8
  .endif
.endm

.macro UPPER bits
  .if \bits == 8
    vand        q1, q3, q7
  .else
    vshr.s16    q1, q3, #4
  .endif
.endm

/* The lower nibble goes to the top of its lane. From there, an int16 needs LOWER_AGAIN. */
.macro LOWER bits
    vshl.i\bits q2, q3, #\bits - 4
.endm

.macro LOWER_AGAIN bits
  .if \bits == 16
    vshr.s16    q2, q2, #12
  .endif
.endm

/* ---- Three pixels by two channels ---- */

/* r0 r2, r4 r6, r8 r10 sums of each pixel; r1 r3 r5 patches; r7 weights; r9 first pixel's sums;
 * r11 bytes of a patch; r12 channels left */

    .equ ROW_BYTES, 0               /* of sums */
    .equ LATER_STEPS, 4
    .equ ARGUMENTS, 8
    .equ PIXEL, 12
    .equ FRAME, 20

/* A step leaves its last three products to what follows, so nothing is read ahead. */
.macro OWN_PRODUCTS bits
    vmladava.s\bits r0, q0, q1
    LOWER_AGAIN \bits
    LOAD_INPUT \bits, q4, r3
    vmladava.s\bits r2, q0, q2
    LOAD_INPUT \bits, q5, r5
    vmladava.s\bits r4, q4, q1
.endm

/* Every pair of channels of three pixels. */
.macro SWEEP bits, has_biases
2:  ldr     lr, [sp, #LATER_STEPS]
  .if \has_biases
    ldrd    r0, r2, [r7], #8
  .else
    movs    r0, #0
    movs    r2, #0
  .endif
    LOAD_PACKED \bits
    UPPER   \bits
    LOAD_INPUT \bits, q0, r1
    LOWER   \bits
    mov     r4, r0
    mov     r6, r2
    mov     r8, r0
    mov     r10, r2
    OWN_PRODUCTS \bits
    wls     lr, lr, 4f
3:  LOAD_PACKED \bits
    vmladava.s\bits r6, q4, q2
    LOAD_INPUT \bits, q0, r1
    vmladava.s\bits r8, q5, q1
    UPPER   \bits
    vmladava.s\bits r10, q5, q2
    LOWER   \bits
    OWN_PRODUCTS \bits
    le      lr, 3b
4:  ldr     lr, [sp, #ROW_BYTES]
    vmladava.s\bits r6, q4, q2
    strd    r0, r2, [r9], #8
    vmladava.s\bits r8, q5, q1
    add     r0, r9, lr
    vmladava.s\bits r10, q5, q2
    strd    r4, r6, [r0, #-8]
    add     r0, r0, lr
    sub     r1, r1, r11
    sub     r3, r3, r11
    sub     r5, r5, r11
    strd    r8, r10, [r0, #-8]
    subs    r12, r12, #2
    bgt     2b
.endm

/* From r0 arguments, r1 the sums' stride and r11 the bytes of a patch. */
.macro ENTER_SWEEPS
    SAVE_VECTORS d8-d15
    RESERVE FRAME
    lsls    r1, r1, #2
    lsr     r2, r11, #4
    subs    r2, r2, #1
    strd    r1, r2, [sp, #ROW_BYTES]
    str     r0, [sp, #ARGUMENTS]
    vmov.i8 q7, #0xF0
    movs    r2, #0
.endm

/* Goes back to 1, with r0 arguments and r2 the next pixel, or returns. */
.macro NEXT_SWEEP pixels
    ldrd    r0, r2, [sp, #ARGUMENTS]
    ldr     r1, [r0, #\pixels]
    adds    r2, r2, #3
    cmp     r2, r1
    blt     1b
    RELEASE FRAME
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
.endm

.macro GEMM name, bits
FUNCTION \name
    SAVE    r4-r11, lr
    ldr     r11, [r0, #GEMM_DEPTH]
    ldr     r1, [r0, #GEMM_SUMS_STRIDE]
  .if \bits == 16
    lsl     r11, r11, #1
  .endif
    ENTER_SWEEPS
1:  str     r2, [sp, #PIXEL]
    ldm     r0, {r1, r4, r7}        /* cm_gemm, up to its weights */
    ldr     r6, [sp, #ROW_BYTES]
    ldr     r9, [r0, #GEMM_SUMS]
    ldr     r12, [r0, #GEMM_CHANNELS]
    mla     r1, r2, r4, r1
    mla     r9, r2, r6, r9
    adds    r3, r1, r4
    adds    r5, r3, r4
    SWEEP   \bits, 0
    NEXT_SWEEP GEMM_PIXELS
END_FUNCTION \name
.endm

GEMM cm_helium_gemm_w4, 8
GEMM cm_helium_gemm_x16w4, 16

FUNCTION cm_helium_triples_w4
    SAVE    r4-r11, lr
    ldr     r11, [r0, #TRIPLES_DEPTH]
    ldr     r1, [r0, #TRIPLES_CHANNELS]
    ENTER_SWEEPS
1:  str     r2, [sp, #PIXEL]
    ldr     r4, [r0, #TRIPLES_OFFSETS]
    ldr     r6, [sp, #ROW_BYTES]
    ldrd    r12, r7, [r0, #TRIPLES_CHANNELS]
    ldr     r9, [r0, #TRIPLES_SUMS]
    add     r4, r4, r2, lsl #2
    ldr     r0, [r0, #TRIPLES_BASE]
    ldm     r4, {r1, r3, r5}
    mla     r9, r2, r6, r9
    add     r1, r1, r0
    add     r3, r3, r0
    add     r5, r5, r0
    SWEEP   8, 1
    NEXT_SWEEP TRIPLES_PIXELS
END_FUNCTION cm_helium_triples_w4

/* ---- One pixel by four channels ---- */

/* r0 arguments, r1 patch, r2 r4 r6 r8 sums, r3 channels left, r5 next sums, r7 weights,
 * r9 pixel, r10 bytes of a patch, r11 steps after the first */

.macro FOUR_PRODUCTS bits, multiply
    LOAD_PACKED \bits
    UPPER   \bits
    LOAD_INPUT \bits, q0, r1
    \multiply\().s\bits r2, q0, q1
    LOWER   \bits
    LOAD_PACKED \bits
    LOWER_AGAIN \bits
    \multiply\().s\bits r6, q0, q2
    UPPER   \bits
    \multiply\().s\bits r4, q0, q1
    LOWER   \bits
    LOWER_AGAIN \bits
    \multiply\().s\bits r8, q0, q2
.endm

.macro GEMV name, bits
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d14-d15
    vmov.i8 q7, #0xF0
    mov     r9, #0
1:  ldm     r0, {r1-r6}             /* cm_gemm, up to its sums' stride */
    mla     r1, r9, r2, r1
    mul     r6, r9, r6
    add     r5, r5, r6, lsl #2
    mov     r7, r3
    ldr     r3, [r0, #GEMM_CHANNELS]
    lsl     r10, r4, #\bits / 16
    lsr     r11, r10, #4
    sub     r11, r11, #1
2:  FOUR_PRODUCTS \bits, vmladav
    wls     lr, r11, 4f
3:  FOUR_PRODUCTS \bits, vmladava
    le      lr, 3b
4:  stm     r5!, {r2, r4, r6, r8}
    sub     r1, r1, r10
    subs    r3, r3, #4
    bgt     2b
    ldr     r2, [r0, #GEMM_PIXELS]
    add     r9, r9, #1
    cmp     r9, r2
    blt     1b
    RESTORE_VECTORS d14-d15
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

GEMV cm_helium_gemv_w4, 8
GEMV cm_helium_gemv_x16w4, 16

#endif
