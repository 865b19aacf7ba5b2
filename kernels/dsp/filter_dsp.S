/* Depthwise filters on the 16-bit multiplies. */
#include "../include/cm_asm.inc"

#if CM_DSP

/* Any window: one pixel by four channels. */
FUNCTION cm_dsp_filter
    SAVE    r0, r4-r11, lr
    RESERVE 8                       /* pixel, channel; then the arguments */
    movs    r4, #0
    mov     r6, r0
1:  movs    r5, #0
    ldr     r12, [r6, #FILTER_WEIGHTS]
2:  strd    r4, r5, [sp]
    ldr     r11, [r6, #FILTER_STAGED]
    ldrd    r1, r0, [r6, #FILTER_BLOCK]
    mla     r11, r4, r0, r11
    add     r11, r11, r5
    ldr     r9, [r6, #FILTER_SUMS]
    mla     r1, r4, r1, r5
    add     r9, r9, r1, lsl #2
    ldrd    r10, lr, [r6, #FILTER_TAP_OFFSETS]
    movs    r0, #0
    movs    r1, #0
    movs    r2, #0
    movs    r3, #0
3:  ldr     r4, [r10], #4
    ldr     r5, [r12], #4
    ldr     r4, [r11, r4]
    sxtb16  r7, r5
    sxtb16  r6, r4
    smlabb  r0, r6, r7, r0
    smlatt  r2, r6, r7, r2
    sxtb16  r6, r4, ror #8
    sxtb16  r7, r5, ror #8
    smlabb  r1, r6, r7, r1
    smlatt  r3, r6, r7, r3
    subs    lr, lr, #1
    bne     3b
    stm     r9, {r0-r3}
    ldm     sp, {r4-r6}
    ldrd    r0, r1, [r6, #FILTER_PIXELS]
    adds    r5, r5, #4
    cmp     r5, r1
    blt     2b
    adds    r4, r4, #1
    cmp     r4, r0
    blt     1b
    RELEASE 12
    RESTORE r4-r11, pc
END_FUNCTION cm_dsp_filter

/* 3x3 windows: one channel at a time slides along the row with its weights in registers, so that
 * each input is loaded once for the three windows that hold it.
 *
 * r0-r2 sums in turn, r3 input, r4 offset of the column, counting up to 0,
 * r5-r7 ends of the staged rows, lr end of the sums, and the weights as (bottom, top) halves:
 * r8 taps (0, 2), r9 (1, 3), r10 (4, 6), r11 (5, 7), r12 (8, bytes between columns)
 */

/* One column: the left of the window in \starts, the middle of \goes_on, the right of \ends. */
.macro COLUMN starts, goes_on, ends
    ldrsb   r3, [r5, r4]
  .ifnc \starts, none
    smulbb  \starts, r3, r8
  .endif
  .ifnc \goes_on, none
    smlabb  \goes_on, r3, r9, \goes_on
  .endif
  .ifnc \ends, none
    smlabt  \ends, r3, r8, \ends
  .endif
    ldrsb   r3, [r6, r4]
  .ifnc \starts, none
    smlabt  \starts, r3, r9, \starts
  .endif
  .ifnc \goes_on, none
    smlabb  \goes_on, r3, r10, \goes_on
  .endif
  .ifnc \ends, none
    smlabb  \ends, r3, r11, \ends
  .endif
    ldrsb   r3, [r7, r4]
  .ifnc \starts, none
    smlabt  \starts, r3, r10, \starts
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

/* Stores a finished sum, and leaves the loop after the last column, whose offset is 0. */
.macro FINISH sum, stride
    str     \sum, [lr, r4, lsl #(3 - \stride)]
    NEXT_COLUMN
.endm

.macro FILTER_3X3 name, stride
FUNCTION \name
    SAVE    r4-r11, lr
    ldrd    r5, r1, [r0, #FILTER_STAGED]
    ldrd    r2, lr, [r0, #FILTER_WEIGHTS]
    ldrd    r3, r4, [r0, #FILTER_BLOCK]
    ldrd    r8, r9, [r0, #FILTER_PIXELS]
    sub     r8, r8, #1
    mul     r6, r8, r3
    add     lr, lr, r6, lsl #2
    mul     r4, r8, r4
    add     r4, r4, r3, lsl #1      /* the last column */
    add     r5, r5, r4
    add     r6, r5, r1
    add     r7, r6, r1
    negs    r4, r4
    add     r9, r5, r9
    SAVE    r2, r3, r4, r9          /* weights, block, first offset, r5 after the last channel */
    mov     r0, r2

    /* Each channel: r0 weights, r3 block, r4 first offset. */
1:  ldm     r0!, {r9, r11, r12}
    str     r0, [sp]
    sxtb16  r8, r9
    sxtb16  r9, r9, ror #8
    sxtb16  r10, r11
    sxtb16  r11, r11, ror #8
    sxtb    r12, r12
    pkhbt   r12, r12, r3, lsl #16
    COLUMN  r0, none, none
    NEXT_COLUMN
  .if \stride == 1
    COLUMN  r1, r0, none
    NEXT_COLUMN
2:  COLUMN  r2, r1, r0
    FINISH  r0, 1
    bgt     3f
    COLUMN  r0, r2, r1
    FINISH  r1, 1
    bgt     3f
    COLUMN  r1, r0, r2
    FINISH  r2, 1
    ble     2b
  .else
2:  COLUMN  none, r0, none
    NEXT_COLUMN
    COLUMN  r1, none, r0
    FINISH  r0, 2
    bgt     3f
    COLUMN  none, r1, none
    NEXT_COLUMN
    COLUMN  r0, none, r1
    FINISH  r1, 2
    ble     2b
  .endif
3:  ldm     sp, {r0, r3, r4, r8}
    adds    r5, r5, #1
    adds    r6, r6, #1
    adds    r7, r7, #1
    add     lr, lr, #4
    cmp     r5, r8
    bne     1b
    RELEASE 16
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

FILTER_3X3 cm_dsp_filter_3x3_s1, 1
FILTER_3X3 cm_dsp_filter_3x3_s2, 2

#endif
