/* A 3x3 filter in Thumb-1, that slides along rows of one channel, straight from the input.
 *
 * Each input is loaded once a row, less its zero point, and added to every window that holds it.
 * So padding is simply left out, and after a ReLU so is an input at the zero point.
 */
#include "../include/cm_asm.inc"
#include "cm_thumb.inc"

#if CM_ON_DEVICE && CM_PORTABLE

/* r0 r1 r2 the ends of the three input rows, r3 the column as an offset from those, r4 its stride,
 * r5 input, r6 spare, r7 sums, r8 r9 r10 the open windows from the oldest, r11 r12 lr the kernel's
 * middle column. Its other columns are on the stack. */

    .equ AT_LEFT, 0
    .equ AT_RIGHT, 12
    .equ AT_ZERO_POINT, 24
    .equ AT_ROWS_LEFT, 28
    .equ AT_ROW_STEP, 32
    .equ AT_FIRST_COLUMN, 36
    .equ AT_PADS_LEFT, 40
    .equ AT_PADS_RIGHT, 44
    .equ FRAME, 52

/* Of the weights at r2. `offset` is from the middle input row, and 0 if this one is padding. */
.macro KERNEL_ROW row, middle, offset
  .ifnb \offset
    movs    r3, #0
    movs    r5, #0
    movs    r6, #0
    cmp     \offset, #0
    beq     9f
  .endif
    ldrb    r3, [r2, #3 * \row]
    ldrb    r5, [r2, #3 * \row + 1]
    ldrb    r6, [r2, #3 * \row + 2]
    sxtb    r3, r3
    sxtb    r5, r5
    sxtb    r6, r6
9:  str     r3, [sp, #AT_LEFT + 4 * \row]
    mov     \middle, r5
    str     r6, [sp, #AT_RIGHT + 4 * \row]
.endm

.macro INPUT rectified, row, end, weight, left, middle, right
    ldrsb   r5, [\end, r3]
  .if \rectified
    adds    r5, #128
    SKIP_IF_ZERO 9f
  .else
    ldr     r6, [sp, #AT_ZERO_POINT]
    subs    r5, r5, r6
  .endif
  .ifnb \left
    ldr     r6, [sp, #AT_LEFT + 4 * \row]
    muls    r6, r5, r6
    add     \left, r6
  .endif
  .ifnb \middle
    mov     r6, \weight
    muls    r6, r5, r6
    add     \middle, r6
  .endif
  .ifnb \right
    ldr     r6, [sp, #AT_RIGHT + 4 * \row]
    muls    r6, r5, r6
    add     \right, r6
  .endif
9:
.endm

/* Adds a column to the windows in which it is on the left, in the middle and on the right. */
.macro COLUMN rectified, left, middle, right
    INPUT   \rectified, 0, r0, r11, \left, \middle, \right
    INPUT   \rectified, 1, r1, r12, \left, \middle, \right
    INPUT   \rectified, 2, r2, lr, \left, \middle, \right
.endm

.macro STORE_OLDEST
    mov     r6, r8
    stm     r7!, {r6}
.endm

.macro SLIDE name, stride, rectified
FUNCTION \name
    SAVE_REGISTERS FRAME
    ldr     r4, [r0, #CHANNEL_RUN_ABOVE]
    ldr     r7, [r0, #CHANNEL_RUN_BELOW]
    KERNEL_ROW 0, r11, r4
    KERNEL_ROW 1, r12
    KERNEL_ROW 2, lr, r7
  .if !\rectified
    ldr     r3, [r0, #CHANNEL_RUN_ZERO_POINT]
    str     r3, [sp, #AT_ZERO_POINT]
  .endif
    ldr     r3, [r0, #CHANNEL_RUN_ROW_STEP]
    str     r3, [sp, #AT_ROW_STEP]
    ldr     r3, [r0, #CHANNEL_RUN_PADS_LEFT]
    str     r3, [sp, #AT_PADS_LEFT]
  .if \stride == 1
    ldr     r3, [r0, #CHANNEL_RUN_PADS_RIGHT]
    str     r3, [sp, #AT_PADS_RIGHT]
  .endif
    ldr     r3, [r0, #CHANNEL_RUN_ROW_BYTES]
    adds    r1, r1, r3
    rsbs    r3, r3, #0
    str     r3, [sp, #AT_FIRST_COLUMN]
    ldr     r3, [r0, #CHANNEL_RUN_START]
    adds    r1, r1, r3
    adds    r2, r1, r7
    subs    r3, r1, r4
    ldr     r4, [r0, #CHANNEL_RUN_COLUMN_STRIDE]
    ldr     r5, [r0, #CHANNEL_RUN_ROWS]
    ldr     r7, [r0, #CHANNEL_RUN_SUMS]
    movs    r0, r3

1:  str     r5, [sp, #AT_ROWS_LEFT]
    ldr     r3, [sp, #AT_FIRST_COLUMN]
    movs    r6, #0
    mov     r8, r6
    mov     r9, r6
    ldr     r6, [sp, #AT_PADS_LEFT]
    cmp     r6, #0
    bne     2f
    COLUMN  \rectified, left=r8
    adds    r3, r3, r4
  .if \stride == 1
2:  COLUMN  \rectified, left=r9, middle=r8
    adds    r3, r3, r4
    beq     4f
3:  movs    r6, #0
    mov     r10, r6
    COLUMN  \rectified, left=r10, middle=r9, right=r8
    STORE_OLDEST
    mov     r8, r9
    mov     r9, r10
    adds    r3, r3, r4
    bne     3b
    ldr     r6, [sp, #AT_PADS_RIGHT]
    cmp     r6, #0
    beq     5f
  .else
2:  COLUMN  \rectified, middle=r8
    adds    r3, r3, r4
    beq     4f
    COLUMN  \rectified, left=r9, right=r8
    STORE_OLDEST
    mov     r8, r9
    movs    r6, #0
    mov     r9, r6
    adds    r3, r3, r4
    bne     2b
    b       5f
  .endif
4:  STORE_OLDEST

5:  ldr     r5, [sp, #AT_ROWS_LEFT]
    subs    r5, #1
    beq     6f
    ldr     r6, [sp, #AT_ROW_STEP]
    adds    r0, r0, r6
    adds    r1, r1, r6
    adds    r2, r2, r6
    b       1b
6:  RESTORE_AND_RETURN FRAME
END_FUNCTION \name
.endm

    SLIDE cm_thumb_3x3_s1, 1, 0
    SLIDE cm_thumb_3x3_s2, 2, 0
    SLIDE cm_thumb_3x3_s1_skipping, 1, 1
    SLIDE cm_thumb_3x3_s2_skipping, 2, 1

#endif
