/* The rescaling that the fused micro-kernels end with. families/fused.py explains its constants. */

/* Rounds the doubled sum's product once, and adds the half and the zero point for the second time.
 * A tie of that rounds away from zero, which matters only if a result below zero can be stored. */
.macro MULTIPLY signed, value, multiplier, rounding, spare
  .if \signed
    add     \spare, \rounding, \value, asr #31
    smmlar  \value, \value, \multiplier, \spare
  .else
    smmlar  \value, \value, \multiplier, \rounding
  .endif
.endm

/* After an ASR by the stored shift, which is one short. */
.macro SATURATE value
    ssat    \value, #8, \value, asr #1
.endm

/* Sums that were shifted up beforehand need no ASR: they all end FIXED_SHIFT bits up. */
    .equ FIXED_SHIFT, 11

.macro SATURATE_EITHER is_fixed, value
  .if \is_fixed
    ssat    \value, #8, \value, asr #FIXED_SHIFT
  .else
    SATURATE \value
  .endif
.endm

/* Starts the frame of a matrix product, whose arguments are at r0. It spoils r1-r4.
 *
 * For a fixed shift, an even sum is multiplied by 2^lead. An odd one comes 2^8 times too large and
 * negated, so SMLAWB takes it by -2^(lead + 8). */
    .equ MULTIPLIER_AT, 0           /* or the offset, if each channel has its own scale */
    .equ ROUNDING_AT, 4
    .equ SHIFT_AT, 8                /* or the odd sums' factor */
    .equ EVEN_FACTOR_AT, 12
.macro KEEP_SCALE signed, own_scales
    ldrd    r1, r3, [r0, #FUSED_MULTIPLIER]
    ldr     r2, [r0, #FUSED_OFFSET]
  .if \own_scales
    str     r2, [sp, #MULTIPLIER_AT]
  .elseif \signed
    lsls    r2, r2, r3
    stm     sp, {r1-r3}
  .else
    mov     r4, #1 << FIXED_SHIFT
    lsrs    r4, r4, r3
    lsls    r2, r2, #FIXED_SHIFT - 1
    add     r2, r2, r4, lsr #2
    lsls    r3, r4, #8
    negs    r3, r3
    stm     sp, {r1-r4}
  .endif
.endm

/* Where to enter a loop of 2^bits equal steps that ends at `end`, so that it ends after `steps`. */
.macro FIND_ENTRY entry, steps, bits, step_bytes, end
    sub     \steps, \steps, #1
    and     \steps, \steps, #(1 << \bits) - 1
    mov     \entry, #\step_bytes
    mla     \steps, \steps, \entry, \entry
    adr.w   \entry, \end
    sub     \entry, \entry, \steps
    orr     \entry, \entry, #1
.endm
