/* Depthwise filters of any shape, as dot products.
 *
 * Sixteen channels of a strip are first transposed into a plane each. A plane lists the strip
 * column by column, so a window is a run of its bytes, and VMLADAV takes sixteen taps at a time.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r1 input, r2 offsets, r3 planes, r8 spare words; q4-q7 where four channels' planes lie */
.macro TRANSPOSE vectors
    dls     lr, lr
    ldm     r2!, {r4-r7}
    add     r4, r4, r1
    add     r5, r5, r1
    add     r6, r6, r1
    add     r7, r7, r1
9:  vpstttt
    vldrbt.8    q0, [r4]
    vldrbt.8    q1, [r5]
    vldrbt.8    q2, [r6]
    vldrbt.8    q3, [r7]
    ldm     r2!, {r4-r7}
    vst40.8 {q0, q1, q2, q3}, [r8]
    add     r4, r4, r1
    vst41.8 {q0, q1, q2, q3}, [r8]
    add     r5, r5, r1
    vst42.8 {q0, q1, q2, q3}, [r8]
    add     r6, r6, r1
    vst43.8 {q0, q1, q2, q3}, [r8]
    add     r7, r7, r1
    vldrw.32    q0, [r8]
    vstrw.32    q0, [r3, q4]
    vldrw.32    q1, [r8, #16]
    vstrw.32    q1, [r3, q5]
  .if \vectors == 4
    vldrw.32    q2, [r8, #32]
    vstrw.32    q2, [r3, q6]
    vldrw.32    q3, [r8, #48]
    vstrw.32    q3, [r3, q7]
  .endif
    adds    r3, r3, #4
    le      lr, 9b
.endm

/* Only for the functions below: it keeps r0, their cm_planes, and no other register. */
FUNCTION cm_helium_stage_planes
    SAVE    lr
    ldm     r0, {r1-r4, r8, r9}     /* cm_planes, up to its channels */
    /* Channels 0 to 3 go to planes 0, 4, 1 and 5, since a unit has its even channels first. */
    movs    r5, #0
    lsls    r6, r4, #2
    adds    r7, r6, r4
    strd    r5, r6, [r8]
    strd    r4, r7, [r8, #8]
    vldrw.32    q4, [r8]
    lsls    r5, r4, #1
    vadd.i32    q5, q4, r5
    lsls    r6, r4, #3
    vadd.i32    q6, q4, r6
    vctp.8  r9
    vadd.i32    q7, q5, r6
    lsr     lr, r4, #2
    cmp     r9, #8
    ble     1f
    TRANSPOSE 4
    RESTORE pc
1:  TRANSPOSE 2
    RESTORE pc
END_FUNCTION cm_helium_stage_planes

/* r0 r2 sums; r1 r5 two channels' windows; r3 the first's plane; r4 the planes' pitch; r7 moving
 * sums; r8 the pair's sums; r9 channels left; r10 weights; r11 step; r12 pixels;
 * q0 q1 taps; q2-q7 weights */

.macro PRODUCT vector, sum, window, taps, weights
    vldrb.8 \taps, [\window, #16 * \vector]
  .if \vector == 0
    vmladav.s8  \sum, \taps, \weights
  .else
    vmladava.s8 \sum, \taps, \weights
  .endif
.endm

.macro PLANES name, vectors
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    bl      cm_helium_stage_planes
    adds    r0, r0, #8
    ldm     r0, {r3, r4, r8-r12}
    adds    r9, r9, #7
    bic     r9, r9, #7
1:  vldrw.32    q2, [r10], #16
    mov     r1, r3
    adds    r5, r3, r4
    vldrw.32    q3, [r10], #16
    mov     r7, r8
    adds    r3, r5, r4
  .if \vectors > 1
    vldrw.32    q4, [r10], #16
  .endif
    add     r8, r8, #8
  .if \vectors > 1
    vldrw.32    q5, [r10], #16
  .endif
    dls     lr, r12
  .if \vectors > 2
    vldrw.32    q6, [r10], #16
    vldrw.32    q7, [r10], #16 + 32 * (\vectors - 3)
  .endif
2:  PRODUCT 0, r0, r1, q0, q2
    PRODUCT 0, r2, r5, q1, q3
  .if \vectors > 1
    PRODUCT 1, r0, r1, q0, q4
    PRODUCT 1, r2, r5, q1, q5
  .endif
  .if \vectors > 2
    PRODUCT 2, r0, r1, q0, q6
    PRODUCT 2, r2, r5, q1, q7
  .endif
  .if \vectors > 3                  /* no register is left for these weights to stay in */
    vldrw.32    q1, [r10, #-32]
    PRODUCT 3, r0, r1, q0, q1
    vldrw.32    q1, [r10, #-16]
    PRODUCT 3, r2, r5, q0, q1
  .endif
    add     r1, r1, r11
    add     r5, r5, r11
    strd    r0, r2, [r7], #64
    le      lr, 2b
    subs    r9, r9, #2
    bne     1b
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

PLANES cm_helium_planes_k16, 1
PLANES cm_helium_planes_k32, 2
PLANES cm_helium_planes_k48, 3
PLANES cm_helium_planes_k64, 4

#endif
