/* An int8 matrix times an int16 vector, four rows at a time.
 *
 * As in gemm_dsp.S, a weight halfword is 256 * odd row + even row. Here the sum of those has 64
 * bits, so the odd row's follows from it whatever the vector holds.
 */
#include "../include/cm_asm.inc"

#if CM_DSP
#include "cm_fused.inc"

/* r0 r2 the even rows' sums, r4:r1 and r5:r3 the halfwords', r6 r7 inputs, r8-r11 weights,
 * r12 vector, lr a word before the weights */

/* Four deep. Every instruction is 32 bits wide. */
    .equ STEP_BYTES, 72 + LANDING_PAD_BYTES
.macro STEP
    ldr     r6, [r12], #8
    ldr     r8, [lr, #4]
    ldr     r9, [lr, #8]
    ldr     r7, [r12, #-4]
    ldr     r10, [lr, #12]
    ldr     r11, [lr, #16]!
    smlald  r1, r4, r6, r8
    sxtb16  r8, r8
    smlald  r3, r5, r6, r9
    sxtb16  r9, r9
    smlald  r1, r4, r7, r10
    sxtb16  r10, r10
    smlald  r3, r5, r7, r11
    sxtb16  r11, r11
    smlad   r0, r6, r8, r0
    smlad   r2, r6, r9, r2
    smlad   r0, r7, r10, r0
    smlad   r2, r7, r11, r2
.endm

/* The two sums have the same low byte, so each may lose it first. */
.macro ODD_ROW even, low, high
    lsrs    \low, \low, #8
    orr     \low, \low, \high, lsl #24
    sub     \low, \low, \even, asr #8
.endm

/* The stack frame. */
    .equ VECTOR_END, 0
    .equ SUMS_END, 4
    .equ LOOP_ENTRY, 8
    .equ VECTOR, 12
    .equ SUMS, 16
    .equ FRAME, 20

/* r0 matrix, r1 vector, r2 sums, r3 rows, [sp] depth */
FUNCTION cm_matvec_paired
    SAVE    r1, r2, r4-r11, lr
    ldr     r4, [sp, #44]
    sub     lr, r0, #4
    mov     r12, r1
    add     r1, r1, r4, lsl #1
    add     r2, r2, r3, lsl #2
    lsrs    r4, r4, #2
    FIND_ENTRY r3, r4, 4, STEP_BYTES, 3f
    SAVE    r1-r3
1:  movs    r0, #0
    movs    r1, #0
    movs    r2, #0
    movs    r3, #0
    movs    r4, #0
    movs    r5, #0
    ldr     pc, [sp, #LOOP_ENTRY]
2:
  .rept 16
    LANDING_PAD
    STEP
  .endr
3:  ldr     r6, [sp, #VECTOR_END]
    cmp     r12, r6
    bne     2b
    ldr     r6, [sp, #SUMS]
    ldr     r7, [sp, #SUMS_END]
    ldr     r12, [sp, #VECTOR]
    ODD_ROW r0, r1, r4
    ODD_ROW r2, r3, r5
    stm     r6!, {r0-r3}
    str     r6, [sp, #SUMS]
    cmp     r6, r7
    bne     1b
    RELEASE FRAME
    RESTORE r4-r11, pc
END_FUNCTION cm_matvec_paired

#endif
