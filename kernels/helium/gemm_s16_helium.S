/* Matrix products of int16 patches, eight deep a step: VMLADAV for int32 sums, VMLALDAV for long.
 *
 * Loads and multiplies alternate, because their pipes overlap. For that, a step of several pixels
 * leaves its last product until the next step has loaded its first weights.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* A load that widens takes its address from r0-r7 only. */
.macro LOAD_WEIGHTS bits, vector, pointer
  .if \bits == 8
    vldrb.s16   \vector, [\pointer], #8
  .else
    vldrh.16    \vector, [\pointer], #16
  .endif
.endm

/* ---- Three pixels by two channels, since VMLADAV writes even registers only ----
 *
 * r0 r2, r4 r6, r8 r10 sums of each pixel; r1 r3 r5 patches; r7 weights; r9 r11 r12 sums' rows;
 * q0 q1 weights, q2 input, q3-q7 inputs that stay across all channels
 */

.macro PRODUCT starts, sum, input, weights
  .if \starts
    vmladav.s16     \sum, \input, \weights
  .else
    vmladava.s16    \sum, \input, \weights
  .endif
.endm

/* A step of -1 moves the pointer. */
.macro LOAD_INPUT input, patch, step
  .ifc \input, q2
    .if \step < 0
    vldrh.16    q2, [\patch], #16
    .else
    vldrh.16    q2, [\patch, #16 * (\step - 1)]
    .endif
  .endif
.endm

/* \owed is the third pixel's input in the step before. */
.macro STEP bits, step, owed, first, second, third
    LOAD_WEIGHTS \bits, q0, r7
  .if \step != 0
    PRODUCT     (\step == 1), r10, \owed, q1
  .endif
    LOAD_INPUT  \first, r1, \step
    PRODUCT     (\step == 0), r0, \first, q0
    LOAD_WEIGHTS \bits, q1, r7
    PRODUCT     (\step == 0), r2, \first, q1
    LOAD_INPUT  \second, r3, \step
    PRODUCT     (\step == 0), r4, \second, q0
    PRODUCT     (\step == 0), r6, \second, q1
    LOAD_INPUT  \third, r5, \step
    PRODUCT     (\step == 0), r8, \third, q0
.endm

.macro UNROLLED bits, step, steps
  .if \step < \steps
    STEP        \bits, \step, q2, q2, q2, q2
    UNROLLED    \bits, (\step + 1), \steps
  .endif
.endm

/* The stack frame. */
    .equ WEIGHTS, 0
    .equ PAIRS, 4
    .equ PATCH_STRIDE, 8
    .equ SUMS_BYTES, 12
    .equ PIXELS_LEFT, 16
    .equ LAST_ROW, 20
    .equ TURNS, 24
    .equ LOOP_ENTRY, 28
    .equ FRAME, 32

/* \steps is 0 for any depth. */
.macro GEMM name, bits, steps
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    RESERVE FRAME
    ldm     r0, {r1-r8}             /* cm_gemm, up to its channels */
    add     r8, r8, #1
    lsr     r8, r8, #1
    lsls    r6, r6, #2
    strd    r3, r8, [sp, #WEIGHTS]
    strd    r2, r6, [sp, #PATCH_STRIDE]
  .if \steps == 0
    /* The steps after the first enter a loop of four part way, so that it ends with the depth. */
    subs    r4, r4, #8
    lsl     r11, r4, #1
    ubfx    r3, r4, #3, #2
    adr.w   r0, 3f
    adr.w   r8, 4f
    sub     r0, r8, r0
    muls    r3, r0, r3
    sub     r3, r8, r3, lsr #2
    orr     r3, r3, #1
    lsrs    r4, r4, #5
    adds    r4, r4, #1
    strd    r4, r3, [sp, #TURNS]
  .endif
    adds    r1, r1, #16
    mov     r9, r5
    mov     r0, r7

    /* Each three pixels: r0 pixels left, r1 second step of the patch, r2 its stride,
     * r6 bytes of a row of sums, r9 sums. */
1:  adds    r3, r1, r2
    vldrh.16    q3, [r1, #-16]
    adds    r5, r3, r2
    vldrh.16    q4, [r3, #-16]
    add     r12, r9, r6, lsl #1
    strd    r0, r12, [sp, #PIXELS_LEFT]
  .if \steps == 0
    /* Here r11 is the bytes that the loop reads of a patch, and r12 counts pairs of channels. */
    ldrd    r7, r12, [sp, #WEIGHTS]
2:  ldr     lr, [sp, #TURNS]
    mov     r10, #0
    STEP    \bits, 0, none, q3, q4, q2
    ldr     pc, [sp, #LOOP_ENTRY]
3:  .rept 4
    LANDING_PAD
    STEP    \bits, -1, q2, q2, q2, q2
    .endr
4:  LANDING_PAD
    le      lr, 3b
    ldr     lr, [sp, #SUMS_BYTES]
    PRODUCT 0, r10, q2, q1
    sub     r1, r1, r11
    add     lr, lr, r9
    strd    r0, r2, [r9], #8
    strd    r4, r6, [lr]
    rsb     lr, r9, lr, lsl #1
    strd    r8, r10, [lr, #8]
    sub     r3, r3, r11
    sub     r5, r5, r11
    subs    r12, r12, #1
    bne     2b
  .else
    vldrh.16    q5, [r5, #-16]
    vldrh.16    q6, [r1]
    add     r11, r9, r6
    vldrh.16    q7, [r3]
    ldrd    r7, lr, [sp, #WEIGHTS]
    dls     lr, lr
2:  STEP    \bits, 0, none, q3, q4, q5
    STEP    \bits, 1, q5, q6, q7, q2
    UNROLLED \bits, 2, \steps
    strd    r0, r2, [r9], #8
    PRODUCT 0, r10, q2, q1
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

GEMM cm_helium_gemm_x16w8, 8, 0
GEMM cm_helium_gemm_x16w8_k16, 8, 2
GEMM cm_helium_gemm_x16w8_k32, 8, 4
GEMM cm_helium_gemm_x16w8_k64, 8, 8
GEMM cm_helium_gemm_x16w16, 16, 0

/* ---- Four sums: two pixels by two channels, or one pixel by four ----
 *
 * r4 r6 r8 r10 sums, with r5 r7 r9 r11 as the high words of long ones; r0 weights,
 * r1 r2 patches, r3 next sums, r12 channels left; q0 q1 weights, q2 q3 inputs
 */

.macro DOT words, starts, low, high, input, weights
  .if \words == 1
    PRODUCT \starts, \low, \input, \weights
  .elseif \starts
    vmlaldav.s16    \low, \high, \input, \weights
  .else
    vmlaldava.s16   \low, \high, \input, \weights
  .endif
.endm

.macro SMALL_STEP pixels, bits, words, starts
    LOAD_WEIGHTS \bits, q0, r0
  .if \pixels == 2
    .if !\starts
    DOT     \words, 0, r10, r11, q3, q1
    .endif
    vldrh.16    q2, [r1], #16
    DOT     \words, \starts, r4, r5, q2, q0
    LOAD_WEIGHTS \bits, q1, r0
    DOT     \words, \starts, r6, r7, q2, q1
    vldrh.16    q3, [r2], #16
    DOT     \words, \starts, r8, r9, q3, q0
  .else
    vldrh.16    q2, [r1], #16
    DOT     \words, \starts, r4, r5, q2, q0
    LOAD_WEIGHTS \bits, q1, r0
    DOT     \words, \starts, r6, r7, q2, q1
    LOAD_WEIGHTS \bits, q0, r0
    DOT     \words, \starts, r8, r9, q2, q0
    LOAD_WEIGHTS \bits, q1, r0
    DOT     \words, \starts, r10, r11, q2, q1
  .endif
.endm

/* The stack frame. */
    .equ PATCH_BYTES, 0
    .equ ROW_BYTES, 4
    .equ PIXEL, 8
    .equ ARGUMENTS, 12

.macro SMALL_TILE name, pixels, bits, words
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE ARGUMENTS
    movs    r7, #0

    /* Each tile of pixels: r0 arguments, r7 pixel. */
1:  ldr     r12, [r0, #GEMM_CHANNELS]
    ldm     r0, {r1-r6}             /* cm_gemm, up to its sums' stride */
    mov     r0, r3
    mla     r1, r7, r2, r1
    add     r2, r2, r1
    lsls    r4, r4, #1
    lsls    r6, r6, #1 + \words
    mla     r3, r7, r6, r5
    stm     sp, {r4, r6, r7}

2:  ldr     lr, [sp, #PATCH_BYTES]
    SMALL_STEP \pixels, \bits, \words, 1
    lsr     lr, lr, #4
    sub     lr, lr, #1
  .if \pixels == 2
    movs    r10, #0
    movs    r11, #0
  .endif
    wls     lr, lr, 4f
3:  SMALL_STEP \pixels, \bits, \words, 0
    le      lr, 3b
4:  ldr     lr, [sp, #PATCH_BYTES]
  .if \pixels == 2
    DOT     \words, 0, r10, r11, q3, q1
    sub     r1, r1, lr
    sub     r2, r2, lr
    ldr     lr, [sp, #ROW_BYTES]
    add     lr, lr, r3
    stm     r3!, {r4-r7}
    stm     lr, {r8-r11}
  .else
    .if \words == 2
    stm     r3!, {r4-r11}
    .else
    stm     r3!, {r4, r6, r8, r10}
    .endif
    sub     r1, r1, lr
  .endif
    subs    r12, r12, #4 / \pixels
    bgt     2b

    ldrd    r7, r0, [sp, #PIXEL]
    ldr     r1, [r0, #GEMM_PIXELS]
    adds    r7, r7, #\pixels
    cmp     r7, r1
    blt     1b
    RELEASE (ARGUMENTS + 4)
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

SMALL_TILE cm_helium_gemm_x16w8_long, 2, 8, 2
SMALL_TILE cm_helium_gemm_x16w16_long, 2, 16, 2
SMALL_TILE cm_helium_gemv_x16w8, 1, 8, 1
SMALL_TILE cm_helium_gemv_x16w16, 1, 16, 1
SMALL_TILE cm_helium_gemv_x16w8_long, 1, 8, 2
SMALL_TILE cm_helium_gemv_x16w16_long, 1, 16, 2

#endif
