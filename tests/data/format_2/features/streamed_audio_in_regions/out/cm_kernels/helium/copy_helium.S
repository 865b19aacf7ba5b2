/* Copying and filling. Predication keeps every access inside its run. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 to, r1 from, r2 planes left, r3 planes, r4 rows, r5 bytes left, r6 r7 strides of from,
 * r8 r9 strides of to, r10 r11 moving to and from */

/* Copies the next \vectors vectors of every run; 0 stands for the predicated part of one. */
.macro COLUMN vectors
    mov     r2, r3
    mov     r10, r0
    mov     r11, r1
8:  dls     lr, r4
9:
  .if \vectors == 0
    vpstt
    vldrbt.8    q0, [r11]
    vstrbt.8    q0, [r10]
  .endif
  .irp vector, 0, 1, 2
    .if \vector < \vectors
    vldrb.8 q\vector, [r11, #16 * \vector]
    vstrb.8 q\vector, [r10, #16 * \vector]
    .endif
  .endr
    add     r11, r11, r7
    add     r10, r10, r9
    le      lr, 9b
    add     r11, r11, r6
    add     r10, r10, r8
    subs    r2, r2, #1
    bne     8b
  .if \vectors
    adds    r0, r0, #16 * \vectors
    adds    r1, r1, #16 * \vectors
    subs    r5, r5, #16 * \vectors
    bne     1b
  .endif
    RESTORE r4-r11, pc
.endm

FUNCTION cm_copy_block
    SAVE    r4-r11, lr
    ldm     r2, {r3-r9}
    mls     r6, r4, r7, r6          /* from the end of a plane's rows to the next plane */
    mls     r8, r4, r9, r8
    cmp     r5, r4, lsl #6
    bgt     5f
1:  cmp     r5, #16
    bge     2f
    cmp     r5, #2
    ble     10f
    vctp.8  r5
    COLUMN  0
2:  cmp     r5, #32
    bge     3f
    COLUMN  1
3:  cmp     r5, #48
    blt     4f
    cmp     r5, #64
    beq     4f
    COLUMN  3
4:  COLUMN  2

    /* For a few long runs, walking along each costs less than walking down columns. */
5:  mov     r2, r4
6:  mov     r10, r0
    mov     r11, r1
    dlstp.8 lr, r5
7:  vldrb.8 q0, [r11], #16
    vstrb.8 q0, [r10], #16
    letp    lr, 7b
    add     r1, r1, r7
    add     r0, r0, r9
    subs    r2, r2, #1
    bne     6b
    add     r1, r1, r6
    add     r0, r0, r8
    subs    r3, r3, #1
    bne     5b
    RESTORE r4-r11, pc

    /* Runs of a byte or two, as a transposition has, go four rows at a time. */
10: mla     r6, r4, r7, r6
    mla     r8, r4, r9, r8
    movs    r2, #0
    vidup.u32   q0, r2, #1
    vmul.i32    q1, q0, r7
    lsls    r7, r7, #2
    vmul.i32    q2, q0, r9
    lsl     r9, r9, #2
11: mov     r2, r5
12: subs    r2, r2, #1
    add     r11, r1, r2
    add     r10, r0, r2
    dlstp.32 lr, r4
13: vldrb.u32   q0, [r11, q1]
    add     r11, r11, r7
    vstrb.32    q0, [r10, q2]
    add     r10, r10, r9
    letp    lr, 13b
    bne     12b
    add     r1, r1, r6
    add     r0, r0, r8
    subs    r3, r3, #1
    bne     11b
    RESTORE r4-r11, pc
END_FUNCTION cm_copy_block

FUNCTION cm_fill
    KEEP_LR_IN r12
    vdup.8  q0, r1
    dlstp.8 lr, r2
1:  vstrb.8 q0, [r0], #16
    letp    lr, 1b
    RETURN_THROUGH r12
END_FUNCTION cm_fill

#endif
