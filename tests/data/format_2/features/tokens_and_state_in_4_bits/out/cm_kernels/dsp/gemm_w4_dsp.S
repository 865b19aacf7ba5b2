/* Matrix products with 4-bit weights, on SMLAD. A word holds four k of two channels.
 *
 * Weights are stored plus 8, so one AND with a shifted word widens two of them. Each pixel's sums
 * start from what takes the 8s out again. Against int8 inputs a weight counts sixteen-fold.
 */
#include "../include/cm_asm.inc"

#if CM_DSP

/* `nibble` counts from the bottom of a halfword. */
.macro WIDEN_WEIGHTS bits, to, mask, word, nibble
    .set .Lshift, 4 * \nibble - 4 * (16 / \bits - 1)
  .if .Lshift < 0
    and     \to, \mask, \word, lsl #-.Lshift
  .elseif .Lshift == 0
    and     \to, \mask, \word
  .else
    and     \to, \mask, \word, lsr #.Lshift
  .endif
.endm

.macro SET_MASK bits, to
  .if \bits == 8
    mov     \to, #0x00F000F0
  .else
    mov     \to, #0x000F000F
  .endif
.endm

/* Minus what a stored weight has too much, in both halves. */
.macro SET_EXCESS bits, to
  .if \bits == 8
    mvn     \to, #0x007F007F
  .else
    mvn     \to, #0x00070007
  .endif
.endm

/* Four inputs. int8 ones come in the order 0, 2, 1, 3, which the packing follows. */
.macro NEXT_INPUTS bits, first, second, patch
  .if \bits == 8
    ldr     \second, [\patch], #4
    sxtb16  \first, \second
    sxtb16  \second, \second, ror #8
  .else
    ldr     \first, [\patch], #8
    ldr     \second, [\patch, #-4]
  .endif
.endm

/* ---- Three pixels by two channels ---- */

/* r0-r5 sums (two of each pixel), r6-r8 inputs, r9 packed word, r10 weights,
 * r11 widened patches, r12 packed weights, lr mask */

/* The stack frame. The first six are reloaded together for every pair of channels. */
    .equ STARTS, 0
    .equ WIDENED, 12
    .equ ODD_DEPTH, 16              /* not 0 unless the depth is a multiple of 16 */
    .equ NEXT_SUMS, 20
    .equ ROW_BYTES, 24
    .equ LAST_SUMS, 28
    .equ WIDENED_END, 32
    .equ PIXEL, 36
    .equ ARGUMENTS, 40
    .equ FRAME, 44

.macro TWO_DEEP bits, byte
    ldm     r11!, {r6-r8}
    WIDEN_WEIGHTS \bits, r10, lr, r9, (2 * \byte + 1)
    smlad   r0, r6, r10, r0
    smlad   r2, r7, r10, r2
    smlad   r4, r8, r10, r4
    WIDEN_WEIGHTS \bits, r10, lr, r9, (2 * \byte)
    smlad   r1, r6, r10, r1
    smlad   r3, r7, r10, r3
    smlad   r5, r8, r10, r5
.endm

/* The same for a core that issues two instructions a cycle, with one other beside each multiply.
 * It starts with r6 and r9 loaded, and loads them again if it `goes_on`. */
.macro FOUR_DEEP_DUAL bits, goes_on
    WIDEN_WEIGHTS \bits, r10, lr, r9, 1
    ldr     r7, [r11, #4]
    smlad   r0, r6, r10, r0
    ldr     r8, [r11, #8]
    smlad   r2, r7, r10, r2
    smlad   r4, r8, r10, r4
    WIDEN_WEIGHTS \bits, r10, lr, r9, 0
    smlad   r1, r6, r10, r1
    ldr     r6, [r11, #12]
    smlad   r3, r7, r10, r3
    ldr     r7, [r11, #16]
    smlad   r5, r8, r10, r5
    WIDEN_WEIGHTS \bits, r10, lr, r9, 3
    smlad   r0, r6, r10, r0
    ldr     r8, [r11, #20]
    smlad   r2, r7, r10, r2
    add     r11, r11, #24
    smlad   r4, r8, r10, r4
    WIDEN_WEIGHTS \bits, r10, lr, r9, 2
    smlad   r1, r6, r10, r1
  .if \goes_on
    ldr     r9, [r12], #4
  .endif
    smlad   r3, r7, r10, r3
  .if \goes_on
    ldr     r6, [r11]
  .endif
    smlad   r5, r8, r10, r5
.endm

.macro EIGHT_DEEP bits, dual
  .if \dual
    ldr     r9, [r12], #4
    ldr     r6, [r11]
    FOUR_DEEP_DUAL \bits, 1
    FOUR_DEEP_DUAL \bits, 0
  .else
    .rept 2
    ldr     r9, [r12], #4
    TWO_DEEP \bits, 0
    TWO_DEEP \bits, 1
    .endr
  .endif
.endm

/* From r6, with r7 bytes between them, up to r8. It writes at lr, and leaves r9-r11 the starts. */
.macro WIDEN_PATCHES bits
    SET_EXCESS \bits, r12
    mov     r9, #0
    mov     r10, #0
    mov     r11, #0
9:  ldr     r1, [r6, r7]
    ldr     r2, [r6, r7, lsl #1]
    ldr     r0, [r6], #4
  .if \bits == 8
    sxtb16  r3, r0, ror #8
    sxtb16  r4, r1, ror #8
    sxtb16  r5, r2, ror #8
    sxtb16  r0, r0
    sxtb16  r1, r1
    sxtb16  r2, r2
  .else
    ldr     r4, [r6, r7]
    ldr     r5, [r6, r7, lsl #1]
    ldr     r3, [r6], #4
  .endif
    stm     lr!, {r0-r5}
    smlad   r9, r0, r12, r9
    smlad   r10, r1, r12, r10
    smlad   r11, r2, r12, r11
    smlad   r9, r3, r12, r9
    smlad   r10, r4, r12, r10
    smlad   r11, r5, r12, r11
    cmp     r6, r8
    bne     9b
.endm

.macro GEMM name, bits, dual
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE ARGUMENTS
    movs    r1, #0

    /* Each three pixels: r0 arguments, r1 the first of them. */
1:  ldrd    r6, r7, [r0, #GEMM_PATCHES]
    ldr     r8, [r0, #GEMM_DEPTH]
    ldrd    r2, r3, [r0, #GEMM_SUMS]
    ldrd    r4, lr, [r0, #GEMM_CHANNELS]
    mla     r6, r1, r7, r6
    lsls    r3, r3, #2
    mla     r2, r1, r3, r2
    and     r5, r8, #8
    add     r4, r2, r4, lsl #2
    add     r8, r6, r8, lsl #\bits / 16
    strd    lr, r5, [sp, #WIDENED]
    strd    r2, r3, [sp, #NEXT_SUMS]
    str     r4, [sp, #LAST_SUMS]
    str     r1, [sp, #PIXEL]
    WIDEN_PATCHES \bits
    ldr     r0, [sp, #ARGUMENTS]
    stm     sp, {r9-r11}
    str     lr, [sp, #WIDENED_END]
    ldr     r12, [r0, #GEMM_WEIGHTS]
    SET_MASK \bits, lr

2:  ldm     sp, {r0, r2, r4, r6, r7}
    mov     r1, r0
    mov     r3, r2
    mov     r5, r4
    mov     r11, r6
    cmp     r7, #0
    bne     4f
3:  EIGHT_DEEP \bits, \dual
4:  EIGHT_DEEP \bits, \dual
    ldr     r6, [sp, #WIDENED_END]
    cmp     r11, r6
    bne     3b
    ldrd    r6, r7, [sp, #NEXT_SUMS]
    ldr     r8, [sp, #LAST_SUMS]
    add     r9, r6, r7
    strd    r0, r1, [r6], #8
    add     r7, r7, r9
    strd    r2, r3, [r9]
    strd    r4, r5, [r7]
    str     r6, [sp, #NEXT_SUMS]
    cmp     r6, r8
    blo     2b

    ldrd    r1, r0, [sp, #PIXEL]
    ldr     r2, [r0, #GEMM_PIXELS]
    adds    r1, r1, #3
    cmp     r1, r2
    blt     1b
    RELEASE FRAME
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

GEMM cm_dsp_gemm_w4, 8, 0
GEMM cm_dsp_gemm_dual_w4, 8, 1
GEMM cm_dsp_gemm_x16w4, 16, 0

/* ---- One pixel by four channels ---- */

/* r0-r3 sums, r4 r5 inputs, r6 r7 packed words, r8 r9 weights, r10 mask, r11 patch,
 * r12 packed weights, lr the patch's end */

.macro TWO_CHANNELS bits, first, second, input, nibble
    WIDEN_WEIGHTS \bits, r8, r10, r6, \nibble
    WIDEN_WEIGHTS \bits, r9, r10, r7, \nibble
    smlad   \first, \input, r8, \first
    smlad   \second, \input, r9, \second
.endm

.macro GEMV name, bits
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE 24                      /* next sums, channels left, start, patch, pixel */
    SET_MASK \bits, r10
    movs    r1, #0
1:  ldrd    r7, r2, [r0, #GEMM_PATCHES]
    mla     r7, r1, r2, r7
    ldrd    r4, r2, [r0, #GEMM_SUMS]
    muls    r2, r1, r2
    add     r4, r4, r2, lsl #2
    ldrd    r12, r6, [r0, #GEMM_WEIGHTS]
    ldr     r5, [r0, #GEMM_CHANNELS]
    add     lr, r7, r6, lsl #\bits / 16
    str     r1, [sp, #16]
    SET_EXCESS \bits, r2
    movs    r6, #0
    mov     r11, r7
9:  NEXT_INPUTS \bits, r0, r1, r11
    smlad   r6, r0, r2, r6
    smlad   r6, r1, r2, r6
    cmp     r11, lr
    bne     9b
    strd    r6, r7, [sp, #8]

2:  strd    r4, r5, [sp]
    mov     r0, r6
    mov     r1, r6
    mov     r2, r6
    mov     r3, r6
    mov     r11, r7
3:
  .rept 2
    ldrd    r6, r7, [r12], #8
    NEXT_INPUTS \bits, r4, r5, r11
    TWO_CHANNELS \bits, r0, r1, r4, 1
    TWO_CHANNELS \bits, r2, r3, r4, 0
    TWO_CHANNELS \bits, r0, r1, r5, 3
    TWO_CHANNELS \bits, r2, r3, r5, 2
  .endr
    cmp     r11, lr
    bne     3b
    ldm     sp, {r4-r7}
    stm     r4!, {r0-r3}
    subs    r5, r5, #4
    bgt     2b
    ldr     r0, [sp, #24]
    ldr     r1, [sp, #16]
    ldr     r2, [r0, #GEMM_PIXELS]
    adds    r1, r1, #1
    cmp     r1, r2
    blt     1b
    RELEASE 28
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

GEMV cm_dsp_gemv_w4, 8
GEMV cm_dsp_gemv_x16w4, 16

#endif
