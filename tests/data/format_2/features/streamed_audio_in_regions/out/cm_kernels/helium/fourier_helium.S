/* A Fourier transform's stage of radix 4, on two complex numbers at a time. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* Leaves output 0 in q3 and output 2 in q2. Outputs 1 and 3 are q0 minus and plus i q1. */
.macro BUTTERFLY
    vldrw.32    q0, [r0], #16
    vldrw.32    q1, [r8], #16
    vadd.i32    q2, q0, q1
    vldrw.32    q3, [r9], #16
    vsub.i32    q0, q0, q1
    vldrw.32    q1, [r7], #16
    vadd.i32    q4, q1, q3
    vsub.i32    q1, q1, q3
    vadd.i32    q3, q2, q4
    vsub.i32    q2, q2, q4
.endm

.macro PRODUCT result, x, twiddle
    vqrdmlsdh.s32   \result, \x, \twiddle
    vqrdmladhx.s32  \result, \x, \twiddle
.endm

/* r0 from, r1 to, r2 twiddles, r3 stage */
FUNCTION cm_fourier_radix_4
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    ldr     r4, [r3, #STAGE_ROWS]
    ldr     r5, [r3, #STAGE_COLUMNS]
    lsls    r6, r4, #3
    mul     r3, r6, r5
    add     r7, r0, r3
    add     r8, r7, r3
    add     r9, r8, r3
    add     r10, r1, r5, lsl #3
    add     r11, r10, r5, lsl #3
    add     r12, r11, r5, lsl #3
    lsrs    r5, r5, #1
    beq     4f
    cmp     r4, #1
    beq     3f

    /* Two columns at a time, which share their row's twiddles. */
1:  add     r3, r2, r6
    vldr    d10, [r2]
    vldr    d11, [r2]
    vldr    d12, [r3]
    vldr    d13, [r3]
    add     r3, r3, r6
    vldr    d14, [r3]
    vldr    d15, [r3]
    dls     lr, r5
2:  BUTTERFLY
    vstrw.32    q3, [r1], #16
    PRODUCT     q4, q2, q6
    vcadd.i32   q2, q0, q1, #270
    vstrw.32    q4, [r11], #16
    PRODUCT     q3, q2, q5
    vcadd.i32   q2, q0, q1, #90
    vstrw.32    q3, [r10], #16
    PRODUCT     q4, q2, q7
    vstrw.32    q4, [r12], #16
    le      lr, 2b
    mov     r1, r12
    add     r10, r1, r5, lsl #4
    add     r11, r10, r5, lsl #4
    add     r12, r11, r5, lsl #4
    adds    r2, r2, #8
    subs    r4, r4, #1
    bne     1b
    b       6f

    /* The last stage has one row, and no twiddles. */
3:  dls     lr, r5
31: BUTTERFLY
    vstrw.32    q3, [r1], #16
    vcadd.i32   q3, q0, q1, #270
    vstrw.32    q2, [r11], #16
    vcadd.i32   q4, q0, q1, #90
    vstrw.32    q3, [r10], #16
    vstrw.32    q4, [r12], #16
    le      lr, 31b
    b       6f

    /* The first has one column, so it takes two rows at a time and scatters them. */
4:  adr     r3, 7f
    vldrw.32    q7, [r3]
    add     r3, r2, r6
    add     r6, r3, r6
    movs    r5, #64
    lsrs    r4, r4, #1
    dls     lr, r4
5:  BUTTERFLY
    vldrw.32    q5, [r3], #16
    PRODUCT     q4, q2, q5
    vstrw.32    q3, [r1, q7]
    vcadd.i32   q2, q0, q1, #270
    vldrw.32    q6, [r2], #16
    PRODUCT     q3, q2, q6
    vstrw.32    q4, [r11, q7]
    vcadd.i32   q2, q0, q1, #90
    vldrw.32    q5, [r6], #16
    PRODUCT     q4, q2, q5
    vstrw.32    q3, [r10, q7]
    vstrw.32    q4, [r12, q7]
    vadd.i32    q7, q7, r5
    le      lr, 5b

6:  RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
    .balign 4
7:  .word   0, 4, 32, 36
END_FUNCTION cm_fourier_radix_4

#endif
