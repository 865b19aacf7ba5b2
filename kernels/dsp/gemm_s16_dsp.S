/* Matrix products of int16 patches: SMLAD for int32 sums, SMLALD for long ones.
 *
 * Weights come two deep. A word of int16 ones holds one channel's. A word of int8 ones holds two
 * channels', the even channel's in its even bytes.
 */
#include "../include/cm_asm.inc"

#if CM_DSP

.macro PRODUCT starts, sum, input, weights
  .if \starts
    smuad   \sum, \input, \weights
  .else
    smlad   \sum, \input, \weights, \sum
  .endif
.endm

.macro CLEAR sums:vararg
  .irp sum, \sums
    movs    \sum, #0
  .endr
.endm

/* ---- Several pixels by two channels, from patches that are interleaved word by word ----
 *
 * r11 interleaved patches, r12 packed weights, r10 lr weights; then for
 * three pixels: r0-r5 sums (even and odd channel of each pixel), r6-r8 inputs, r9 weights;
 * two pixels:   r0-r7 long sums, r8 r9 inputs
 */

.macro THREE_PIXELS starts, even, odd
    ldm     r11!, {r6-r8}
    PRODUCT \starts, r0, r6, \even
    PRODUCT \starts, r1, r6, \odd
    PRODUCT \starts, r2, r7, \even
    PRODUCT \starts, r3, r7, \odd
    PRODUCT \starts, r4, r8, \even
    PRODUCT \starts, r5, r8, \odd
.endm

.macro SPLIT even, odd
    sxtb16  \odd, \even, ror #8
    sxtb16  \even, \even
.endm

.macro FOUR_DEEP bits, words, starts
  .if \words == 2
    .rept 2
      .if \bits == 8
    ldr     r10, [r12], #4
    ldrd    r8, r9, [r11], #8
    SPLIT   r10, lr
      .else
    ldrd    r10, lr, [r12], #8
    ldrd    r8, r9, [r11], #8
      .endif
    smlald  r0, r1, r8, r10
    smlald  r2, r3, r8, lr
    smlald  r4, r5, r9, r10
    smlald  r6, r7, r9, lr
    .endr
  .elseif \bits == 8
    ldrd    r9, r10, [r12], #8
    SPLIT   r9, lr
    THREE_PIXELS \starts, r9, lr
    SPLIT   r10, lr
    THREE_PIXELS 0, r10, lr
  .else
    ldm     r12!, {r9, r10}
    THREE_PIXELS \starts, r9, r10
    ldm     r12!, {r9, r10}
    THREE_PIXELS 0, r9, r10
  .endif
.endm

/* The stack frame. The first four are reloaded together after every pair of channels. */
    .equ NEXT_SUMS, 0
    .equ SUMS_BYTES, 4
    .equ LAST_SUMS, 8
    .equ WORK, 12
    .equ LOOP_ENTRY, 16
    .equ WORK_END, 20
    .equ PIXEL, 24
    .equ ARGUMENTS, 28

.macro GEMM name, bits, words, pixels
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE ARGUMENTS
    /* The steps after the first enter a loop of four part way, so that it ends with the depth. */
    ldr     r1, [r0, #GEMM_DEPTH]
    subs    r1, r1, #4
    ubfx    r1, r1, #2, #2
    adr.w   r2, 4f
    adr.w   r3, 5f
    subs    r2, r3, r2
    muls    r1, r2, r1
    sub     r1, r3, r1, lsr #2
    orr     r1, r1, #1
    str     r1, [sp, #LOOP_ENTRY]
    movs    r1, #0

    /* Each tile of pixels: r0 arguments, r1 pixel. */
1:  str     r1, [sp, #PIXEL]
    ldm     r0, {r6-r12, lr}        /* cm_gemm, up to its channels */
    mla     r6, r1, r7, r6
    lsl     r3, r11, #1 + \words
    mla     r2, r1, r3, r10
    add     r4, r2, lr, lsl #1 + \words
    ldr     r11, [r0, #GEMM_WORK]
    stm     sp, {r2-r4, r11}
    mov     r12, r8
    mov     lr, r11
    add     r8, r6, r9, lsl #1
    /* A patch may be aligned to 2 bytes only, which LDR allows and LDM does not. */
2:  ldr     r1, [r6, r7]
  .if \pixels == 3
    ldr     r2, [r6, r7, lsl #1]
  .endif
    ldr     r0, [r6], #4
    ldr     r4, [r6, r7]
  .if \pixels == 3
    ldr     r5, [r6, r7, lsl #1]
  .endif
    ldr     r3, [r6], #4
  .if \pixels == 3
    stm     lr!, {r0-r5}
  .else
    stm     lr!, {r0, r1, r3, r4}
  .endif
    cmp     r6, r8
    bne     2b
    str     lr, [sp, #WORK_END]

3:
  .if \words == 2
    CLEAR   r0, r1, r2, r3, r4, r5, r6, r7
  .endif
    FOUR_DEEP \bits, \words, 1
    ldr     pc, [sp, #LOOP_ENTRY]
4:  .rept 4
    LANDING_PAD
    FOUR_DEEP \bits, \words, 0
    .endr
5:  LANDING_PAD
    ldr     lr, [sp, #WORK_END]
    cmp     r11, lr
    bne     4b
    ldm     sp, {r8-r11}
    add     lr, r8, r9
  .if \words == 2
    stm     r8!, {r0-r3}
    stm     lr, {r4-r7}
  .else
    strd    r0, r1, [r8], #8
    strd    r2, r3, [lr]
    add     lr, lr, r9
    strd    r4, r5, [lr]
  .endif
    str     r8, [sp, #NEXT_SUMS]
    cmp     r8, r10
    blo     3b

    ldrd    r1, r0, [sp, #PIXEL]
    ldr     r2, [r0, #GEMM_PIXELS]
    adds    r1, r1, #\pixels
    cmp     r1, r2
    blt     1b
    RELEASE (ARGUMENTS + 4)
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

GEMM cm_dsp_gemm_x16w8, 8, 1, 3
GEMM cm_dsp_gemm_x16w16, 16, 1, 3
GEMM cm_dsp_gemm_x16w8_long, 8, 2, 2
GEMM cm_dsp_gemm_x16w16_long, 16, 2, 2

/* ---- One pixel by four channels ----
 *
 * r11 patch, r12 packed weights, lr end of the patch; then for
 * int32 sums: r0-r3 sums, r4 r5 inputs, r6-r10 weights;
 * long sums:  r0-r7 sums, r8 inputs, r9 r10 weights
 */

.macro TWO_CHANNELS even, odd, input, weights
    SPLIT   \weights, r10
    smlad   \even, \input, \weights, \even
    smlad   \odd, \input, r10, \odd
.endm

.macro TWO_LONG_CHANNELS bits, even_low, even_high, odd_low, odd_high
  .if \bits == 8
    ldr     r9, [r12], #4
    SPLIT   r9, r10
  .else
    ldrd    r9, r10, [r12], #8
  .endif
    smlald  \even_low, \even_high, r8, r9
    smlald  \odd_low, \odd_high, r8, r10
.endm

.macro ONE_PIXEL_FOUR_DEEP bits, words
  .if \words == 2
    .rept 2
    ldr     r8, [r11], #4
    TWO_LONG_CHANNELS \bits, r0, r1, r2, r3
    TWO_LONG_CHANNELS \bits, r4, r5, r6, r7
    .endr
  .else
    ldr     r5, [r11, #4]
    ldr     r4, [r11], #8
    .if \bits == 8
    ldm     r12!, {r6-r9}
    TWO_CHANNELS r0, r1, r4, r6
    TWO_CHANNELS r2, r3, r4, r7
    TWO_CHANNELS r0, r1, r5, r8
    TWO_CHANNELS r2, r3, r5, r9
    .else
      .irp input, r4, r5
    ldm     r12!, {r6-r9}
    smlad   r0, \input, r6, r0
    smlad   r1, \input, r7, r1
    smlad   r2, \input, r8, r2
    smlad   r3, \input, r9, r3
      .endr
    .endif
  .endif
.endm

.macro GEMV name, bits, words
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE 16                      /* next sums, channels left, patch, pixel; then the arguments */
    movs    r1, #0
1:  ldm     r0, {r2-r9}             /* cm_gemm, up to its channels */
    mla     r11, r1, r3, r2
    mov     r12, r4
    add     lr, r11, r5, lsl #1
    muls    r7, r1, r7
    add     r8, r6, r7, lsl #1 + \words
    strd    r11, r1, [sp, #8]
2:  strd    r8, r9, [sp]
    CLEAR   r0, r1, r2, r3
  .if \words == 2
    CLEAR   r4, r5, r6, r7
  .endif
3:  ONE_PIXEL_FOUR_DEEP \bits, \words
    ONE_PIXEL_FOUR_DEEP \bits, \words
    cmp     r11, lr
    bne     3b
    ldm     sp, {r8, r9, r11}
  .if \words == 2
    stm     r8!, {r0-r7}
  .else
    stm     r8!, {r0-r3}
  .endif
    subs    r9, r9, #4
    bgt     2b
    ldrd    r1, r0, [sp, #12]
    ldr     r2, [r0, #GEMM_PIXELS]
    adds    r1, r1, #1
    cmp     r1, r2
    blt     1b
    RELEASE 20
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

GEMV cm_dsp_gemv_x16w8, 8, 1
GEMV cm_dsp_gemv_x16w16, 16, 1
GEMV cm_dsp_gemv_x16w8_long, 8, 2
GEMV cm_dsp_gemv_x16w16_long, 16, 2

#endif
