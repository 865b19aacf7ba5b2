/* From bins to their magnitudes, by way of logarithms. portable/bins_portable.c is the same. */
#include "../include/cm_asm.inc"

#if CM_DSP

    .equ LOG_BITS, 20
    .equ LOG_OF_ZERO, -(1 << 29)

.macro MAGNITUDE x
    eor     r6, \x, \x, asr #31
    sub     \x, r6, \x, asr #31
.endm

/* r6 = 2^11 * cm_correction(table, x). One SMUAD weighs two neighbouring entries, with r10 = 65535
 * and r11 = 8192 to make the pair of weights. It spoils r7. */
.macro CORRECTION table, x
    ubfx    r6, \x, #13, #7
    ldr     r6, [\table, r6, lsl #1]
    ubfx    r7, \x, #0, #13
    mla     r7, r7, r10, r11
    smuad   r6, r6, r7
.endm

/* r0 bins, r1 count, r2 exponent, r3 values */
FUNCTION cm_rough_powers
    SAVE    r4-r7, lr
    lsl     lr, r2, #LOG_BITS + 1
    add     r2, lr, #62 << LOG_BITS
    sub     lr, lr, #-LOG_OF_ZERO
1:  ldrd    r4, r5, [r0], #8
    MAGNITUDE r4
    MAGNITUDE r5
    orrs    r7, r4, r5
    beq     2f
    clz     r7, r7
    subs    r7, r7, #1
    usat    r7, #5, r7
    lsls    r4, r4, r7
    lsls    r5, r5, r7
    umull   r6, r4, r4, r4
    umull   r6, r5, r5, r5
    add     r4, r4, r5
    clz     r5, r4
    lsls    r4, r4, r5
    add     r5, r5, r7, lsl #1
    sub     r5, r2, r5, lsl #LOG_BITS
    add     r4, r5, r4, lsr #31 - LOG_BITS
    str     r4, [r3], #4
    subs    r1, r1, #1
    bne     1b
    RESTORE r4-r7, pc
2:  str     lr, [r3], #4
    subs    r1, r1, #1
    bne     1b
    RESTORE r4-r7, pc
END_FUNCTION cm_rough_powers

/* r0 values, r1 count, r2 table, r3 floor, [sp] multiplier */
FUNCTION cm_scaled_logs
    SAVE    r4-r7, r10, r11, lr
    ldr     r12, [sp, #28]
    movw    r10, #65535
    mov     r11, #8192
    mov     r5, #1 << 31
1:  ldr     r4, [r0]
    CORRECTION r2, r4
    add     r4, r4, r6, asr #11
    cmp     r4, r3
    it      lt
    movlt   r4, r3
    smull   r6, r4, r4, r12
    lsrs    r6, r6, #31
    adc     r4, r6, r4, lsl #1
    str     r4, [r0], #4
    cmp     r4, r5
    it      gt
    movgt   r5, r4
    subs    r1, r1, #1
    bne     1b
    mov     r0, r5
    RESTORE r4-r7, r10, r11, pc
END_FUNCTION cm_scaled_logs

/* r0 logs, r1 count, r2 table, r3 exponent, [sp] bins. Logarithms are kept two octaves up, so that
 * USAT is their lower clamp. */
FUNCTION cm_bins_of_logs
    SAVE    r4-r11, lr
    ldr     r12, [sp, #36]
    movw    r10, #65535
    mov     r11, #8192
    subs    r3, r3, #2
    mov     r8, #1 << LOG_BITS
    mov     r9, #30
    movs    r5, #0
1:  ldr     r4, [r0], #4
    sub     r4, r4, r3, lsl #LOG_BITS
    usat    r4, #31, r4
    cmp     r4, #30 << LOG_BITS
    it      gt
    movgt   r4, #30 << LOG_BITS
    CORRECTION r2, r4
    bfi     r8, r4, #0, #LOG_BITS
    sub     r6, r8, r6, asr #11
    lsls    r6, r6, #9
    sub     r4, r9, r4, asr #LOG_BITS
    asrs    r6, r6, r4
    adds    r6, r6, #1
    asrs    r4, r6, #1
    strd    r4, r5, [r12], #8
    subs    r1, r1, #1
    bne     1b
    RESTORE r4-r11, pc
END_FUNCTION cm_bins_of_logs

#endif
