/* A Fourier transform's stage of radix 4, and the split into a real transform's bins.
 * common/fourier.c says what they compute. */
#include "../include/cm_asm.inc"

#if CM_DSP

/* high = (high:low + 2^30) >> 31. The shift leaves bit 30 in the carry. */
.macro ROUND low, high
    lsrs    \low, \low, #31
    adc     \high, \low, \high, lsl #1
.endm

/* (real, r1) = (real, imaginary) * (r8, r9). It spoils r0 and `imaginary`. */
.macro PRODUCT real, imaginary
    smull   r0, r1, \real, r9
    smlal   r0, r1, \imaginary, r8
    ROUND   r0, r1
    negs    \imaginary, \imaginary
    smull   r0, \real, \real, r8
    smlal   r0, \real, \imaginary, r9
    ROUND   r0, \real
.endm

/* (a, b) = (a + b, a - b) */
.macro SUM_AND_GAP a, b
    add     \a, \b
    sub     \b, \a, \b, lsl #1
.endm

/* The stack frame. */
    .equ NEXT_INPUT, 0
    .equ INPUTS_APART, 4
    .equ ROW_END, 8
    .equ ROWS_LEFT, 12
    .equ FRAME, 16

/* Takes the first input in (r0, r1), and r8 past it; the others are r9 bytes apart. Stores output 0,
 * and leaves output 1 in (r2, r6), output 2 in (r4, r5) and output 3 in (r7, r3). */
.macro BUTTERFLY
    add     r8, r8, r9
    ldrd    r4, r5, [r8, #-8]
    add     r8, r8, r9
    ldrd    r2, r3, [r8, #-8]
    add     r8, r8, r9
    ldrd    r6, r7, [r8, #-8]
    SUM_AND_GAP r0, r2
    SUM_AND_GAP r1, r3
    SUM_AND_GAP r4, r6
    SUM_AND_GAP r5, r7
    SUM_AND_GAP r0, r4
    SUM_AND_GAP r1, r5
    SUM_AND_GAP r2, r7
    SUM_AND_GAP r3, r6
    strd    r0, r1, [r10], #8
.endm

/* r0 input, r1 output, r2 twiddles, r3 stage. Then r10 output, r11 bytes between outputs,
 * r12 twiddles, lr bytes between twiddles. */
FUNCTION cm_fourier_radix_4
    SAVE    r4-r11, lr
    mov     r10, r1
    mov     r12, r2
    ldrd    r3, r11, [r3, #STAGE_ROWS]
    lsl     r11, r11, #3
    lsl     lr, r3, #3
    mul     r1, r3, r11
    add     r2, r10, r11
    cmp     r3, #1
    beq     2f
    SAVE    r0-r3
1:  ldrd    r8, r9, [sp, #NEXT_INPUT]
    ldrd    r0, r1, [r8], #8
    str     r8, [sp, #NEXT_INPUT]
    BUTTERFLY
    ldrd    r8, r9, [r12]
    PRODUCT r2, r6
    add     r6, r10, r11
    strd    r2, r1, [r6, #-8]
    add     r2, r12, lr
    ldrd    r8, r9, [r2]
    PRODUCT r4, r5
    add     r6, r6, r11
    strd    r4, r1, [r6, #-8]
    add     r2, r2, lr
    ldrd    r8, r9, [r2]
    ldr     r2, [sp, #ROW_END]
    PRODUCT r7, r3
    add     r6, r6, r11
    strd    r7, r1, [r6, #-8]
    cmp     r10, r2
    bne     1b
    mov     r10, r6
    add     r12, r12, #8
    ldr     r3, [sp, #ROWS_LEFT]
    add     r2, r6, r11
    subs    r3, r3, #1
    strd    r2, r3, [sp, #ROW_END]
    bne     1b
    RELEASE FRAME
    RESTORE r4-r11, pc

    /* The last stage has no twiddles: r12 input, lr the end of the first outputs. */
    FRAME_IS 36                     /* only r4-r11 and lr */
2:  mov     r12, r0
    mov     r9, r1
    mov     lr, r2
3:  ldrd    r0, r1, [r12], #8
    mov     r8, r12
    BUTTERFLY
    add     r0, r10, r11
    strd    r2, r6, [r0, #-8]
    add     r0, r0, r11
    strd    r4, r5, [r0, #-8]
    add     r0, r0, r11
    strd    r7, r3, [r0, #-8]
    cmp     r10, lr
    bne     3b
    RESTORE r4-r11, pc
END_FUNCTION cm_fourier_radix_4

/* r0 plan, r1 from, r2 to. Then r6 r7 from, at the low and the high end, r10 r11 likewise to,
 * r12 twiddles. */
FUNCTION cm_fourier_split
    SAVE    r4-r11, lr
    ldr     r12, [r0, #FOURIER_SPLIT_TABLE]
    ldr     r0, [r0, #FOURIER_POINTS]
    mov     r6, r1
    mov     r10, r2
    add     r7, r1, r0, lsl #3
    add     r11, r2, r0, lsl #3
1:  ldrd    r2, r3, [r6], #8
    ldrd    r4, r5, [r7], #-8
    ldrd    r8, r9, [r12], #8
    SUM_AND_GAP r2, r4
    SUM_AND_GAP r3, r5              /* with the conjugate, the sum is (r2, r5), the gap (r4, r3) */
    PRODUCT r4, r3
    SUM_AND_GAP r2, r4
    SUM_AND_GAP r1, r5
    strd    r2, r1, [r10], #8
    strd    r4, r5, [r11], #-8
    cmp     r6, r7
    bls     1b
    RESTORE r4-r11, pc
END_FUNCTION cm_fourier_split

#endif
