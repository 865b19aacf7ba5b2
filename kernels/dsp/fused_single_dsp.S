/* One pixel by four channels, on the weights of fused_pair_dsp.S. It widens the input as it goes,
 * and so needs no scratch. */
#include "../include/cm_asm.inc"

#if CM_DSP
#include "cm_fused.inc"

/* r0-r3 sums, r4 r5 inputs, r6-r9 weights, r10 end of the patch, r11 patch,
 * r12 a word before the packed weights, lr output */

/* Four deep. Every instruction is 32 bits wide. */
    .equ STEP_BYTES, 76 + LANDING_PAD_BYTES
.macro STEP dual
    ldr     r5, [r11], #4
    ldr     r6, [r12, #4]
    ldr     r7, [r12, #8]
  .if \dual
    sxtb16  r4, r5
    ldr     r8, [r12, #12]
    smlad   r1, r4, r6, r1
    ldr     r9, [r12, #16]!
  .else
    ldr     r8, [r12, #12]
    ldr     r9, [r12, #16]!
    sxtb16  r4, r5
    sxtb16  r5, r5, ror #8
    smlad   r1, r4, r6, r1
  .endif
    sxtb16  r6, r6
    smlad   r3, r4, r7, r3
    sxtb16  r7, r7
    smlad   r0, r4, r6, r0
  .if \dual
    sxtb16  r5, r5, ror #8
  .endif
    smlad   r2, r4, r7, r2
    smlad   r1, r5, r8, r1
    sxtb16  r8, r8
    smlad   r3, r5, r9, r3
    sxtb16  r9, r9
    smlad   r0, r5, r8, r0
    smlad   r2, r5, r9, r2
.endm

/* The stack frame, after what KEEP_SCALE puts there. */
    .equ PATCH, 16
    .equ LAST_OUTPUT, 20            /* the last place that has room for four channels */
    .equ LOOP_ENTRY, 24
    .equ PIXEL, 28
    .equ ARGUMENTS, 32
    .equ FRAME, 36

/* r4 bias, r5 multiplier, r6 shifts from the low byte up, r7 rounding, r8 offset */
.macro CHANNEL signed, value, is_last, doubling:vararg
    lsl     r7, r8, r6
    add     \value, r4, \value, \doubling
    MULTIPLY \signed, \value, r5, r7, r4
  .if !\is_last
    ldrd    r4, r5, [r12, #4]
    add     r12, r12, #8
  .endif
    asrs    \value, \value, r6
  .if !\is_last
    lsrs    r6, r6, #8
  .endif
.endm

.macro SINGLE name, dual, signed, own_scales
    .set IS_FIXED, (1 - \signed) * (1 - \own_scales)
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE ARGUMENTS
    KEEP_SCALE \signed, \own_scales
    ldr     r1, [r0, #FUSED_DEPTH]
    lsrs    r1, r1, #2
    FIND_ENTRY r2, r1, 3, STEP_BYTES, 4f
    str     r2, [sp, #LOOP_ENTRY]
    movs    r1, #0

    /* Each pixel: r0 arguments, r1 its number. */
1:  str     r1, [sp, #PIXEL]
    ldm     r0, {r2-r5}             /* the strides, channels, depth */
    ldr     r11, [r0, #FUSED_PATCHES]
    ldr     lr, [r0, #FUSED_OUTPUT]
    ldr     r12, [r0, #FUSED_WEIGHTS]
    mla     r11, r1, r2, r11
    mla     lr, r1, r3, lr
    sub     r12, r12, #4
    add     r10, r11, r5
    add     r4, r4, lr
    subs    r4, r4, #4
    strd    r11, r4, [sp, #PATCH]

    /* Each four channels. */
2:  movs    r0, #0
    movs    r1, #0
    movs    r2, #0
    movs    r3, #0
    ldr     pc, [sp, #LOOP_ENTRY]
3:
  .rept 8
    LANDING_PAD
    STEP    \dual
  .endr
4:  cmp     r11, r10
    bne     3b
  .if IS_FIXED
    ldr     r4, [r12, #4]
    ldr     r8, [sp, #EVEN_FACTOR_AT]
    ldr     r5, [r12, #8]
    ldr     r9, [sp, #SHIFT_AT]
    ldr     r6, [r12, #12]
    ldr     r7, [r12, #16]!
    subs    r1, r0, r1
    mla     r0, r0, r8, r4
    subs    r3, r2, r3
    smlawb  r1, r1, r9, r5
    mla     r2, r2, r8, r6
    smlawb  r3, r3, r9, r7
    ldr     r4, [sp, #MULTIPLIER_AT]
    ldr     r5, [sp, #ROUNDING_AT]
    ldr     r11, [sp, #PATCH]
    ldr     r9, [sp, #LAST_OUTPUT]
    .irp value, r0, r1, r2, r3
    smmla   \value, \value, r4, r5
    .endr
  .elseif \own_scales
    subs    r1, r1, r0
    subs    r3, r3, r2
    ldr     r8, [sp, #MULTIPLIER_AT]
    ldr     r11, [sp, #PATCH]
    ldr     r9, [sp, #LAST_OUTPUT]
    ldr     r4, [r12, #4]
    ldr     r5, [r12, #8]
    ldr     r6, [r12, #12]!
    CHANNEL \signed, r0, 0, lsl #1
    CHANNEL \signed, r1, 0, asr #7
    CHANNEL \signed, r2, 0, lsl #1
    CHANNEL \signed, r3, 1, asr #7
  .else
    subs    r1, r1, r0
    subs    r3, r3, r2
    ldr     r4, [r12, #4]
    ldr     r5, [r12, #8]
    ldr     r6, [r12, #12]
    ldr     r7, [r12, #16]!
    add     r0, r4, r0, lsl #1
    add     r1, r5, r1, asr #7
    add     r2, r6, r2, lsl #1
    add     r3, r7, r3, asr #7
    ldr     r4, [sp, #MULTIPLIER_AT]
    ldr     r5, [sp, #ROUNDING_AT]
    ldr     r6, [sp, #SHIFT_AT]
    ldr     r11, [sp, #PATCH]
    ldr     r9, [sp, #LAST_OUTPUT]
    .irp value, r0, r1, r2, r3
    MULTIPLY \signed, \value, r4, r5, r7
    .endr
    .irp value, r0, r1, r2, r3
    asrs    \value, \value, r6
    .endr
  .endif
    SATURATE_EITHER IS_FIXED, r0
    subs    r9, r9, lr
    SATURATE_EITHER IS_FIXED, r1
    strb    r0, [lr], #4
    SATURATE_EITHER IS_FIXED, r2
    blt     5f
    SATURATE_EITHER IS_FIXED, r3
    strb    r1, [lr, #-3]
    strb    r2, [lr, #-2]
    strb    r3, [lr, #-1]
    bne     2b
6:  ldrd    r1, r0, [sp, #PIXEL]
    ldr     r2, [r0, #FUSED_PIXELS]
    adds    r1, r1, #1
    cmp     r1, r2
    blt     1b
    RELEASE FRAME
    RESTORE r4-r11, pc

    /* The last block has 4 + r9 channels. */
5:  adds    r9, r9, #2
    blt     6b
    strb    r1, [lr, #-3]
    beq     6b
    strb    r2, [lr, #-2]
    b       6b
END_FUNCTION \name
.endm

SINGLE cm_fused_single, 0, 0, 0
SINGLE cm_fused_single_signed, 0, 1, 0
SINGLE cm_fused_single_scales, 0, 0, 1
SINGLE cm_fused_single_signed_scales, 0, 1, 1
SINGLE cm_fused_single_dual, 1, 0, 0
SINGLE cm_fused_single_dual_signed, 1, 1, 0
SINGLE cm_fused_single_dual_scales, 1, 0, 1
SINGLE cm_fused_single_dual_signed_scales, 1, 1, 1

#endif
