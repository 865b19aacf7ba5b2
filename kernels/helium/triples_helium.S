/* Matrix products that never leave the multiplier idle: three pixels by two channels on VMLADAVA.
 *
 * Each product holds the multiplier for two cycles, so exactly one other instruction follows it.
 * Those gaps take the loads, the stores of one pair's sums, and the next pair's biases. To make
 * room for the last two, five of the first and last steps' inputs stay in registers.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 r2, r4 r6, r8 r10 sums of each pixel; r1 r3 r5 patches; r7 weights; r9 r11 r12 sums' rows;
 * q2 q1 weights, q0 input; q3 q4 inputs of the first step; q5-q7 inputs of the last */

/* Unrolled, a patch's pointer stays at its step CENTRE, so that offsets reach fifteen steps. */
    .equ CENTRE, 7
    .equ MOVING, -1

.macro LOAD_INPUT patch, step
  .if \step == MOVING
    vldrb.8     q0, [\patch], #16
  .else
    vldrb.8     q0, [\patch, #16 * (\step - CENTRE)]
  .endif
.endm

.macro LOAD_LAST input, patch, steps
  .if \steps - 1 - CENTRE < 8
    vldrb.8     \input, [\patch, #16 * (\steps - 1 - CENTRE)]
  .else
    add         r0, \patch, #16 * (\steps - 1 - CENTRE)
    vldrb.8     \input, [r0]
  .endif
.endm

/* A step's last two gaps load for the step after it. */
.macro THIRD_PIXEL next_step, is_before_last
    vmladava.s8 r8, q0, q2
  .if \is_before_last
    vmladava.s8 r10, q0, q1
    vldrb.8     q0, [r7], #16
  .else
    vldrb.8     q2, [r7], #16
    vmladava.s8 r10, q0, q1
    LOAD_INPUT r1, \next_step
  .endif
.endm

.macro FIRST_STEP step, next_step, is_before_last
    vmladava.s8 r0, q3, q2
    vldrb.8     q1, [r7], #16
    vmladava.s8 r2, q3, q1
    strd        r8, r10, [r12], #8  /* of the pair before */
    vmladava.s8 r4, q4, q2
    ldrd        r8, r10, [r7, #-40]
    vmladava.s8 r6, q4, q1
    LOAD_INPUT r5, \step
    THIRD_PIXEL \next_step, \is_before_last
.endm

.macro STEP step, next_step, is_before_last
    vmladava.s8 r0, q0, q2
    vldrb.8     q1, [r7], #16
    vmladava.s8 r2, q0, q1
    LOAD_INPUT r3, \step
    vmladava.s8 r4, q0, q2
    vmladava.s8 r6, q0, q1
    LOAD_INPUT r5, \step
    THIRD_PIXEL \next_step, \is_before_last
.endm

/* Its first weights are in q0, which frees q2 for the next pair's. Two moves issue together. */
.macro LAST_STEP
    vmladava.s8 r0, q5, q0
    vldrb.8     q1, [r7], #24
    vmladava.s8 r2, q5, q1
    vldrb.8     q2, [r7], #16
    vmladava.s8 r4, q6, q0
    strd        r0, r2, [r9], #8
    vmladava.s8 r6, q6, q1
    ldrd        r0, r2, [r7, #-24]
    vmladava.s8 r8, q7, q0
    strd        r4, r6, [r11], #8
    vmladava.s8 r10, q7, q1
    mov         r4, r0
    mov         r6, r2
.endm

.macro ONLY_STEP
    vmladava.s8 r0, q5, q2
    vldrb.8     q1, [r7], #24
    vmladava.s8 r2, q5, q1
    strd        r8, r10, [r12], #8  /* of the pair before */
    vmladava.s8 r4, q6, q2
    ldrd        r8, r10, [r7, #-48]
    vmladava.s8 r6, q6, q1
    strd        r0, r2, [r9], #8
    vmladava.s8 r8, q7, q2
    ldrd        r0, r2, [r7, #-8]
    vldrb.8     q2, [r7], #16
    vmladava.s8 r10, q7, q1
    strd        r4, r6, [r11], #8
    mov         r4, r0
    mov         r6, r2
.endm

.macro UNROLLED step, steps
  .if \step < \steps - 1
    STEP    \step, (\step + 1), (\step == \steps - 2)
    UNROLLED (\step + 1), \steps
  .endif
.endm

/* The stack frame. The loop over any depth has more, after the first six words. */
    .equ OFFSETS, 4
    .equ LAST_STEP_AT, 24
    .equ LOOPED_STEPS, 28
    .equ PATCHES, 32                /* three pointers, and the end of the first row of sums */

/* \steps is 0 for any depth from 64 up. */
.macro TRIPLES name, steps
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    ldm     r0, {r0-r3, r6, r7, r12}    /* cm_triples */
  .if \steps == 0
    lsrs    r4, r3, #4
    subs    r4, r4, #3
    subs    r3, r3, #16
    RESERVE 16
    SAVE    r3, r4
  .else
    adds    r0, r0, #16 * CENTRE
  .endif
    add     r8, r2, r1, lsl #2
    mov     r4, r6
    lsls    r6, r6, #2
    lsrs    r4, r4, #1
    adds    r7, r7, #8
    SAVE    r0, r2, r4, r6-r8

    /* Each three pixels: r0 base, r2 offsets, r4 pairs, r6 bytes of a row of sums, r12 sums. */
1:  ldm     r2!, {r1, r3, r5}
    vldrb.8 q2, [r7], #16
    add     r1, r1, r0
    add     r3, r3, r0
    str     r2, [sp, #OFFSETS]
    add     r5, r5, r0
    mov     r9, r12
  .if \steps == 0
    ldr     r0, [sp, #LAST_STEP_AT]
    add     r11, r9, r6
    add     r2, r1, r0
    vldrb.8 q5, [r2]
    add     r2, r3, r0
    vldrb.8 q6, [r2]
    add     r2, r5, r0
    vldrb.8 q7, [r2]
    add     r12, r11, r6
    vldrb.8 q3, [r1], #16
    subs    r12, r12, #8
    vldrb.8 q4, [r3], #16
    add     r0, sp, #PATCHES
    stm     r0, {r1, r3, r5, r11}
  .else
    LOAD_LAST q5, r1, \steps
    add     r11, r9, r6
    LOAD_LAST q6, r3, \steps
    add     r12, r11, r6
    LOAD_LAST q7, r5, \steps
    subs    r12, r12, #8
    .if \steps > 1
    vldrb.8 q3, [r1, #-16 * CENTRE]
    dls     lr, r4
    vldrb.8 q4, [r3, #-16 * CENTRE]
    .else
    dls     lr, r4
    .endif
  .endif
    ldrd    r4, r6, [r7, #-24]
    ldrd    r0, r2, [r7, #-24]

    /* The first pair stores two stale sums, over two of the second pixel's that come later. */
  .if \steps == 0
2:  ldr     lr, [sp, #LOOPED_STEPS]
    FIRST_STEP MOVING, MOVING, 0
    dls     lr, lr
3:  STEP    MOVING, MOVING, 0
    le      lr, 3b
    STEP    MOVING, MOVING, 1
    add     lr, sp, #PATCHES
    LAST_STEP
    ldm     lr, {r1, r3, r5, lr}
    cmp     r9, lr
    bne     2b
  .else
2:
    .if \steps == 1
    ONLY_STEP
    .else
    FIRST_STEP 0, 1, (\steps == 2)
    UNROLLED 1, \steps
    LAST_STEP
    .endif
    le      lr, 2b
  .endif
    ldm     sp, {r0, r2, r4, r6, r7, lr}
    strd    r8, r10, [r12], #8
    cmp     r2, lr
    blo     1b
  .if \steps == 0
    RELEASE 48
  .else
    RELEASE 24
  .endif
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

TRIPLES cm_helium_triples, 0
TRIPLES cm_helium_triples_k16, 1
TRIPLES cm_helium_triples_k32, 2
TRIPLES cm_helium_triples_k48, 3
TRIPLES cm_helium_triples_k64, 4
TRIPLES cm_helium_triples_k80, 5
TRIPLES cm_helium_triples_k96, 6
TRIPLES cm_helium_triples_k128, 8
TRIPLES cm_helium_triples_k144, 9
TRIPLES cm_helium_triples_k256, 16

#endif
