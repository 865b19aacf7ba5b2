/* An int8 matrix times an int16 vector, four rows at a time. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 matrix, r1 vector, r2 sums, r3 rows, [sp] depth */
FUNCTION cm_matvec
    SAVE    r4-r11, lr
    ldr     r11, [sp, #36]
    mov     r9, r1
    subs    r3, r3, #4
    blt     3f
1:  SAVE    r0, r2, r3
    add     r1, r0, r11
    add     r3, r1, r11
    add     r5, r3, r11
    mov     r7, r9
    movs    r4, #0
    movs    r6, #0
    mov     r8, #0
    mov     r10, #0
    dlstp.16 lr, r11
2:  vldrh.16    q0, [r7], #16
    vldrb.s16   q1, [r0], #8
    vmladava.s16 r4, q0, q1
    vldrb.s16   q2, [r1], #8
    vmladava.s16 r6, q0, q2
    vldrb.s16   q1, [r3], #8
    vmladava.s16 r8, q0, q1
    vldrb.s16   q2, [r5], #8
    vmladava.s16 r10, q0, q2
    letp    lr, 2b
    RESTORE r0, r2, r3
    stm     r2!, {r4, r6, r8, r10}
    add     r0, r0, r11, lsl #2
    subs    r3, r3, #4
    bge     1b
3:  adds    r3, r3, #4
    beq     6f
4:  mov     r1, r0
    mov     r7, r9
    movs    r4, #0
    dlstp.16 lr, r11
5:  vldrh.16    q0, [r7], #16
    vldrb.s16   q1, [r1], #8
    vmladava.s16 r4, q0, q1
    letp    lr, 5b
    str     r4, [r2], #4
    add     r0, r0, r11
    subs    r3, r3, #1
    bne     4b
6:  RESTORE r4-r11, pc
END_FUNCTION cm_matvec

#endif
