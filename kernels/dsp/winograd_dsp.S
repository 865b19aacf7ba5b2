/* The products of Winograd's F(2x2, 3x3), for four tiles by two channels, and the way back from
 * them to rescaled outputs. common/conv2d_winograd.c explains. */
#include "../include/cm_asm.inc"

#if CM_DSP
#include "cm_fused.inc"

/* r0-r7 sums (two channels of each tile), r8 r9 inputs, r10 r11 weights, r12 transformed inputs,
 * lr transformed weights */

.macro PRODUCT first, sum, input, weight
  .if \first
    smuad   \sum, \input, \weight
  .else
    smlad   \sum, \input, \weight, \sum
  .endif
.endm

/* Two deep. Every instruction is 32 bits wide. For dual issue, r8 and r10 are loaded a step ahead,
 * and the order leaves r9 and r11 free between steps. */
    .equ STEP_BYTES, 56 + LANDING_PAD_BYTES
.macro STEP dual, first
  .if \dual
    ldr     r11, [lr, #-4]
    ldr     r9, [r12, #-12]
    PRODUCT \first, r0, r8, r10
    PRODUCT \first, r1, r8, r11
    ldr     r8, [r12, #-8]
    PRODUCT \first, r2, r9, r10
    PRODUCT \first, r3, r9, r11
    ldr     r9, [r12, #-4]
    PRODUCT \first, r4, r8, r10
    PRODUCT \first, r5, r8, r11
    ldr     r8, [r12], #16
    PRODUCT \first, r6, r9, r10
    ldr     r10, [lr], #8
    PRODUCT \first, r7, r9, r11
  .else
    ldr     r10, [lr], #8
    ldr     r8, [r12], #16
    ldr     r11, [lr, #-4]
    ldr     r9, [r12, #-12]
    PRODUCT \first, r0, r8, r10
    PRODUCT \first, r1, r8, r11
    PRODUCT \first, r2, r9, r10
    PRODUCT \first, r3, r9, r11
    ldr     r8, [r12, #-8]
    ldr     r9, [r12, #-4]
    PRODUCT \first, r4, r8, r10
    PRODUCT \first, r5, r8, r11
    PRODUCT \first, r6, r9, r10
    PRODUCT \first, r7, r9, r11
  .endif
.endm

/* The stack frame. */
    .equ NEXT_SUMS, 0
    .equ SUMS_END, 4
    .equ POSITION_BYTES, 8
    .equ POSITION_END, 12
    .equ LOOP_ENTRY, 16
    .equ PIXEL_STRIDE, 20
    .equ ROW_STRIDE, 24
    .equ TILES_END, 28
    .equ CHANNEL, 32
    .equ NEXT_WEIGHTS, 36
    .equ ARGUMENTS, 40
    .equ FRAME, 44

/* The four sums of one column of a tile, as the two of its outputs' rows. r12 is its first sum. */
.macro COLUMN x, upper, lower
    ldr     r4, [r12, #32 * (4 + \x)]
    ldr     r5, [r12, #32 * (8 + \x)]
    ldr     \upper, [r12, #32 * \x]
    ldr     \lower, [r12, #32 * (12 + \x)]
    add     \upper, \upper, r4
    subs    \lower, r4, \lower
    add     \upper, \upper, r5
    subs    \lower, \lower, r5
.endm

/* One channel of one tile: r0 r1 its upper outputs, r2 r3 its lower ones, r8-r11 the constants,
 * lr output. */
.macro TILE signed
    COLUMN  1, r0, r2
    COLUMN  2, r6, r7
    subs    r1, r0, r6
    add     r0, r0, r6
    subs    r3, r2, r7
    add     r2, r2, r7
    COLUMN  0, r6, r7
    add     r0, r0, r6
    add     r2, r2, r7
    COLUMN  3, r6, r7
    subs    r1, r1, r6
    add     r0, r11, r0, asr #1
    subs    r3, r3, r7
    add     r2, r11, r2, asr #1
    ldr     r5, [sp, #PIXEL_STRIDE]
    ldr     r6, [sp, #ROW_STRIDE]
    ldr     r7, [sp, #TILES_END]
    add     r1, r11, r1, asr #1
    MULTIPLY \signed, r0, r8, r9, r4
    add     r3, r11, r3, asr #1
    MULTIPLY \signed, r2, r8, r9, r4
    asr     r0, r0, r10
    MULTIPLY \signed, r1, r8, r9, r4
    asr     r2, r2, r10
    MULTIPLY \signed, r3, r8, r9, r4
    add     r6, r6, lr
    SATURATE r0
    asr     r1, r1, r10
    SATURATE r2
    asr     r3, r3, r10
    SATURATE r1
    strb    r0, [lr]
    SATURATE r3
    strb    r2, [r6]
    add     r12, r12, #8
    strb    r1, [lr, r5]
    add     lr, lr, r5, lsl #1
    strb    r3, [r6, r5]
    cmp     r12, r7
.endm

.macro VARIANT name, signed, dual, only_16
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE ARGUMENTS
    ldrd    r1, r2, [r0, #WINOGRAD_PIXEL_STRIDE]
    strd    r1, r2, [sp, #PIXEL_STRIDE]
    ldr     r1, [r0, #WINOGRAD_SUMS]
    add     r1, r1, #512
    str     r1, [sp, #SUMS_END]
  .if !\only_16
    ldr     r1, [r0, #WINOGRAD_INPUTS]
    lsls    r2, r1, #3
    str     r2, [sp, #POSITION_BYTES]
    lsrs    r1, r1, #1
    subs    r1, r1, #1
    FIND_ENTRY r2, r1, 4, STEP_BYTES, 4f
    str     r2, [sp, #LOOP_ENTRY]
  .endif
    ldr     lr, [r0, #WINOGRAD_WEIGHTS]
    movs    r1, #0

    /* Each two channels: r0 arguments, r1 the first one's number. */
1:  str     r1, [sp, #CHANNEL]
    ldr     r12, [r0, #WINOGRAD_TRANSFORMED]
    ldr     r9, [r0, #WINOGRAD_SUMS]
  .if \dual
    ldr     r10, [lr], #8
    ldr     r8, [r12], #16
  .endif

    /* Each of the 16 positions: r9 its sums. */
2:  str     r9, [sp, #NEXT_SUMS]
  .if \only_16
    STEP    \dual, 1
    .rept 7
    STEP    \dual, 0
    .endr
  .else
    ldr     r11, [sp, #POSITION_BYTES]
    add     r11, r11, r12
    str     r11, [sp, #POSITION_END]
    STEP    \dual, 1
    ldr     pc, [sp, #LOOP_ENTRY]
3:
    .rept 16
    LANDING_PAD
    STEP    \dual, 0
    .endr
4:  ldr     r11, [sp, #POSITION_END]
    cmp     r12, r11
    bne     3b
  .endif
    ldr     r9, [sp, #NEXT_SUMS]
    ldr     r11, [sp, #SUMS_END]
    stm     r9!, {r0-r7}
    cmp     r9, r11
    bne     2b
  .if \dual
    sub     lr, lr, #8
  .endif

    /* Each of the two: r0 arguments, r1 its number, r12 its first sum, lr its constants. */
    sub     r12, r9, #512
    ldr     r0, [sp, #ARGUMENTS]
    ldr     r1, [sp, #CHANNEL]
5:  ldm     lr!, {r8-r11}
    ldr     r2, [r0, #WINOGRAD_OUTPUT]
    add     r3, r12, #32
    str     r3, [sp, #TILES_END]
    strd    r1, lr, [sp, #CHANNEL]
    add     lr, r2, r1
6:  TILE    \signed
    bne     6b
    ldr     r0, [sp, #ARGUMENTS]
    ldr     r1, [sp, #CHANNEL]
    ldr     lr, [sp, #NEXT_WEIGHTS]
    ldr     r2, [r0, #WINOGRAD_CHANNELS]
    sub     r12, r12, #28
    adds    r1, r1, #1
    cmp     r1, r2
    bge     7f
    lsls    r2, r1, #31
    bne     5b
    b       1b
7:  RELEASE FRAME
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

.macro WINOGRAD name, dual, only_16
VARIANT \name, 0, \dual, \only_16
VARIANT \name\()_signed, 1, \dual, \only_16
.endm

WINOGRAD cm_winograd_any, 0, 0
WINOGRAD cm_winograd_16, 0, 1
WINOGRAD cm_winograd_any_dual, 1, 0
WINOGRAD cm_winograd_16_dual, 1, 1

#endif
