/* A matrix of either width times an int16 vector, summed in 64 bits, two rows at a time. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

.macro LOAD lanes, pointer, bytes
  .if \bytes == 1
    vldrb.s16   \lanes, [\pointer], #8
  .else
    vldrh.16    \lanes, [\pointer], #16
  .endif
.endm

/* Drops r12 bits, saturates to 32, and stores at r9. */
.macro FINISH low, high
    asrl    \low, \high, r12
    cmp     \high, \low, asr #31
    itt     ne
    mvnne   \low, #0x80000000
    eorne   \low, \low, \high, asr #31
    str     \low, [r9], #4
.endm

/* r0 job, r2:r3 initial */
.macro LONG_MATVEC name, bytes
FUNCTION \name
    SAVE    r2-r11, lr
    ldm     r0, {r0, r8-r12}        /* matrix, vector, sums, rows, depth, dropped_bits */
1:  ldrd    r4, r5, [sp]
    ldrd    r6, r7, [sp]
    add     r3, r0, r11, lsl #\bytes - 1    /* the second row */
    subs    r10, r10, #2
    it      mi
    movmi   r3, r0                  /* an odd last row is summed twice */
    mov     r1, r3
    mov     r2, r8
    dlstp.16 lr, r11
2:  vldrh.16    q0, [r2], #16
    LOAD        q1, r0, \bytes
    vmlaldava.s16 r4, r5, q0, q1
    LOAD        q2, r1, \bytes
    vmlaldava.s16 r6, r7, q0, q2
    letp    lr, 2b
    add     r0, r3, r11, lsl #\bytes - 1
    FINISH  r4, r5
    cmp     r10, #0
    bmi     3f
    FINISH  r6, r7
    cmp     r10, #0
    bne     1b
3:  RESTORE r2-r11, pc
END_FUNCTION \name
.endm

LONG_MATVEC cm_long_matvec_s8, 1
LONG_MATVEC cm_long_matvec_s16, 2

#endif
