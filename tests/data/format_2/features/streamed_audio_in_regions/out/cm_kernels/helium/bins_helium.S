/* The powers of a spectrum's bins, four at a time. portable/bins_portable.c is the same in C.
 *
 * VLD2 and VST2 ignore a loop's tail, and so reach into a buffer's CM_FOURIER_SLACK.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

    .equ LOG_BITS, 20
    .equ ZERO_OCTAVES, 512

/* r0 bins, r1 count, r2 exponent, r3 values */
FUNCTION cm_rough_powers
    SAVE    lr
    SAVE_VECTORS d8-d9
    lsls    r2, r2, #LOG_BITS + 1
    sub     r12, r2, #ZERO_OCTAVES << LOG_BITS
    add     r2, r2, #61 << LOG_BITS
    vdup.32 q4, r12
    dlstp.32 lr, r1
1:  vld20.32    {q0, q1}, [r0]
    vld21.32    {q0, q1}, [r0]!
    vabs.s32    q2, q0
    vmaxa.s32   q2, q1
    vcls.s32    q2, q2
    vshl.s32    q0, q0, q2
    vmulh.s32   q0, q0, q0
    vshl.s32    q1, q1, q2
    vmulh.s32   q1, q1, q1
    vadd.i32    q0, q0, q1
    vcls.s32    q3, q0
    vshl.s32    q1, q0, q3
    vadd.i32    q3, q3, q2
    vadd.i32    q3, q3, q2
    vshl.i32    q3, q3, #LOG_BITS
    vshr.s32    q1, q1, #30 - LOG_BITS
    vsub.i32    q1, q1, q3
    vadd.i32    q1, q1, r2
    vpt.i32     eq, q0, zr
    vmovt       q1, q4
    vstrw.32    q1, [r3], #16
    letp    lr, 1b
    RESTORE_VECTORS d8-d9
    RESTORE pc
END_FUNCTION cm_rough_powers

/* q3 = cm_correction(r2, q2), where r12 is the table's second entry. q4 = q2 << 12. */
.macro CORRECTION
    vshl.i32    q4, q2, #12
    vshr.u32    q5, q4, #25
    vldrh.s32   q0, [r2, q5, uxtw #1]
    vldrh.s32   q3, [r12, q5, uxtw #1]
    vshl.i32    q5, q2, #19
    vshr.u32    q5, q5, #19
    vsub.i32    q3, q3, q0
    vmul.i32    q3, q3, q5
    vshl.i32    q0, q0, #13
    vadd.i32    q3, q3, q0
    vshr.s32    q3, q3, #11
.endm

/* r0 values, r1 count, r2 table, r3 floor, [sp] multiplier */
FUNCTION cm_scaled_logs
    vdup.32 q1, r3
    ldr     r3, [sp]
    SAVE    lr
    SAVE_VECTORS d8-d13
    add     r12, r2, #2
    vmov.i32    q6, #1 << 31
    dlstp.32 lr, r1
1:  vldrw.32    q2, [r0]
    CORRECTION
    vadd.i32    q2, q2, q3
    vmax.s32    q2, q2, q1
    vqrdmulh.s32 q2, q2, r3
    vstrw.32    q2, [r0], #16
    vmax.s32    q6, q6, q2
    letp    lr, 1b
    mov     r0, #1 << 31
    vmaxv.s32   r0, q6
    RESTORE_VECTORS d8-d13
    RESTORE pc
END_FUNCTION cm_scaled_logs

/* r0 logs, r1 count, r2 table, r3 exponent, [sp] bins */
FUNCTION cm_bins_of_logs
    SAVE    r4-r6, lr
    ldr     r4, [sp, #16]
    SAVE_VECTORS d8-d13
    add     r12, r2, #2
    lsls    r3, r3, #LOG_BITS
    mov     r5, #1 << LOG_BITS
    movs    r6, #LOG_BITS
    vmov.i32    q6, #2 << LOG_BITS
    vneg.s32    q6, q6
    vmov.i32    q1, #0
    dlstp.32 lr, r1
1:  vldrw.32    q2, [r0], #16
    vsub.i32    q2, q2, r3
    vmax.s32    q2, q2, q6
    CORRECTION
    vshr.u32    q0, q4, #12
    vadd.i32    q0, q0, r5
    vsub.i32    q0, q0, q3
    vshr.s32    q2, q2, #LOG_BITS
    vsub.i32    q2, q2, r6
    vrshl.s32   q0, q0, q2
    vst20.32    {q0, q1}, [r4]
    vst21.32    {q0, q1}, [r4]!
    letp    lr, 1b
    RESTORE_VECTORS d8-d13
    RESTORE r4-r6, pc
END_FUNCTION cm_bins_of_logs

/* r0 bands, r1 bins, r2 exponent, r3 values */
FUNCTION cm_rough_bands
    SAVE    r4-r11, lr
    lsls    r2, r2, #1
    adds    r2, r2, #62
    ldr     r4, [r0, #BANDS_COUNT]
    add     r4, r3, r4, lsl #2
    SAVE    r2, r4
    ldr     r8, [r0, #BANDS_RUN_COUNTS]
    ldr     r9, [r0, #BANDS_RUNS]
    ldr     r10, [r0, #BANDS_EXPONENTS]
    ldr     r11, [r0, #BANDS_WEIGHTS]
1:  movs    r4, #0
    movs    r5, #0
    ldr     r0, [r8], #4
    cbz     r0, 4f
2:  ldrd    r6, r7, [r9], #8
    add     r12, r1, r6, lsl #3
    mov     r6, r11
    add     r11, r11, r7, lsl #1
    dlstp.32 lr, r7
3:  vldrh.s32   q2, [r6], #8
    vld20.32    {q0, q1}, [r12]
    vshl.i32    q2, q2, #16
    vld21.32    {q0, q1}, [r12]!
    vmulh.s32   q3, q0, q2
    vmlaldava.s32 r4, r5, q0, q3
    vmulh.s32   q2, q1, q2
    vmlaldava.s32 r4, r5, q1, q2
    letp    lr, 3b
    subs    r0, r0, #1
    bne     2b

    /* cm_rough_log, in which r0 counts the leading zeros. */
4:  clz     r0, r5
    cbnz    r5, 5f
    clz     r6, r4
    add     r0, r0, r6
    cbnz    r4, 5f
    movw    r0, #62 + ZERO_OCTAVES
5:  lsll    r4, r5, r0
    ldrd    r2, r7, [sp]
    ldrsb   r6, [r10], #1
    subs    r2, r2, r0
    add     r2, r2, r6
    lsrs    r5, r5, #31 - LOG_BITS
    add     r2, r5, r2, lsl #LOG_BITS
    str     r2, [r3], #4
    cmp     r3, r7
    bne     1b
    RELEASE 8
    RESTORE r4-r11, pc
END_FUNCTION cm_rough_bands

#endif
