/* Depthwise filters of up to 3x3, as dot products with squares of 4x4 inputs.
 *
 * VST4 interleaves four input rows, so that a word holds one channel of one column, and gathering
 * four words gives a square. At stride 1 a square serves 2x2 outputs: the right column takes the
 * weights from a word earlier, where a zero word lies, and the lower row shifts the square up.
 * Two channels go together, so that their sums are stored together.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* Writes \columns staged columns of the zero point, which is in q4. */
.macro PAD columns
    wls     lr, \columns, 8f
7:  vstrw.32    q4, [r12], #16
    vstrw.32    q4, [r12], #16
    vstrw.32    q4, [r12], #16
    vstrw.32    q4, [r12], #16
    le      lr, 7b
8:
.endm

/* Only for the functions below: it keeps r0, their cm_squares, and no other register. */
FUNCTION cm_helium_stage_squares
    SAVE    lr
    ldm     r0, {r1-r12}            /* cm_squares, up to its staged words */
    vctp.8  r10
    ldr     r10, [r0, #SQUARES_LEFT]
    vdup.8  q4, r11
    add     r1, r1, r9
    add     r2, r2, r9
    add     r3, r3, r9
    add     r4, r4, r9
    ldrd    r9, r11, [r0, #SQUARES_INSIDE]
    PAD     r10
    wls     lr, r9, 2f
1:  vpstttt
    vldrbt.8    q0, [r1]
    vldrbt.8    q1, [r2]
    vldrbt.8    q2, [r3]
    vldrbt.8    q3, [r4]
    add     r1, r1, r5
    vst40.8 {q0, q1, q2, q3}, [r12]
    add     r2, r2, r6
    vst41.8 {q0, q1, q2, q3}, [r12]
    add     r3, r3, r7
    vst42.8 {q0, q1, q2, q3}, [r12]
    add     r4, r4, r8
    vst43.8 {q0, q1, q2, q3}, [r12]!
    le      lr, 1b
2:  PAD     r11
    RESTORE pc
END_FUNCTION cm_helium_stage_squares

/* r0 r2, r4 r6, r8 r10 sums; r1 their place; r3 weights; r5 r7 steps between pairs of channels;
 * r9 tiles left; r11 the first weights; r12 pairs; q0 q1 the two channels' squares;
 * q2 q3 their weights, q4 q5 those for the right column; q6 the tile's words; q7 the pair's */

/* Pairs start at channels 0, 4, 1, 5, 8 and so on: the steps are 16, -12, 16 and 12 bytes. */
    .equ STEPS, 0x0C10F410
    .equ NONE, -1

.macro GATHER square, column, channel
    vldrw.u32   \square, [q7, #64 * (\column - 4) + 8 * \channel]
.endm

.macro NEXT_STEP
    sxtb    r7, r5
    ror     r5, r5, #8
.endm

/* ---- Stride 1. r1 points to the sums of the second column's upper pixel. ---- */

.macro STORE first, second, column, row
  .if \column != NONE
    strd    \first, \second, [r1, #128 * (\column - 1) + 64 * \row]
  .endif
.endm

/* The lower sums of columns \left and \right are still to be stored, and \next is gathered. */
.macro TWO_COLUMNS column, left, right, next
    vmladav.s8  r0, q0, q2
    STORE   r8, r10, \left, 1
  .if \column == 0
    vldrw.32    q4, [r3, #-4]
  .elseif \next == 0
    vadd.i32    q7, q7, r7
  .endif
    vmladav.s8  r2, q1, q3
    STORE   r4, r6, \right, 1
  .if \column == 0
    vldrw.32    q5, [r3, #12]
  .endif
    vmladav.s8  r4, q0, q4
    vshr.u32    q0, q0, #8
  .if \column == 0
    NEXT_STEP
  .endif
    vmladav.s8  r6, q1, q5
    vshr.u32    q1, q1, #8
    vmladav.s8  r8, q0, q2
  .if \column == 0
    strd    r4, r6, [r1, #8]!
  .else
    STORE   r4, r6, (\column + 1), 0
  .endif
  .if \next == 0
    vldrw.32    q2, [r3, #32]!
  .endif
    vmladav.s8  r10, q1, q3
    STORE   r0, r2, \column, 0
  .if \next == 0
    vldrw.32    q3, [r3, #16]
  .endif
    vmladav.s8  r4, q0, q4
    GATHER  q0, \next, 0
    vmladav.s8  r6, q1, q5
    GATHER  q1, \next, 1
.endm

.macro ONE_COLUMN column, left, right, next
    vmladav.s8  r0, q0, q2
    vshr.u32    q0, q0, #8
    STORE   r8, r10, \left, 1
    vmladav.s8  r2, q1, q3
    vshr.u32    q1, q1, #8
    STORE   r4, r6, \right, 1
    vmladav.s8  r8, q0, q2
    STORE   r0, r2, \column, 0
    GATHER  q0, \next, 0
    vmladav.s8  r10, q1, q3
    GATHER  q1, \next, 1
.endm

/* ---- Stride 2, on one row. r1 points to the first pixel's sums; q4 is the next q7. ---- */

.macro ONE_PIXEL pixel, pixels, first, second, earlier_first, earlier_second
    vmladav.s8  \first, q0, q2
  .if \pixel == 1
    strd    \earlier_first, \earlier_second, [r1, #8]!
  .else
    strd    \earlier_first, \earlier_second, [r1, #64 * ((\pixel + \pixels - 1) % \pixels)]
  .endif
  .if \pixel == \pixels - 1
    vldrw.32    q2, [r3, #32]!
    vmladav.s8  \second, q1, q3
    vldrw.32    q3, [r3, #16]
    vmov    q7, q4
    vldrw.u32   q0, [q4, #-64 * 4]
    vldrw.u32   q1, [q4, #-64 * 4 + 8]
  .else
    GATHER  q0, (2 * \pixel + 2), 0
    vmladav.s8  \second, q1, q3
    GATHER  q1, (2 * \pixel + 2), 1
  .endif
  .if \pixel == 0
    NEXT_STEP
    vadd.i32    q4, q7, r7
  .endif
.endm

/* Each tile's first pair stores stale sums, where its last pair's come later. */
.macro SQUARES name, stride, columns
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    bl      cm_helium_stage_squares
    movs    r2, #0
    vidup.u32   q6, r2, #8
    ldr     r12, [r0, #SQUARES_CHANNELS]
    adds    r0, r0, #SQUARES_STAGED
    ldm     r0, {r0, r1, r9, r11}
    vshl.i32    q6, q6, #3
    add     r0, r0, #64 * 4         /* so that offsets reach from column 0 to 10 */
    vadd.i32    q6, q6, r0
    movw    r5, #STEPS & 0xFFFF
    movt    r5, #STEPS >> 16
    cmp     r12, #8
    ite     gt
    movgt   r12, #8
    movle   r12, #4
    adds    r1, r1, #128 * (2 - \stride) - 8
1:  vmov    q7, q6
    adds    r3, r11, #4
    vldrw.32    q2, [r3]
    dls     lr, r12
    vldrw.32    q3, [r3, #16]
    mov     r7, #64 * \stride * \columns
    GATHER  q0, 0, 0
    vadd.i32    q6, q6, r7
    GATHER  q1, 0, 1
2:
  .if \stride == 2
    ONE_PIXEL 0, \columns, r0, r2, r8, r10
    ONE_PIXEL 1, \columns, r4, r6, r0, r2
    ONE_PIXEL 2, \columns, r8, r10, r4, r6
    .if \columns == 6
    ONE_PIXEL 3, \columns, r0, r2, r8, r10
    ONE_PIXEL 4, \columns, r4, r6, r0, r2
    ONE_PIXEL 5, \columns, r8, r10, r4, r6
    .endif
  .elseif \columns == 4
    TWO_COLUMNS 0, 2, 3, 2
    TWO_COLUMNS 2, 0, 1, 0
  .elseif \columns == 5
    TWO_COLUMNS 0, 2, 3, 4
    ONE_COLUMN  4, 0, 1, 2
    TWO_COLUMNS 2, 4, NONE, 0
  .else
    TWO_COLUMNS 0, 2, 3, 4
    TWO_COLUMNS 4, 0, 1, 2
    TWO_COLUMNS 2, 4, 5, 0
  .endif
    le      lr, 2b
  .if \stride == 2
    strd    r8, r10, [r1, #64 * (\columns - 1)]
  .else
    STORE   r8, r10, 2, 1
    STORE   r4, r6, 3, 1
  .endif
    sub     r1, r1, r12, lsl #3
    add     r1, r1, #128 / \stride * \columns
    subs    r9, r9, #1
    bne     1b
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

SQUARES cm_helium_squares_s1_w4, 1, 4
SQUARES cm_helium_squares_s1_w5, 1, 5
SQUARES cm_helium_squares_s1_w6, 1, 6
SQUARES cm_helium_squares_s2_w3, 2, 3
SQUARES cm_helium_squares_s2_w6, 2, 6

#endif
