/* Copying int8 runs into int16. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 to, r1 from, r2 rows left, r3 zero point, r4 r5 moving to and from, r6 planes left, r7 rows,
 * r8 bytes, r9 r10 strides of from, r11 r12 strides of to */
FUNCTION cm_widen_block
    SAVE    r4-r11, lr
    ldm     r2, {r6-r12}
    mls     r9, r7, r10, r9         /* from the end of a plane's rows to the next plane */
    mls     r11, r7, r12, r11
1:  mov     r2, r7
2:  mov     r4, r0
    mov     r5, r1
    dlstp.16 lr, r8
3:  vldrb.s16   q0, [r5], #8
    vsub.i16    q0, q0, r3
    vstrh.16    q0, [r4], #16
    letp    lr, 3b
    add     r1, r1, r10
    add     r0, r0, r12
    subs    r2, r2, #1
    bne     2b
    add     r1, r1, r9
    add     r0, r0, r11
    subs    r6, r6, #1
    bne     1b
    RESTORE r4-r11, pc
END_FUNCTION cm_widen_block

#endif
