/* Depthwise filters that rescale their own sums: up to six neighbouring outputs of one channel.
 *
 * A staged word holds two neighbouring inputs, and the next two are 16 bytes on. A row of taps k
 * comes as the words a = (k0, k1), b = (k1, k2), then (k2, k3), (k3, k4) and so on. Even outputs
 * take the a's and odd ones the b's, so each SMLAD finds its two inputs in one word.
 */
#include "../include/cm_asm.inc"

#if CM_DSP
#include "cm_fused.inc"

/* r0-r5 sums, r6-r9 inputs, r10 a, r11 b, r12 staged inputs, lr the channel's record */

/* A record. */
    .equ MULTIPLIER, 0
    .equ ROUNDING, 4
    .equ SHIFT, 8
    .equ BIAS, 12
    .equ WEIGHTS, 16

/* The stack frame. */
    .equ OUTPUT, 0
    .equ OUTPUT_STEP, 4
    .equ OUTPUT_ADVANCE, 8
    .equ STAGED_END, 12
    .equ SEGMENT_ADVANCE, 16
    .equ LAST_SEGMENT, 20
    .equ RECORD, 24
    .equ BLOCK, 28
    .equ ADVANCE, 32
    .equ CHANNEL, 36
    .equ ARGUMENTS, 40
    .equ FRAME, 44

/* Adds to sum number `lane`, if that is one of the `n`. A sum's first product adds to `seed`. */
.macro TAP n, lane, operation, input, weight, seed
  .if \lane < \n
    .ifb \seed
    \operation r\lane, \input, \weight, r\lane
    .else
    \operation r\lane, \input, \weight, \seed
    .endif
  .endif
.endm

.macro A_TAPS n, is_first, p0, p1, p2, seed
    TAP     \n, 0, smlad, \p0, r10, \seed
  .if \is_first
    TAP     \n, 1, smlatb, \p0, r10, \seed
  .endif
    TAP     \n, 2, smlad, \p1, r10, \seed
  .if \is_first
    TAP     \n, 3, smlatb, \p1, r10, \seed
  .endif
    TAP     \n, 4, smlad, \p2, r10, \seed
  .if \is_first
    TAP     \n, 5, smlatb, \p2, r10, \seed
  .endif
.endm

.macro B_TAPS n, is_last, even, odd, input
    TAP     \n, \odd, smlad, \input, r11
  .if \is_last
    TAP     \n, \even, smlabt, \input, r11
  .endif
.endm

/* Step `t` of a row at a stride of 1: an a and a b, on the inputs from word t on. */
.macro STEP n, taps, t, at, weights, p0, p1, p2, p3, seed
  .if 2 * \t + 1 < \taps
    .if \t == 0
    ldr     \p0, [r12, #\at]
    .endif
    ldr     r10, [lr, #\weights + 8 * \t]
    .if \t == 0
    ldr     \p1, [r12, #\at + 16]
    .endif
    ldr     r11, [lr, #\weights + 8 * \t + 4]
    .if \t == 0 || \n <= 4
    ldr     \p2, [r12, #\at + 16 * \t + 32]
    .endif
    .if \n > 4
    ldr     \p3, [r12, #\at + 16 * \t + 48]
    .endif
    A_TAPS  \n, (\t==0), \p0, \p1, \p2, \seed
    B_TAPS  \n, (2*\t+3==\taps), 0, 1, \p1
    B_TAPS  \n, (2*\t+3==\taps), 2, 3, \p2
    B_TAPS  \n, (2*\t+3==\taps), 4, 5, \p3
  .endif
.endm

/* Each kind of row takes its inputs from `at` and its taps from `weights`. */
.macro ROW n, taps, at, weights, next, seed
    STEP    \n, \taps, 0, \at, \weights, r6, r7, r8, r9, \seed
    STEP    \n, \taps, 1, \at, \weights, r7, r8, r9, r6
    STEP    \n, \taps, 2, \at, \weights, r8, r9, r6, r7
    STEP    \n, \taps, 3, \at, \weights, r9, r6, r7, r8
.endm

/* Three taps, for dual issue: a register is loaded for the row at `next` as soon as it is free. */
.macro DUAL_ROW n, taps, at, weights, next, seed
  .ifnb \seed
    ldr     r6, [r12, #\at]
    ldr     r10, [lr, #\weights]
    ldr     r7, [r12, #\at + 16]
  .endif
    TAP     \n, 0, smlad, r6, r10, \seed
    ldr     r8, [r12, #\at + 32]
    TAP     \n, 1, smlatb, r6, r10, \seed
    ldr     r11, [lr, #\weights + 4]
    TAP     \n, 2, smlad, r7, r10, \seed
  .if \n > 4
    ldr     r9, [r12, #\at + 48]
  .endif
    TAP     \n, 3, smlatb, r7, r10, \seed
  .if \next
    ldr     r6, [r12, #\next]
  .endif
    TAP     \n, 4, smlad, r8, r10, \seed
    TAP     \n, 5, smlatb, r8, r10, \seed
    TAP     \n, 1, smlad, r7, r11
  .if \next
    ldr     r10, [lr, #\weights + 8]
  .endif
    TAP     \n, 0, smlabt, r7, r11
  .if \next
    ldr     r7, [r12, #\next + 16]
  .endif
    B_TAPS  \n, 1, 2, 3, r8
    B_TAPS  \n, 1, 4, 5, r9
.endm

/* At a stride of 2 every output takes the a's, and the last tap from the last b. */
.macro STRIDED_ROW_3 n, taps, at, weights, next, seed
    ldr     r6, [r12, #\at]
    ldr     r10, [lr, #\weights]
    ldr     r7, [r12, #\at + 16]
    ldr     r11, [lr, #\weights + 4]
    ldr     r8, [r12, #\at + 32]
    ldr     r9, [r12, #\at + 48]
    TAP     \n, 0, smlad, r6, r10, \seed
    TAP     \n, 1, smlad, r7, r10, \seed
    TAP     \n, 2, smlad, r8, r10, \seed
    TAP     \n, 0, smlabt, r7, r11
    TAP     \n, 1, smlabt, r8, r11
    TAP     \n, 2, smlabt, r9, r11
  .if \n > 3
    ldr     r6, [r12, #\at + 64]
    ldr     r7, [r12, #\at + 80]
    ldr     r8, [r12, #\at + 96]
    TAP     \n, 3, smlad, r9, r10, \seed
    TAP     \n, 4, smlad, r6, r10, \seed
    TAP     \n, 5, smlad, r7, r10, \seed
    TAP     \n, 3, smlabt, r6, r11
    TAP     \n, 4, smlabt, r7, r11
    TAP     \n, 5, smlabt, r8, r11
  .endif
.endm

/* For four outputs. */
.macro STRIDED_ROW_5 n, taps, at, weights, next, seed
    ldr     r4, [r12, #\at]
    ldr     r10, [lr, #\weights]
    ldr     r6, [r12, #\at + 16]
    ldr     r11, [lr, #\weights + 8]
    ldr     r7, [r12, #\at + 32]
    ldr     r8, [r12, #\at + 48]
    ldr     r9, [r12, #\at + 64]
    TAP     \n, 0, smlad, r4, r10, \seed
    TAP     \n, 1, smlad, r6, r10, \seed
    TAP     \n, 2, smlad, r7, r10, \seed
    TAP     \n, 3, smlad, r8, r10, \seed
    ldr     r10, [lr, #\weights + 12]
    ldr     r4, [r12, #\at + 80]
    TAP     \n, 0, smlad, r6, r11
    TAP     \n, 1, smlad, r7, r11
    TAP     \n, 2, smlad, r8, r11
    TAP     \n, 3, smlad, r9, r11
    TAP     \n, 0, smlabt, r7, r10
    TAP     \n, 1, smlabt, r8, r10
    TAP     \n, 2, smlabt, r9, r10
    TAP     \n, 3, smlabt, r4, r10
.endm

.macro IF_LANE n, lane, instruction:vararg
  .if \lane < \n
    \instruction
  .endif
.endm

/* Rescales and stores the sums, and compares r12 with the end of the staged inputs. */
.macro FINISH n, signed
    ldr     r6, [lr, #MULTIPLIER]
    ldr     r7, [lr, #ROUNDING]
    ldr     r9, [sp, #OUTPUT]
    ldr     r10, [sp, #OUTPUT_STEP]
  .if \signed
    ldr     r8, [lr, #SHIFT]
    MULTIPLY 1, r0, r6, r7, r11
    MULTIPLY 1, r1, r6, r7, r11
    MULTIPLY 1, r2, r6, r7, r11
    asr     r0, r0, r8
    IF_LANE \n, 3, MULTIPLY 1, r3, r6, r7, r11
    asr     r1, r1, r8
    IF_LANE \n, 4, MULTIPLY 1, r4, r6, r7, r11
    asr     r2, r2, r8
    IF_LANE \n, 5, MULTIPLY 1, r5, r6, r7, r11
    ldr     r11, [sp, #OUTPUT_ADVANCE]
    ldr     r7, [sp, #STAGED_END]
    .irp lane, 3, 4, 5
    IF_LANE \n, \lane, asr r\lane, r\lane, r8
    .endr
  .else
    ldr     r11, [sp, #OUTPUT_ADVANCE]
    ldr     r8, [sp, #STAGED_END]
    .irp lane, 0, 1, 2, 3, 4, 5
    IF_LANE \n, \lane, smmla r\lane, r\lane, r6, r7
    .endr
  .endif
    .set IS_FIXED, 1 - \signed
    add     r6, r9, r10, lsl #1
    add     r11, r11, r9
    SATURATE_EITHER IS_FIXED, r0
  .if \signed
    cmp     r12, r7
  .else
    cmp     r12, r8
  .endif
    SATURATE_EITHER IS_FIXED, r1
    strb    r0, [r9]
    IF_LANE \n, 4, add r8, r9, r10, lsl #2
    SATURATE_EITHER IS_FIXED, r2
    strb    r1, [r9, r10]
    IF_LANE \n, 3, SATURATE_EITHER IS_FIXED, r3
    strb    r2, [r6]
    IF_LANE \n, 4, SATURATE_EITHER IS_FIXED, r4
    IF_LANE \n, 3, strb r3, [r6, r10]
    IF_LANE \n, 5, SATURATE_EITHER IS_FIXED, r5
    str     r11, [sp, #OUTPUT]
    IF_LANE \n, 4, strb r4, [r8]
    IF_LANE \n, 5, strb r5, [r8, r10]
.endm

/* A square window, whose staged rows have `pairs` words of each channel. */
.macro SQUARE n, taps, stride, pairs, row
    ldr     r5, [lr, #BIAS]
    \row    \n, \taps, 0, WEIGHTS, (16*\pairs), r5
  .irp y, 1, 2, 3, 4
    .if \y + 1 < \taps
    \row    \n, \taps, (16*\pairs*\y), (WEIGHTS+4*(\taps-1)*\y), (16*\pairs*(\y+1))
    .elseif \y < \taps
    \row    \n, \taps, (16*\pairs*\y), (WEIGHTS+4*(\taps-1)*\y), 0
    .endif
  .endr
    add     r12, r12, #16 * \pairs * \stride
.endm

/* Any number of segments, each a row of taps. */
.macro SEGMENTS n, taps, stride, pairs, row
    str     r12, [sp, #BLOCK]
    ldr     r0, [lr, #BIAS]
  .irp lane, 1, 2, 3, 4, 5
    IF_LANE \n, \lane, mov r\lane, r0
  .endr
3:  \row    \n, \taps, 0, WEIGHTS, 0
    ldrd    r6, r7, [sp, #SEGMENT_ADVANCE]
    cmp     lr, r7
    add     lr, lr, #4 * (\taps - 1)
    add     r12, r12, r6
    bne     3b
    ldr     lr, [sp, #RECORD]
    ldr     r12, [sp, #BLOCK]
    ldr     r6, [sp, #ADVANCE]
    add     r12, r12, r6
.endm

.macro VARIANT name, signed, window, n, taps, stride, pairs, row
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE ARGUMENTS
    ldr     lr, [r0, #STRIP_RECORDS]
    ldr     r1, [r0, #STRIP_OUTPUT_STEP]
    ldr     r2, [r0, #STRIP_OUTPUT_ADVANCE]
    strd    r1, r2, [sp, #OUTPUT_STEP]
  .ifc \window, SEGMENTS
    ldrd    r1, r2, [r0, #STRIP_ADVANCE]
    str     r1, [sp, #ADVANCE]
    str     r2, [sp, #SEGMENT_ADVANCE]
  .endif
    movs    r1, #0

    /* Each channel: r0 arguments, r1 its number. */
1:  ldm     r0, {r2-r4}             /* staged, its bytes, output */
    str     r1, [sp, #CHANNEL]
    add     r12, r2, r1, lsl #2
    add     r4, r4, r1
    add     r3, r3, r12
    str     r4, [sp, #OUTPUT]
    str     r3, [sp, #STAGED_END]
  .ifc \window, SEGMENTS
    ldr     r2, [r0, #STRIP_RECORD_BYTES]
    add     r2, r2, lr
    subs    r2, r2, #WEIGHTS + 4 * (\taps - 1)
    strd    r2, lr, [sp, #LAST_SEGMENT]
  .endif
2:  \window \n, \taps, \stride, \pairs, \row
    FINISH  \n, \signed
    bne     2b
    ldr     r0, [sp, #ARGUMENTS]
    ldr     r1, [sp, #CHANNEL]
    ldr     r2, [r0, #STRIP_CHANNELS]
    ldr     r3, [r0, #STRIP_RECORD_BYTES]
    adds    r1, r1, #1
    add     lr, lr, r3
    cmp     r1, r2
    blt     1b
    RELEASE FRAME
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

.macro STRIP name, shape:vararg
VARIANT \name, 0, \shape
VARIANT \name\()_signed, 1, \shape
.endm

STRIP cm_strip_3x3_by6, SQUARE, 6, 3, 1, 4, ROW
STRIP cm_strip_3x3_by5, SQUARE, 5, 3, 1, 4, ROW
STRIP cm_strip_3x3_by4, SQUARE, 4, 3, 1, 3, ROW
STRIP cm_strip_3x3_by3, SQUARE, 3, 3, 1, 3, ROW
STRIP cm_strip_3x3_by6_dual, SQUARE, 6, 3, 1, 4, DUAL_ROW
STRIP cm_strip_3x3_by5_dual, SQUARE, 5, 3, 1, 4, DUAL_ROW
STRIP cm_strip_3x3_s2_by6, SQUARE, 6, 3, 2, 7, STRIDED_ROW_3
STRIP cm_strip_3x3_s2_by3, SQUARE, 3, 3, 2, 4, STRIDED_ROW_3
STRIP cm_strip_5x5_by4, SQUARE, 4, 5, 1, 4, ROW
STRIP cm_strip_5x5_by5, SQUARE, 5, 5, 1, 5, ROW
STRIP cm_strip_5x5_s2_by4, SQUARE, 4, 5, 2, 6, STRIDED_ROW_5
STRIP cm_strip_3_by6, SEGMENTS, 6, 3, 1, 4, ROW
STRIP cm_strip_5_by6, SEGMENTS, 6, 5, 1, 5, ROW
STRIP cm_strip_9_by6, SEGMENTS, 6, 9, 1, 7, ROW

#endif
