/* Depthwise filters of any window, on int16 inputs and weights. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 arguments, r1 weights, r2 address, r4 r5 windows, r6 offset of the tap, r7 taps after the
 * first, r8 pixel, r9 channels left, r10 r11 sums, r12 next offset;
 * q0-q3 sums, q4 weights, q5 inputs, q6 q7 products, or for long sums q7 2^16 */

/* Eight channels. */
.macro PRODUCTS starts, even, odd
  .if \starts
    vmullb.s16  \even, q5, q4
    vmullt.s16  \odd, q5, q4
  .else
    vmullb.s16  q6, q5, q4
    vadd.i32    \even, \even, q6
    vmullt.s16  q7, q5, q4
    vadd.i32    \odd, \odd, q7
  .endif
.endm

.macro TAP starts, pixels
    vldrh.16    q4, [r1], #16
    adds    r2, r4, r6
    vldrh.16    q5, [r2]
    PRODUCTS \starts, q0, q1
  .if \pixels == 2
    adds    r2, r5, r6
    vldrh.16    q5, [r2]
    PRODUCTS \starts, q2, q3
  .endif
.endm

/* Four channels. No instruction adds 64-bit lanes, so \whole sums the products modulo 2^32, and
 * \high their high halves. What their low halves carried follows from the difference. */
.macro LONG_PRODUCTS starts, whole, high
  .if \starts
    vmul.i32    \whole, q5, q4
    vshr.s32    \high, \whole, #16
  .else
    vmul.i32    q6, q5, q4
    vadd.i32    \whole, \whole, q6
    vmulh.s32   q6, q6, q7
    vadd.i32    \high, \high, q6
  .endif
.endm

.macro LONG_TAP starts, pixels
    vldrh.s32   q4, [r1], #8
    adds    r2, r4, r6
    vldrh.s32   q5, [r2]
    LONG_PRODUCTS \starts, q0, q1
  .if \pixels == 2
    adds    r2, r5, r6
    vldrh.s32   q5, [r2]
    LONG_PRODUCTS \starts, q2, q3
  .endif
.endm

/* VST2 interleaves even and odd channels, or low and high words. */
.macro STORE words, first, second, sums
  .if \words == 2
    vshl.i32    q6, \second, #16
    vsub.i32    q6, \first, q6
    vshr.u32    q6, q6, #16
    vadd.i32    \second, \second, q6
    vshr.s32    \second, \second, #16
  .endif
    vst20.32    {\first, \second}, [\sums]
    vst21.32    {\first, \second}, [\sums]!
.endm

/* All the channels of the next \pixels pixels. */
.macro PIXELS pixels, channels, words, tap
    ldrd    r1, r10, [r0, #FILTER_WEIGHTS]
    ldrd    r11, r2, [r0, #FILTER_BLOCK]
    ldr     r4, [r0, #FILTER_STAGED]
    mla     r4, r8, r2, r4
    lsl     r11, r11, #1 + \words
    mla     r10, r8, r11, r10
  .if \pixels == 2
    adds    r5, r4, r2
    add     r11, r10, r11
  .endif
    ldr     r9, [r0, #FILTER_CHANNELS]
    add     r8, r8, #\pixels

7:  ldr     r12, [r0, #FILTER_TAP_OFFSETS]
    movs    r6, #0                  /* the first tap's offset */
    \tap    1, \pixels
    wls     lr, r7, 9f
8:  ldr     r6, [r12, #4]!
    \tap    0, \pixels
    le      lr, 8b
9:  STORE   \words, q0, q1, r10
    adds    r4, r4, #2 * \channels
  .if \pixels == 2
    STORE   \words, q2, q3, r11
    adds    r5, r5, #2 * \channels
  .endif
    subs    r9, r9, #\channels
    bgt     7b
.endm

/* Two pixels at a time, and then the odd one. */
.macro DEPTHWISE name, channels, words, tap
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    ldr     r7, [r0, #FILTER_TAPS]
    subs    r7, r7, #1
    mov     r8, #0
  .if \words == 2
    vmov.i32    q7, #1 << 16        /* VMULH by it shifts, in the pipe that is free */
  .endif
1:  ldr     r2, [r0, #FILTER_PIXELS]
    sub     r2, r2, r8
    cmp     r2, #1
    ble     2f
    PIXELS  2, \channels, \words, \tap
    b       1b
2:  blt     3f
    PIXELS  1, \channels, \words, \tap
3:  RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

DEPTHWISE cm_helium_depthwise_x16w16, 8, 1, TAP
DEPTHWISE cm_helium_depthwise_x16w16_long, 4, 2, LONG_TAP

#endif
