/* cm_resize_bilinear. common/resize.c is the same in C. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

    .equ BITS, 11                   /* CM_RESIZE_BITS */

/* Of cm_resize_layer, which is released and so never changes. */
    .equ RESIZE_ROW_TAPS, 0
    .equ RESIZE_COLUMN_TAPS, 4
    .equ RESIZE_INPUT_HEIGHT, 12
    .equ RESIZE_INPUT_WIDTH, 16
    .equ RESIZE_OUTPUT_HEIGHT, 20

/* The stack frame. Its first four words are read together. */
    .equ TAPS_END, 16
    .equ ROW_TAPS, 20
    .equ ROWS_LEFT, 24
    .equ BATCHES_LEFT, 28
    .equ LAYER, 32
    .equ IMAGE, 36
    .equ FRAME, 40

/* r0 r1 above, r3 r4 below, r2 output, r5 moving output, r6 column taps, r7 r8 r9 r10 weights,
 * r11 channels, r12 1 */
.macro RESIZE name, ties_away
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE    r0, r1
    RESERVE (FRAME - 8)
    ldm     r0, {r3-r8, r10, r11}   /* cm_resize_layer */
    add     r10, r10, r10, lsl #1
    add     r10, r4, r10, lsl #2
    str     r10, [sp, #TAPS_END]
    str     r5, [sp, #BATCHES_LEFT]
    mov     r12, #1
1:  ldr     r3, [r0, #RESIZE_ROW_TAPS]
    ldr     r4, [r0, #RESIZE_OUTPUT_HEIGHT]

    /* Each row: r0 the layer, r3 its taps, r4 rows left. */
2:  ldr     r1, [r0, #RESIZE_INPUT_WIDTH]
    ldm     r3!, {r7-r9}
    strd    r3, r4, [sp, #ROW_TAPS]
    mul     r1, r1, r11
    ldr     r5, [sp, #IMAGE]
    ldr     r6, [r0, #RESIZE_COLUMN_TAPS]
    rsb     r10, r9, #1 << BITS
    mla     r7, r7, r1, r5
    mla     r8, r8, r1, r5
    stm     sp, {r7-r10}            /* above, below, and the weights of each */

3:  ldm     r6!, {r0, r1, r5}
    ldm     sp, {r7-r10}
    mla     r3, r0, r11, r8
    mla     r0, r0, r11, r7
    mla     r4, r1, r11, r8
    mla     r1, r1, r11, r7
    mul     r8, r10, r5
    lsl     r7, r10, #BITS
    mul     r10, r9, r5
    subs    r7, r7, r8
    rsb     r9, r10, r9, lsl #BITS
    mov     r5, r2
    add     r2, r2, r11
    dlstp.32 lr, r11
4:  vldrb.s32   q0, [r0], #4
    vmul.i32    q0, q0, r7
    vldrb.s32   q1, [r1], #4
    vmla.s32    q0, q1, r8
    vldrb.s32   q1, [r3], #4
    vmla.s32    q0, q1, r9
    vldrb.s32   q1, [r4], #4
    vmla.s32    q0, q1, r10
  .if \ties_away
    vqdmlah.s32 q0, q0, r12         /* takes 1 from what is negative */
  .endif
    vrshr.s32   q0, q0, #2 * BITS
    vstrb.32    q0, [r5], #4
    letp    lr, 4b
    ldr     r0, [sp, #TAPS_END]
    cmp     r6, r0
    bne     3b

    ldrd    r3, r4, [sp, #ROW_TAPS]
    ldr     r0, [sp, #LAYER]
    subs    r4, r4, #1
    bne     2b
    ldrd    r3, r4, [r0, #RESIZE_INPUT_HEIGHT]
    ldr     r1, [sp, #IMAGE]
    ldr     r5, [sp, #BATCHES_LEFT]
    mul     r3, r3, r4
    mla     r1, r3, r11, r1
    subs    r5, r5, #1
    str     r1, [sp, #IMAGE]
    str     r5, [sp, #BATCHES_LEFT]
    bne     1b
    RELEASE FRAME
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

RESIZE cm_helium_resize_bilinear, 0
RESIZE cm_helium_resize_bilinear_ties_away, 1

#endif
