/* Convolution by windows three wide at stride 1: four pixels by two channels.
 *
 * Neighbouring windows share their columns, so twelve loads feed 24 products where a matrix
 * product needs twenty. The eight sums take every even register, LR included.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 r2, r4 r6, r8 r10, r12 lr sums of each pixel; r1 staged, r3 its pitch, r5 end of the weights,
 * r7 weights, r9 next sums, r11 bytes of a row of sums;
 * q0 q1 inputs, q2 q3, q4 q5, q6 q7 weights of the left, middle and right taps */

.macro COLUMN vector, column, half
    vldrh.16    \vector, [r1, #32 * \column + 16 * \half]
.endm

.macro PAIR even, odd, input, even_weights, odd_weights
    vmladava.s16 \even, \input, \even_weights
    vmladava.s16 \odd, \input, \odd_weights
.endm

/* The first pixel meets each tap first, and so loads its weights. */
.macro LOADING_PAIR input, even_weights, odd_weights
    vldrb.s16   \even_weights, [r7], #8
    vmladava.s16 r0, \input, \even_weights
    vldrb.s16   \odd_weights, [r7], #8
    vmladava.s16 r2, \input, \odd_weights
.endm

/* Eight of a plane's input channels, with its first column in q0. No two loads are adjacent. */
.macro HALF_PLANE half
    LOADING_PAIR q0, q2, q3
    COLUMN  q1, 1, \half
    PAIR    r4, r6, q1, q2, q3
    LOADING_PAIR q1, q4, q5
    COLUMN  q0, 2, \half
    PAIR    r8, r10, q0, q2, q3
    PAIR    r4, r6, q0, q4, q5
    LOADING_PAIR q0, q6, q7
    COLUMN  q1, 3, \half
    PAIR    r12, lr, q1, q2, q3
    PAIR    r8, r10, q1, q4, q5
    PAIR    r4, r6, q1, q6, q7
    COLUMN  q0, 4, \half
    PAIR    r12, lr, q0, q4, q5
    COLUMN  q1, 5, \half
    PAIR    r8, r10, q0, q6, q7
  .if \half == 0
    COLUMN  q0, 0, 1
  .else
    add     r1, r1, r3
  .endif
    PAIR    r12, lr, q1, q6, q7
.endm

/* The stack frame, which starts with the eight zeros that clear the sums. */
    .equ STAGED, 32
    .equ LAST_SUMS, 36
    .equ PAIR_BYTES, 40
    .equ SKIPPED_BYTES, 44
    .equ PIXEL, 48
    .equ ARGUMENTS, 52

FUNCTION cm_helium_sliding_x16w8
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    SAVE    r0
    RESERVE ARGUMENTS
    vmov.i32    q0, #0
    vstrw.32    q0, [sp]
    movs    r1, #0
    vstrw.32    q0, [sp, #16]

    /* Each four pixels: r0 arguments, r1 pixel. */
1:  str     r1, [sp, #PIXEL]
    ldm     r0, {r2-r10}            /* cm_sliding */
    lsl     r11, r8, #2
    mla     r9, r1, r11, r7
    add     r1, r2, r1, lsl #5
    add     r2, r9, r10, lsl #2
    strd    r1, r2, [sp, #STAGED]
    mov     r7, r4
    subs    r4, r6, r5
    lsls    r6, r6, #1
    lsls    r4, r4, #1
    strd    r6, r4, [sp, #PAIR_BYTES]
    add     r5, r7, r5, lsl #1

2:  ldm     sp, {r0, r2, r4, r6, r8, r10, r12, lr}
3:  COLUMN  q0, 0, 0
    HALF_PLANE 0
    HALF_PLANE 1
    cmp     r7, r5
    bne     3b
    add     r1, r9, r11
    strd    r0, r2, [r9], #8
    strd    r4, r6, [r1]
    add     r1, r1, r11
    strd    r8, r10, [r1]
    add     r0, r1, r11
    ldrd    r4, r6, [sp, #PAIR_BYTES]
    ldrd    r1, r2, [sp, #STAGED]
    strd    r12, lr, [r0]
    add     r5, r5, r4
    add     r7, r7, r6
    cmp     r9, r2
    blo     2b

    ldrd    r1, r0, [sp, #PIXEL]
    ldr     r2, [r0, #SLIDING_PIXELS]
    adds    r1, r1, #4
    cmp     r1, r2
    blt     1b
    RELEASE (ARGUMENTS + 4)
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION cm_helium_sliding_x16w8

#endif
