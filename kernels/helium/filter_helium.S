/* Depthwise filters. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* Any window: two pixels by eight channels, two taps a step. Two products add up in 16 bits,
 * because no weight is -128. Even channels sum in q0 and q2, odd ones in q1 and q3. */
.macro TWO_TAPS even, odd, window
    add     r2, \window, r6
    add     r3, \window, r7
    vldrb.s16   q6, [r2]
    vmul.i16    q6, q6, q4
    vldrb.s16   q7, [r3]
    vmul.i16    q7, q7, q5
    vadd.i16    q6, q6, q7
    vmovlb.s16  q7, q6
    vadd.i32    \even, \even, q7
    vmovlt.s16  q6, q6
    vadd.i32    \odd, \odd, q6
.endm

FUNCTION cm_helium_filter
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    mov     r8, #0                  /* pixel */
1:  ldr     r1, [r0, #FILTER_WEIGHTS]
    ldrd    r11, r2, [r0, #FILTER_BLOCK]
    ldr     r4, [r0, #FILTER_STAGED]
    mla     r4, r8, r2, r4
    adds    r5, r4, r2
    ldr     r10, [r0, #FILTER_SUMS]
    lsl     r11, r11, #2
    mla     r10, r8, r11, r10
    add     r11, r10, r11
    ldr     r9, [r0, #FILTER_CHANNELS]
2:  ldrd    r12, lr, [r0, #FILTER_TAP_OFFSETS]
    vmov.i32    q0, #0
    vmov.i32    q1, #0
    vmov.i32    q2, #0
    vmov.i32    q3, #0
    lsr     lr, lr, #1
    dls     lr, lr
3:  ldrd    r6, r7, [r12], #8
    vldrb.s16   q4, [r1], #8
    vldrb.s16   q5, [r1], #8
    TWO_TAPS q0, q1, r4
    TWO_TAPS q2, q3, r5
    le      lr, 3b
    vst20.32    {q0, q1}, [r10]
    vst21.32    {q0, q1}, [r10]!
    vst20.32    {q2, q3}, [r11]
    vst21.32    {q2, q3}, [r11]!
    adds    r4, r4, #8
    adds    r5, r5, #8
    subs    r9, r9, #8
    bgt     2b
    ldr     r2, [r0, #FILTER_PIXELS]
    add     r8, r8, #2
    cmp     r8, r2
    blt     1b
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION cm_helium_filter

/* 3x3 windows, as dot products. VST4 first interleaves the three staged rows, so that a word holds
 * one channel of one column. Gathering four such words gives a whole window, and one VMLADAV its
 * sum. At stride 1 the same gather serves two pixels: a channel's weights are stored after a zero
 * word and before another, and are loaded from either place. Sums overwrite words that are spent.
 *
 * r1 words of the first channel, r3 weights, r5 r7 r9 r11 sums' rows, r12 bytes of a column;
 * q0 q1 windows, q2 q3 weights, q4 q5 offsets for two channels, q6 q7 the same two columns on
 */

/* Two channels of \pixels pixels, across all channels. */
.macro CHANNELS stride, pixels
    ldrd    r3, lr, [sp]
    ldrd    r1, r5, [sp, #8]
  .if \pixels > 1
    add     r7, r5, r12
  .endif
  .if \pixels > 2
    add     r9, r7, r12
    add     r11, r9, r12
  .endif
    add     r0, r1, r12, lsl #(\stride * \pixels / 2)
    add     r2, r5, r12, lsl #(\pixels / 2)
    strd    r0, r2, [sp, #8]
    dls     lr, lr
9:  vldrw.u32   q0, [r1, q4]
    vldrw.32    q2, [r3, #4]
    vmladav.s8  r0, q0, q2
  .if \pixels == 1
    vldrw.u32   q0, [r1, q5]
    vldrw.32    q2, [r3, #20]
    vmladav.s8  r2, q0, q2
    adds    r3, r3, #32
  .elseif \stride == 2
    vldrw.u32   q1, [r1, q6]
    vmladav.s8  r4, q1, q2
    vldrw.u32   q0, [r1, q5]
    vldrw.32    q2, [r3, #20]
    vmladav.s8  r2, q0, q2
    vldrw.u32   q1, [r1, q7]
    vmladav.s8  r6, q1, q2
    adds    r3, r3, #32
  .elseif \pixels == 2
    vldrw.32    q3, [r3], #32
    vmladav.s8  r4, q0, q3
    vldrw.u32   q0, [r1, q5]
    vldrw.32    q2, [r3, #-12]
    vmladav.s8  r2, q0, q2
    vldrw.32    q3, [r3, #-16]
    vmladav.s8  r6, q0, q3
  .else
    /* Six sums fit: the first two pixels' are stored before the last pixel's are made. */
    vldrw.32    q3, [r3], #32
    vmladav.s8  r4, q0, q3
    vldrw.u32   q1, [r1, q6]
    vmladav.s8  r8, q1, q2
    vldrw.u32   q0, [r1, q5]
    vldrw.32    q2, [r3, #-12]
    vmladav.s8  r2, q0, q2
    strd    r0, r2, [r5], #8
    vmladav.s8  r0, q1, q3
    vldrw.32    q3, [r3, #-16]
    vmladav.s8  r6, q0, q3
    vldrw.u32   q1, [r1, q7]
    vmladav.s8  r10, q1, q2
    strd    r8, r10, [r9], #8
    vmladav.s8  r2, q1, q3
    strd    r0, r2, [r11], #8
  .endif
  .if \pixels < 4
    strd    r0, r2, [r5], #8
  .endif
  .if \pixels > 1
    strd    r4, r6, [r7], #8
  .endif
    adds    r1, r1, #8
    le      lr, 9b
.endm

/* Runs CHANNELS while \pixels or more are left. */
.macro WHILE_PIXELS stride, pixels
7:  ldr     r0, [sp, #16]
    subs    r0, r0, #\pixels
    blt     8f
    str     r0, [sp, #16]
    CHANNELS \stride, \pixels
    b       7b
8:
.endm

.macro FILTER_3X3 name, stride
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    ldm     r0, {r1-r8}             /* cm_filter, up to its channels */
    add     r8, r8, #1
    lsr     r8, r8, #1
    SAVE    r4, r7                  /* next sums, pixels left */
    SAVE    r4                      /* next words */
    SAVE    r3, r8                  /* weights, pairs of channels */
    lsl     r12, r5, #2

    subs    r7, r7, #1
    add     r5, r5, r5, lsl #1
    mla     r7, r7, r6, r5
    adds    r7, r7, #15
    lsrs    r7, r7, #4
    adds    r3, r1, r2
    adds    r2, r3, r2
    dls     lr, r7
1:  vldrb.8 q0, [r1], #16
    vldrb.8 q1, [r3], #16
    vldrb.8 q2, [r2], #16
    vst40.8 {q0, q1, q2, q3}, [r4]  /* q3 meets zero weights */
    vst41.8 {q0, q1, q2, q3}, [r4]
    vst42.8 {q0, q1, q2, q3}, [r4]
    vst43.8 {q0, q1, q2, q3}, [r4]!
    le      lr, 1b

    movs    r0, #0
    vidup.u32   q4, r0, #1
    vmul.i32    q4, q4, r12
    vadd.i32    q5, q4, r0          /* VIDUP left 4 in r0 */
    lsl     r0, r12, #1
    vadd.i32    q6, q4, r0
    vadd.i32    q7, q5, r0
  .if \stride == 1
    WHILE_PIXELS 1, 4
  .endif
    WHILE_PIXELS \stride, 2
    WHILE_PIXELS \stride, 1
    RELEASE 20
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

FILTER_3X3 cm_helium_filter_3x3_s1, 1
FILTER_3X3 cm_helium_filter_3x3_s2, 2

#endif
