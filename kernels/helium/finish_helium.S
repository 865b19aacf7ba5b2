/* From sums to int8, in units of eight channels of one pixel. families/finishing.py has the maths.
 *
 * A unit's sums come as four even channels and then four odd ones, and narrowing interleaves them.
 * Its head multiplies and its tail narrows and stores. Each head runs among the tail of the unit
 * before, so that no pipe waits; after the last unit, one more head runs on sums that nothing uses.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

    .equ FULL, 0
    .equ CLAMPED, 1
    .equ RECTIFIED, 2               /* this and the next have a scale for each channel */
    .equ SIGNED, 3

/* r5 shifts, r8 offset, r9 ceiling, r10 lift, r11 factor, r12 multipliers;
 * q0-q2 even channels of successive units, q3 odd channels */

.macro LOAD_FINISH kind, first_channel
    ldm     r0, {r5, r8-r12}
  .if \kind >= RECTIFIED
    add     r5, r5, \first_channel
    add     r12, r12, \first_channel, lsl #2
  .else
    ldr     r12, [r12]
    vdup.32 q4, r11
  .endif
.endm

/* Each of these does nothing if the unit is `none`. */
.macro NARROW kind, half, unit, values
  .ifnc \unit, none
    .if \kind == FULL || \kind == SIGNED
    vqmovn\half\().s32  \unit, \values
    .else
    vqmovun\half\().s32 \unit, \values
    .endif
  .endif
.endm

.macro ON unit, operation, operand
  .ifnc \unit, none
    \operation  \unit, \unit, \operand
  .endif
.endm

.macro CLAMP_ABOVE kind, unit
  .ifnc \unit, none
    .if \kind == FULL
    vqmovnb.s16 \unit, \unit
    .elseif \kind == SIGNED
    vqadd.s16   \unit, \unit, r8
    .else
    vqadd.u16   \unit, \unit, r9
    .endif
  .endif
.endm

/* The steps that only SIGNED has. Adding 2 x / 2^32, rounded down, takes 1 from a negative x. */
.macro AWAY_FROM_ZERO kind, values
  .if \kind == SIGNED
    vqdmlah.s32 \values, \values, r11
  .endif
.endm

.macro TO_BYTES kind, unit
  .ifnc \unit, none
    .if \kind == SIGNED
    vqmovunb.s16 \unit, \unit
    .endif
  .endif
.endm

.macro LIFT kind, unit
  .if \kind == SIGNED
    ON      \unit, vqadd.u8, r9
  .endif
  .if \kind != FULL
    ON      \unit, vadd.i16, r10
  .endif
.endm

/* ---- Three pixels at a time, along their channels ----
 *
 * r0-r2 outputs, r3 triples left, r4 r6 r7 sums; q4 factors, or q4 q5 multipliers and q6 q7 shifts
 */

.macro STORE_ALONG unit, output
  .ifnc \unit, none
    vstrb.16    \unit, [\output], #8
  .endif
.endm

/* The head of \unit and the tail of \last. \pixel is the unit's, from 0 to 2. */
.macro UNIT_ALONG kind, pixel, unit, sums, last, output
    vldrw.32    \unit, [\sums], #16
  .if \kind < RECTIFIED
    NARROW  \kind, t, \last, q3
    vqrdmulh.s32 \unit, \unit, r12
    vldrw.32    q3, [\sums], #16
    vqrdmlash.s32 \unit, q4, r8
    CLAMP_ABOVE \kind, \last
    vqrdmulh.s32 q3, q3, r12
    .if \kind == FULL
    NARROW  \kind, b, \unit, \unit
    STORE_ALONG \last, \output
    .else
    LIFT    \kind, \last
    STORE_ALONG \last, \output
    NARROW  \kind, b, \unit, \unit
    .endif
    vqrdmlash.s32 q3, q4, r8
  .else
    .ifnc \last, none
    vrshl.s32   q3, q3, q7
    .endif
    .if \pixel == 0
    vldrb.s32   q6, [r5], #4
    .endif
    vqrdmulh.s32 \unit, \unit, q4
    NARROW  \kind, t, \last, q3
    vldrw.32    q3, [\sums], #16
    AWAY_FROM_ZERO \kind, \unit
    .if \kind == SIGNED
    CLAMP_ABOVE \kind, \last
    .else
    vrshl.s32   \unit, \unit, q6
    .endif
    .if \pixel == 0
    vldrw.32    q5, [r12], #16
    .endif
    vqrdmulh.s32 q3, q3, q5
    .if \kind == SIGNED
    TO_BYTES \kind, \last
    AWAY_FROM_ZERO \kind, q3
    vrshl.s32   \unit, \unit, q6
    .else
    CLAMP_ABOVE \kind, \last
    .endif
    .if \pixel == 0
    vldrb.s32   q7, [r5], #4
    .elseif \pixel == 2
    vldrw.32    q4, [r12], #16
    .endif
    LIFT    \kind, \last
    STORE_ALONG \last, \output
    NARROW  \kind, b, \unit, \unit
  .endif
.endm

.macro FINISH_TRIPLES name, kind
FUNCTION \name
    SAVE    r4-r11, lr
  .if \kind >= RECTIFIED
    SAVE_VECTORS d8-d15
  .else
    SAVE_VECTORS d8-d9
  .endif
    ldr     r2, [r1, #SUM_TRIPLES_FIRST_CHANNEL]
    LOAD_FINISH \kind, r2
    ldm     r1, {r0-r4, lr}         /* cm_sum_triples, up to its units */
    /* From the end of the third pixel to the next triple. */
    sub     r6, r2, lr, lsl #5
    sub     r7, r1, lr, lsl #3
    SAVE    r6, r7
    SAVE    r1, r2, r5, r12, lr
1:  add     r6, r4, r2
    add     r7, r6, r2
    add     r2, r0, r1, lsl #1
    add     r1, r1, r0
  .if \kind >= RECTIFIED
    vldrw.32    q4, [r12], #16
  .endif
    dls     lr, lr
    UNIT_ALONG \kind, 0, q0, r4, none
2:  UNIT_ALONG \kind, 1, q1, r6, q0, r0
    UNIT_ALONG \kind, 2, q2, r7, q1, r1
    UNIT_ALONG \kind, 0, q0, r4, q2, r2
    le      lr, 2b
    subs    r3, r3, #1
    beq     3f
    ldrd    r4, r0, [sp, #20]
    add     r4, r4, r7
    add     r0, r0, r2
    ldm     sp, {r1, r2, r5, r12, lr}
    b       1b
3:  RELEASE 28
  .if \kind >= RECTIFIED
    RESTORE_VECTORS d8-d15
  .else
    RESTORE_VECTORS d8-d9
  .endif
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

FINISH_TRIPLES cm_helium_finish_triples_full, FULL
FINISH_TRIPLES cm_helium_finish_triples_clamped, CLAMPED
FINISH_TRIPLES cm_helium_finish_triples_rectified, RECTIFIED
FINISH_TRIPLES cm_helium_finish_triples_signed, SIGNED

/* ---- Eight channels at a time, down pairs of pixels, with a bias ----
 *
 * r0 r1 outputs, r3 channels left, r4 sums, r6 the outputs' step, r7 biases; q6 q7 biases;
 * q4 factors, or q4 q5 multipliers and q2 shifts
 */

.macro STORE_DOWN unit, output
  .ifnc \unit, none
    .if is_whole
    vstrb.16    \unit, [\output]
    .else
    vpst
    vstrbt.16   \unit, [\output]
    .endif
  .endif
.endm

.macro STEP_DOWN unit, output
  .ifnc \unit, none
    add     \output, \output, r6
  .endif
.endm

/* The head of \unit and the tail of \last. r4 points to the sums of a pair's second pixel. */
.macro UNIT_DOWN kind, unit, is_first, last, output
  .if \is_first == 0
    vldrw.32    \unit, [r4, #128]!
  .else
    vldrw.32    \unit, [r4, #-64]
  .endif
  .if \kind < RECTIFIED
    NARROW  \kind, t, \last, q3
    STEP_DOWN \last, \output
    vadd.i32    \unit, \unit, q6
    vldrw.32    q3, [r4, #16 - 64 * \is_first]
    vqrdmulh.s32 \unit, \unit, r12
    vadd.i32    q3, q3, q7
    vqrdmlash.s32 \unit, q4, r8
    CLAMP_ABOVE \kind, \last
    vqrdmulh.s32 q3, q3, r12
    .if \kind == FULL
    NARROW  \kind, b, \unit, \unit
    STORE_DOWN \last, \output
    .else
    LIFT    \kind, \last
    STORE_DOWN \last, \output
    NARROW  \kind, b, \unit, \unit
    .endif
    vqrdmlash.s32 q3, q4, r8
  .else
    .ifnc \last, none
    vrshl.s32   q3, q3, q2
    .endif
    vmla.s32    \unit, q6, r11
    NARROW  \kind, t, \last, q3
    vldrb.s32   q2, [r5]
    vqrdmulh.s32 \unit, \unit, q4
    vldrw.32    q3, [r4, #16 - 64 * \is_first]
    AWAY_FROM_ZERO \kind, \unit
    CLAMP_ABOVE \kind, \last
    vmla.s32    q3, q7, r11
    TO_BYTES \kind, \last
    STEP_DOWN \last, \output
    vrshl.s32   \unit, \unit, q2
    vqrdmulh.s32 q3, q3, q5
    LIFT    \kind, \last
    STORE_DOWN \last, \output
    AWAY_FROM_ZERO \kind, q3
    NARROW  \kind, b, \unit, \unit
    vldrb.s32   q2, [r5, #4]
  .endif
.endm

.macro UNITS_DOWN kind, whole
    .set is_whole, \whole
    dls     lr, lr
    UNIT_DOWN \kind, q0, 0, none
9:  UNIT_DOWN \kind, q1, 1, q0, r1
    UNIT_DOWN \kind, q0, 0, q1, r0
    le      lr, 9b
.endm

.macro FINISH_PAIRS name, kind
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    ldr     r2, [r1, #SUM_PAIRS_FIRST_CHANNEL]
    LOAD_FINISH \kind, r2
    ldm     r1, {r0, r1, r3, r4, r6, r7, lr}  /* cm_sum_pairs, up to its pairs */
    subs    r0, r0, r6              /* each store steps first */
    add     r7, r7, r2, lsl #2
    add     r1, r1, r0
    subs    r4, r4, #64
    SAVE    r0, r1, r4, lr
1:  vldrw.32    q6, [r7], #16
    subs    r3, r3, #8
    vldrw.32    q7, [r7], #16
  .if \kind >= RECTIFIED
    vldrw.32    q4, [r12], #16
    vldrw.32    q5, [r12], #16
  .endif
    blt     2f
    UNITS_DOWN \kind, 1
    beq     3f
    ldm     sp, {r0, r1, r4, lr}
    adds    r5, r5, #8
    adds    r0, r0, #8
    adds    r1, r1, #8
    adds    r4, r4, #32
    b       1b
2:  adds    r3, r3, #8
    vctp.16 r3
    UNITS_DOWN \kind, 0
3:  RELEASE 16
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

FINISH_PAIRS cm_helium_finish_pairs_full, FULL
FINISH_PAIRS cm_helium_finish_pairs_clamped, CLAMPED
FINISH_PAIRS cm_helium_finish_pairs_rectified, RECTIFIED
FINISH_PAIRS cm_helium_finish_pairs_signed, SIGNED

#endif
