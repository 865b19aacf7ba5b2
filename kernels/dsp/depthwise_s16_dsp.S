/* Depthwise filters on int16 inputs and weights. */
#include "../include/cm_asm.inc"

#if CM_DSP

/* Any window: one pixel by four channels, or by two with long sums.
 *
 * r0-r3 sums, r4 r5 inputs, r6 r7 weights, r8 window, r9 next sums, r10 next offset,
 * r11 end of the offsets, r12 packed weights, lr channels left
 */

/* The first tap's offset is 0. */
.macro FIRST_TAP words
  .if \words == 1
    ldrd    r4, r5, [r8]
    ldrd    r6, r7, [r12], #8
    smulbb  r0, r4, r6
    smultt  r1, r4, r6
    smulbb  r2, r5, r7
    smultt  r3, r5, r7
  .else
    ldr     r4, [r8]
    ldr     r6, [r12], #4
    smulbb  r0, r4, r6
    smultt  r2, r4, r6
    asrs    r1, r0, #31
    asrs    r3, r2, #31
  .endif
.endm

.macro NEXT_TAP words
    ldr     r4, [r10], #4
  .if \words == 1
    ldrd    r6, r7, [r12], #8
    add     r4, r4, r8
    ldrd    r4, r5, [r4]
    smlabb  r0, r4, r6, r0
    smlatt  r1, r4, r6, r1
    smlabb  r2, r5, r7, r2
    smlatt  r3, r5, r7, r3
  .else
    ldr     r6, [r12], #4
    ldr     r4, [r8, r4]
    smlalbb r0, r1, r4, r6
    smlaltt r2, r3, r4, r6
  .endif
.endm

.macro DEPTHWISE name, words
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE 8                       /* offsets after the first, pixel; then the arguments */
    ldrd    r10, r11, [r0, #FILTER_TAP_OFFSETS]
    add     r11, r10, r11, lsl #2
    add     r10, r10, #4
    movs    r1, #0
1:  strd    r10, r1, [sp]
    ldr     r8, [r0, #FILTER_STAGED]
    ldrd    r12, r9, [r0, #FILTER_WEIGHTS]
    ldrd    r2, r3, [r0, #FILTER_BLOCK]
    ldr     lr, [r0, #FILTER_CHANNELS]
    mla     r8, r1, r3, r8
    muls    r2, r1, r2
    add     r9, r9, r2, lsl #1 + \words
2:  FIRST_TAP \words
    cmp     r10, r11
    beq     4f
3:  NEXT_TAP \words
    cmp     r10, r11
    bne     3b
4:  ldr     r10, [sp]
    stm     r9!, {r0-r3}
    add     r8, r8, #8 / \words
    subs    lr, lr, #4 / \words
    bgt     2b
    ldrd    r1, r0, [sp, #4]
    ldr     r2, [r0, #FILTER_PIXELS]
    adds    r1, r1, #1
    cmp     r1, r2
    blt     1b
    RELEASE 12
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

DEPTHWISE cm_dsp_depthwise_x16w16, 1
DEPTHWISE cm_dsp_depthwise_x16w16_long, 2

/* 3x3 windows: one channel at a time slides along the row with its weights in registers. A
 * column's upper two inputs share a word, so that one SMLAD multiplies both.
 *
 * r0-r2 sums in turn, r3 inputs, r4 offset of the column, counting up to 0,
 * r5-r7 ends of the staged rows, lr end of the sums, and the weights as (bottom, top) halves:
 * r8 taps (0, 3), r9 (1, 4), r10 (2, 5), r11 (6, 7), r12 (8, bytes between columns)
 */

/* One column: the left of the window in \starts, the middle of \goes_on, the right of \ends. */
.macro COLUMN spare, starts, goes_on, ends
    ldrh    r3, [r5, r4]
    ldrh    \spare, [r6, r4]
    pkhbt   r3, r3, \spare, lsl #16
  .ifnc \starts, none
    smuad   \starts, r3, r8
  .endif
  .ifnc \goes_on, none
    smlad   \goes_on, r3, r9, \goes_on
  .endif
  .ifnc \ends, none
    smlad   \ends, r3, r10, \ends
  .endif
    ldrh    r3, [r7, r4]
  .ifnc \starts, none
    smlabb  \starts, r3, r11, \starts
  .endif
  .ifnc \goes_on, none
    smlabt  \goes_on, r3, r11, \goes_on
  .endif
  .ifnc \ends, none
    smlabb  \ends, r3, r12, \ends
  .endif
.endm

.macro NEXT_COLUMN
    adds    r4, r4, r12, asr #16
.endm

/* Stores a finished sum, and leaves "greater" after the last column, whose offset is 0. */
.macro FINISH sum, stride
    str     \sum, [lr, r4, lsl #(2 - \stride)]
    NEXT_COLUMN
.endm

.macro DEPTHWISE_3X3 name, stride
FUNCTION \name
    SAVE    r4-r11, lr
    ldrd    r5, r1, [r0, #FILTER_STAGED]
    ldrd    r2, lr, [r0, #FILTER_WEIGHTS]
    ldrd    r3, r4, [r0, #FILTER_BLOCK]
    ldrd    r8, r9, [r0, #FILTER_PIXELS]
    lsls    r3, r3, #1
    sub     r8, r8, #1
    mul     r6, r8, r3
    add     lr, lr, r6, lsl #1
    mul     r4, r8, r4
    add     r4, r4, r3, lsl #1      /* the last column */
    add     r5, r5, r4
    add     r6, r5, r1
    add     r7, r6, r1
    negs    r4, r4
    add     r9, r5, r9, lsl #1
    SAVE    r2, r3, r4, r9          /* weights, column, first offset, r5 after the last channel */
    mov     r0, r2

    /* Each channel: r0 weights, r3 bytes between columns, r4 first offset. */
1:  ldm     r0!, {r8-r12}
    str     r0, [sp]
    pkhbt   r12, r12, r3, lsl #16
    COLUMN  r0, r0, none, none
    NEXT_COLUMN
  .if \stride == 1
    COLUMN  r1, r1, r0, none
    NEXT_COLUMN
2:  COLUMN  r2, r2, r1, r0
    FINISH  r0, 1
    bgt     3f
    COLUMN  r0, r0, r2, r1
    FINISH  r1, 1
    bgt     3f
    COLUMN  r1, r1, r0, r2
    FINISH  r2, 1
    ble     2b
  .else
2:  COLUMN  r2, none, r0, none
    NEXT_COLUMN
    COLUMN  r2, r1, none, r0
    FINISH  r0, 2
    bgt     3f
    COLUMN  r2, none, r1, none
    NEXT_COLUMN
    COLUMN  r2, r0, none, r1
    FINISH  r1, 2
    ble     2b
  .endif
3:  ldm     sp, {r0, r3, r4, r8}
    adds    r5, r5, #2
    adds    r6, r6, #2
    adds    r7, r7, #2
    add     lr, lr, #4
    cmp     r5, r8
    bne     1b
    RELEASE 16
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

DEPTHWISE_3X3 cm_dsp_depthwise_x16w16_3x3_s1, 1
DEPTHWISE_3X3 cm_dsp_depthwise_x16w16_3x3_s2, 2

#endif
