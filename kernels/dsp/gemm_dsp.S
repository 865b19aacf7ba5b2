/* Matrix products on SMLAD: three pixels by two channels.
 *
 * A weight halfword is 256 * odd channel + even channel. Multiplying by it as it stands gives
 * 256 * odd sum + even sum, and one SXTB16 gives the even sum alone, so the odd sum follows by
 * subtraction, without a second SXTB16. That holds while odd sums fit in 24 bits, which the
 * compiler checks. The _exact variant widens both channels and has no such limit.
 */
#include "../include/cm_asm.inc"

#if CM_DSP

/* r0-r5 sums (even and odd of each pixel), r6-r8 inputs, r9 r10 weights,
 * r11 widened patches, r12 packed weights, lr end of the widened patches */

.macro PRODUCT first, sum, input, weight
  .if \first
    smuad   \sum, \input, \weight
  .else
    smlad   \sum, \input, \weight, \sum
  .endif
.endm

.macro TWO_DEEP exact, first, weight
  .if \exact
    ldr     r9, [r12], #4
    ldm     r11!, {r6-r8}
    sxtb16  r10, r9, ror #8
    PRODUCT \first, r1, r6, r10
    PRODUCT \first, r3, r7, r10
    PRODUCT \first, r5, r8, r10
    sxtb16  r9, r9
    PRODUCT \first, r0, r6, r9
    PRODUCT \first, r2, r7, r9
    PRODUCT \first, r4, r8, r9
  .else
    ldm     r11!, {r6-r8}
    PRODUCT \first, r1, r6, \weight
    PRODUCT \first, r3, r7, \weight
    PRODUCT \first, r5, r8, \weight
    sxtb16  \weight, \weight
    PRODUCT \first, r0, r6, \weight
    PRODUCT \first, r2, r7, \weight
    PRODUCT \first, r4, r8, \weight
  .endif
.endm

.macro FOUR_DEEP exact, first
  .if !\exact
    ldrd    r9, r10, [r12], #8
  .endif
    TWO_DEEP \exact, \first, r9
    TWO_DEEP \exact, 0, r10
.endm

.macro STORE_PAIR exact, even, odd
  .if !\exact
    subs    \odd, \odd, \even
    asrs    \odd, \odd, #8
  .endif
    strd    \even, \odd, [r6]
.endm

/* The stack frame. The first five are reloaded together after every pair of channels. */
    .equ NEXT_SUMS, 0
    .equ SUMS_BYTES, 4
    .equ LAST_SUMS, 8
    .equ WIDENED, 12
    .equ LOOP_ENTRY, 16
    .equ FIRST_SUMS, 20
    .equ NEXT_PATCH, 24
    .equ PIXELS_LEFT, 28
    .equ ARGUMENTS, 32
    .equ FRAME, 36

.macro GEMM name, exact
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE ARGUMENTS
    /* Enter the loop of four steps part way, so that it ends with the depth. */
    ldr     r1, [r0, #GEMM_DEPTH]
    subs    r1, r1, #4
    adr.w   r2, 8f
    beq     1f
    adr.w   r2, 4f
    ands    r1, r1, #12
    beq     1f
    adr.w   r2, 7f
    cmp     r1, #8
    blt     1f
    adr.w   r2, 6f
    beq     1f
    adr.w   r2, 5f
1:  orr     r2, r2, #1
    ldr     r1, [r0, #GEMM_WORK]
    strd    r1, r2, [sp, #WIDENED]
    ldrd    r5, r2, [r0, #GEMM_SUMS]
    lsls    r2, r2, #2
    str     r2, [sp, #SUMS_BYTES]
    ldr     r6, [r0, #GEMM_PATCHES]
    ldr     r7, [r0, #GEMM_PIXELS]

    /* Each three pixels: r0 arguments, r5 sums, r6 patches, r7 pixels left. */
2:  ldr     r1, [r0, #GEMM_CHANNELS]
    add     r1, r5, r1, lsl #2
    str     r1, [sp, #LAST_SUMS]
    strd    r5, r6, [sp, #FIRST_SUMS]
    str     r7, [sp, #PIXELS_LEFT]
    str     r5, [sp, #NEXT_SUMS]
    ldrd    r12, r1, [r0, #GEMM_WEIGHTS]
    ldr     r7, [r0, #GEMM_PATCH_STRIDE]
    ldr     lr, [sp, #WIDENED]
    add     r8, r6, r1
9:  ldr     r4, [r6, r7]
    ldr     r5, [r6, r7, lsl #1]
    ldr     r3, [r6], #4
    sxtb16  r0, r3
    sxtb16  r1, r4
    sxtb16  r2, r5
    sxtb16  r3, r3, ror #8
    sxtb16  r4, r4, ror #8
    sxtb16  r5, r5, ror #8
    stm     lr!, {r0-r5}
    cmp     r6, r8
    bne     9b
    ldr     r11, [sp, #WIDENED]

3:  FOUR_DEEP \exact, 1
    ldr     pc, [sp, #LOOP_ENTRY]
4:  LANDING_PAD
    FOUR_DEEP \exact, 0
5:  LANDING_PAD
    FOUR_DEEP \exact, 0
6:  LANDING_PAD
    FOUR_DEEP \exact, 0
7:  LANDING_PAD
    FOUR_DEEP \exact, 0
    cmp     r11, lr
    bne     4b
8:  LANDING_PAD
    ldm     sp, {r6, r7, r8, r11}
    add     r9, r6, #8
    str     r9, [sp, #NEXT_SUMS]
    STORE_PAIR \exact, r0, r1
    add     r6, r6, r7
    STORE_PAIR \exact, r2, r3
    add     r6, r6, r7
    STORE_PAIR \exact, r4, r5
    cmp     r9, r8
    blo     3b

    add     r1, sp, #FIRST_SUMS
    mov     r2, r7
    ldm     r1, {r5-r8}
    mov     r0, r8
    ldr     r1, [r0, #GEMM_PATCH_STRIDE]
    add     r1, r1, r1, lsl #1
    add     r6, r6, r1
    add     r2, r2, r2, lsl #1
    add     r5, r5, r2
    subs    r7, r7, #3
    bgt     2b
    RELEASE FRAME
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

GEMM cm_dsp_gemm, 0
GEMM cm_dsp_gemm_exact, 1

#endif
