/* Matrix products that are rescaled in their registers: two pixels by four channels.
 *
 * gemm_dsp.S explains how a halfword holds two channels' weights. The tile leaves four registers
 * for operands, so one run of loads feeds eight multiplies. A core that issues two instructions a
 * cycle has the same ones in another order, with a load or an SXTB16 beside each multiply.
 */
#include "../include/cm_asm.inc"

#if CM_DSP
#include "cm_fused.inc"

/* r0-r3 the first pixel's sums, r4-r7 the second's, r8 r9 their inputs, r10 r11 weights,
 * r12 widened patches, lr packed weights */

.macro PRODUCT first, sum, input, weight
  .if \first
    smuad   \sum, \input, \weight
  .else
    smlad   \sum, \input, \weight, \sum
  .endif
.endm

/* Two deep. Every instruction is 32 bits wide. With single issue, the `last` also loads the
 * loop's end, so that the comparison need not wait for it. */
    .equ STEP_BYTES, 56 + LANDING_PAD_BYTES
.macro STEP dual, first, last=0
  .if \dual
    PRODUCT \first, r1, r8, r10
    ldr     r11, [lr], #4
    PRODUCT \first, r5, r9, r10
    sxtb16  r10, r10
    PRODUCT \first, r3, r8, r11
    PRODUCT \first, r7, r9, r11
    sxtb16  r11, r11
    PRODUCT \first, r0, r8, r10
    PRODUCT \first, r4, r9, r10
    ldr     r10, [lr], #4
    PRODUCT \first, r2, r8, r11
    ldr     r8, [r12], #4
    PRODUCT \first, r6, r9, r11
    ldr     r9, [r12], #4
  .else
    ldr     r8, [r12], #4
    ldr     r10, [lr], #4
    ldr     r9, [r12], #4
    ldr     r11, [lr], #4
    PRODUCT \first, r1, r8, r10
    PRODUCT \first, r5, r9, r10
    sxtb16  r10, r10
    PRODUCT \first, r3, r8, r11
    PRODUCT \first, r7, r9, r11
    sxtb16  r11, r11
    PRODUCT \first, r0, r8, r10
    PRODUCT \first, r4, r9, r10
    .if \last
    ldr.w   r10, [sp, #WIDENED_END]
    .endif
    PRODUCT \first, r2, r8, r11
    PRODUCT \first, r6, r9, r11
  .endif
.endm

/* The stack frame, after what KEEP_SCALE puts there. */
    .equ OUTPUT, 16
    .equ LAST_OUTPUT, 20            /* the last place that has room for four channels */
    .equ TO_SECOND, 24              /* bytes from the first pixel's output, or 0 if it is alone */
    .equ WIDENED, 28
    .equ WIDENED_END, 32
    .equ LOOP_ENTRY, 36
    .equ NEXT_PATCH, 40
    .equ NEXT_OUTPUT, 44
    .equ PIXELS_LEFT, 48
    .equ ARGUMENTS, 52
    .equ FRAME, 56

/* With dual issue a result is best stored at once, for which the M33 would wait. */
.macro WIDEN dual, first, second
    sxtb16  r4, \first
    sxtb16  r5, \second
  .if \dual
    str     r5, [r3, #4]
  .endif
    sxtb16  \first, \first, ror #8
  .if \dual
    str     \first, [r3, #8]
  .endif
    sxtb16  \second, \second, ror #8
  .if !\dual
    str     r5, [r3, #4]
    str     \first, [r3, #8]
  .endif
    str     \second, [r3, #12]
    str     r4, [r3], #16
.endm

.macro WITH_ONE_SCALE
    ldm     lr!, {r8-r11}
    subs    r1, r1, r0
    add     r0, r8, r0, lsl #1
    subs    r5, r5, r4
    add     r4, r8, r4, lsl #1
    subs    r3, r3, r2
    add     r2, r10, r2, lsl #1
    subs    r7, r7, r6
    add     r6, r10, r6, lsl #1
    ldm     sp, {r8, r10, r12}
    add     r1, r9, r1, asr #7
    add     r5, r9, r5, asr #7
    MULTIPLY 1, r0, r8, r10, r9
    MULTIPLY 1, r4, r8, r10, r9
    add     r3, r11, r3, asr #7
    MULTIPLY 1, r1, r8, r10, r9
    add     r7, r11, r7, asr #7
    MULTIPLY 1, r5, r8, r10, r9
    asr     r0, r0, r12
    MULTIPLY 1, r2, r8, r10, r9
    asr     r4, r4, r12
    MULTIPLY 1, r6, r8, r10, r9
    asr     r1, r1, r12
    MULTIPLY 1, r3, r8, r10, r9
    asr     r5, r5, r12
    MULTIPLY 1, r7, r8, r10, r9
  .irp value, r2, r6, r3, r7
    asr     \value, \value, r12
  .endr
.endm

.macro WITH_FIXED_SHIFT
    ldr     r8, [lr], #16
    ldr     r12, [sp, #EVEN_FACTOR_AT]
    ldr     r10, [lr, #-8]
    ldr     r9, [lr, #-12]
    ldr     r11, [lr, #-4]
    subs    r1, r0, r1
    mla     r0, r0, r12, r8
    subs    r5, r4, r5
    mla     r4, r4, r12, r8
    subs    r3, r2, r3
    mla     r2, r2, r12, r10
    subs    r7, r6, r7
    mla     r6, r6, r12, r10
    ldr     r8, [sp, #MULTIPLIER_AT]
    ldr     r10, [sp, #ROUNDING_AT]
    ldr     r12, [sp, #SHIFT_AT]
    smmla   r0, r0, r8, r10
    smmla   r4, r4, r8, r10
    smlawb  r1, r1, r12, r9
    smlawb  r5, r5, r12, r9
    smlawb  r3, r3, r12, r11
    smlawb  r7, r7, r12, r11
  .irp value, r1, r5, r2, r6, r3, r7
    smmla   \value, \value, r8, r10
  .endr
.endm

/* r8 bias, r9 multiplier, r10 rounding, r11 shifts from the low byte up, r12 offset */
.macro CHANNEL signed, first, second, is_last, doubling:vararg
    lsl     r10, r12, r11
    add     \first, r8, \first, \doubling
    add     \second, r8, \second, \doubling
    MULTIPLY \signed, \first, r9, r10, r8
    MULTIPLY \signed, \second, r9, r10, r8
  .if !\is_last
    ldrd    r8, r9, [lr], #8
  .endif
    asr     \first, \first, r11
    asr     \second, \second, r11
  .if !\is_last
    lsr     r11, r11, #8
  .endif
.endm

.macro WITH_OWN_SCALES signed
    ldr     r12, [sp, #MULTIPLIER_AT]
    ldm     lr!, {r8, r9, r11}
    subs    r1, r1, r0
    subs    r5, r5, r4
    subs    r3, r3, r2
    subs    r7, r7, r6
    CHANNEL \signed, r0, r4, 0, lsl #1
    CHANNEL \signed, r1, r5, 0, asr #7
    CHANNEL \signed, r2, r6, 0, lsl #1
    CHANNEL \signed, r3, r7, 1, asr #7
.endm

.macro PAIR name, dual, signed, own_scales
    .set IS_FIXED, (1 - \signed) * (1 - \own_scales)
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE ARGUMENTS
    KEEP_SCALE \signed, \own_scales
    ldr     r1, [r0, #FUSED_DEPTH]
    ldr     r2, [r0, #FUSED_WORK]
    add     r3, r2, r1, lsl #2
  .if \dual                         /* which loads a step ahead */
    adds    r3, r3, #8
  .endif
    strd    r2, r3, [sp, #WIDENED]
    lsrs    r1, r1, #1
    subs    r1, r1, #1
    FIND_ENTRY r2, r1, 4, STEP_BYTES, (5f+16*STEP_BYTES)
    str     r2, [sp, #LOOP_ENTRY]
    ldr     r1, [r0, #FUSED_PATCHES]
    ldr     r2, [r0, #FUSED_OUTPUT]
    ldr     r3, [r0, #FUSED_PIXELS]

    /* Each two pixels: r0 arguments, r1 patches, r2 output, r3 pixels left. */
1:  ldm     r0, {r4-r7, r12, lr}    /* the strides, channels, depth, work, weights */
    subs    r3, r3, #2
    itt     lt
    movlt   r4, #0
    movlt   r5, #0
    add     r6, r6, r2
    subs    r6, r6, #4
    strd    r2, r6, [sp, #OUTPUT]
    str     r5, [sp, #TO_SECOND]
    adds    r0, r1, r4
    add     r4, r4, r0
    add     r2, r2, r5, lsl #1
    strd    r4, r2, [sp, #NEXT_PATCH]
    str     r3, [sp, #PIXELS_LEFT]
    mov     r3, r12
    adds    r2, r1, r7
    lsls    r7, r7, #29             /* an odd number of words? */
    bpl     2f
    ldr     r6, [r1], #4
    ldr     r7, [r0], #4
    WIDEN   \dual, r6, r7
    cmp     r1, r2
    beq     3f
2:  ldr     r6, [r1], #4
    ldr     r7, [r0], #4
    ldr     r8, [r1], #4
    ldr     r9, [r0], #4
    WIDEN   \dual, r6, r7
    WIDEN   \dual, r8, r9
    cmp     r1, r2
    bne     2b

    /* Each four channels. */
3:
  .if \dual
    ldr     r10, [lr], #4
    ldr     r8, [r12], #4
    ldr     r9, [r12], #4
  .endif
    STEP    \dual, 1
    ldr     pc, [sp, #LOOP_ENTRY]
5:
  .rept 15
    LANDING_PAD
    STEP    \dual, 0
  .endr
    LANDING_PAD
    STEP    \dual, 0, last=1
  .if \dual
    ldr     r11, [sp, #WIDENED_END]
    cmp     r12, r11
  .else
    cmp     r12, r10
  .endif
    bne     5b
  .if \dual
    sub     lr, lr, #4
  .endif
  .if \own_scales
    WITH_OWN_SCALES \signed
  .elseif \signed
    WITH_ONE_SCALE
  .else
    WITH_FIXED_SHIFT
  .endif
    ldr     r8, [sp, #OUTPUT]
    ldr     r9, [sp, #LAST_OUTPUT]
    ldr     r10, [sp, #TO_SECOND]
    ldr     r12, [sp, #WIDENED]
    SATURATE_EITHER IS_FIXED, r0
    add     r10, r10, r8
    SATURATE_EITHER IS_FIXED, r4
    subs    r9, r9, r8
    SATURATE_EITHER IS_FIXED, r1
    strb    r0, [r8], #4
    SATURATE_EITHER IS_FIXED, r5
    strb    r4, [r10]
    SATURATE_EITHER IS_FIXED, r2
    blt     8f
    SATURATE_EITHER IS_FIXED, r6
    strb    r1, [r8, #-3]
    SATURATE_EITHER IS_FIXED, r3
    strb    r5, [r10, #1]
    SATURATE_EITHER IS_FIXED, r7
    strb    r2, [r8, #-2]
    strb    r6, [r10, #2]
    strb    r3, [r8, #-1]
    strb    r7, [r10, #3]
    beq     7f
    str     r8, [sp, #OUTPUT]
  .if \dual
    ldr     r10, [lr], #4
    ldr     r8, [r12], #4
    ldr     r9, [r12], #4
  .endif
    STEP    \dual, 1
    ldr     pc, [sp, #LOOP_ENTRY]

    /* The last block has 4 + r9 channels. */
8:  adds    r9, r9, #2
    blt     7f
    strb    r1, [r8, #-3]
    strb    r5, [r10, #1]
    beq     7f
    SATURATE_EITHER IS_FIXED, r6
    strb    r2, [r8, #-2]
    strb    r6, [r10, #2]
7:  ldr     r3, [sp, #PIXELS_LEFT]
    ldr     r0, [sp, #ARGUMENTS]
    ldr     r1, [sp, #NEXT_PATCH]
    ldr     r2, [sp, #NEXT_OUTPUT]
    cmp     r3, #0
    bgt     1b
    RELEASE FRAME
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

PAIR cm_fused_pair, 0, 0, 0
PAIR cm_fused_pair_signed, 0, 1, 0
PAIR cm_fused_pair_scales, 0, 0, 1
PAIR cm_fused_pair_signed_scales, 0, 1, 1
PAIR cm_fused_pair_dual, 1, 0, 0
PAIR cm_fused_pair_dual_signed, 1, 1, 0
PAIR cm_fused_pair_dual_scales, 1, 0, 1
PAIR cm_fused_pair_dual_signed_scales, 1, 1, 1

#endif
