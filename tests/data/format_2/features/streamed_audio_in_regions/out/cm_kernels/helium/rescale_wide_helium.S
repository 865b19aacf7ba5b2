/* From int32 sums to int16 or int8, a few channels at a time down all the pixels.
 *
 * Eight channels that all shift right go together: VLD2 splits even from odd, and narrowing puts
 * them back. Others need registers for a left shift or a clamp, so they go in fours. VRSHL rounds
 * ties up, which is right under a ReLU; otherwise negative values lose 1 first.
 */
#include "../include/cm_asm.inc"

#if CM_HELIUM

    .equ RELU, 0
    .equ SIGNED, 1
    .equ CLAMPED, 2
    .equ INT8, 3

/* The stack frame, which starts with eight copies of a tensor's one multiplier and shift. */
    .equ SHIFTS, 32
    .equ LIMITS, 40
    .equ FRAME, 48

/* r0 1, r1 r2 moving sums and output, r3 shifts, r4 sums, r5 its stride, r6 output, r7 its stride,
 * r8 pixels, r9 channels left, r10 biases, r11 multipliers, r12 1 if they are per channel or 0 */

.macro NEXT_CHANNELS kind, log_count
    add     r3, r3, r12, lsl #\log_count
    add     r11, r11, r12, lsl #\log_count + 2
    adds    r4, r4, #4 << \log_count
  .if \kind == INT8
    adds    r6, r6, #1 << \log_count
  .else
    adds    r6, r6, #2 << \log_count
  .endif
    subs    r9, r9, #1 << \log_count
.endm

.macro AWAY_FROM_ZERO kind, values, comparison, limit
  .if \kind != RELU
    vpt.s32     \comparison, \values, \limit
    vsubt.i32   \values, \values, r0
  .endif
.endm

/* q0 q1 values, q2 q3 biases, q4 q5 multipliers, q6 q7 shifts, which arrive as q7's halfwords */
.macro EIGHT_CHANNELS kind
    vld20.32    {q2, q3}, [r10]
    vmovlb.s16  q6, q7
    vld21.32    {q2, q3}, [r10]!
    vmovlt.s16  q7, q7
    vld20.32    {q4, q5}, [r11]
    mov     r1, r4
    vld21.32    {q4, q5}, [r11]
    dls     lr, r8
7:  vld20.32    {q0, q1}, [r1]
    vld21.32    {q0, q1}, [r1]
    vadd.i32    q0, q0, q2
    vqrdmulh.s32 q0, q0, q4
    vadd.i32    q1, q1, q3
    vqrdmulh.s32 q1, q1, q5
    AWAY_FROM_ZERO \kind, q0, lt, zr
    vrshl.s32   q0, q0, q6
    add     r1, r1, r5
    AWAY_FROM_ZERO \kind, q1, lt, zr
    vrshl.s32   q1, q1, q7
    vqmovnb.s32 q0, q0
    vqmovnt.s32 q0, q1
  .if \kind == RELU
    vqshlu.s16  q0, q0, #0
  .endif
    vstrh.16    q0, [r2]
    add     r2, r2, r7
    le      lr, 7b
.endm

.macro STORE kind, predicate
  .if \kind == INT8
    vstrb\predicate\().32 q0, [r2]
  .else
    vstrh\predicate\().32 q0, [r2]
  .endif
.endm

/* q0 values, q1 zero point, q2 biases, q3 multipliers, q4 left shifts, q5 right shifts, q6 q7 limits.
 *
 * A shift reads its lane's low byte alone. So q5 is INT32_MIN where it shifts by 0, and doubles as
 * the value that every negative tie is at or below. */
.macro FOUR_CHANNELS kind, partial
    dls     lr, r8
7:  vldrw.32    q0, [r1]
    vadd.i32    q0, q0, q2
    add     r1, r1, r5
    vqshl.s32   q0, q0, q4
    vqrdmulh.s32 q0, q0, q3
    AWAY_FROM_ZERO \kind, q0, le, q5
    vrshl.s32   q0, q0, q5
  .if \kind == INT8
    vqadd.s32   q0, q0, q1
  .endif
  .if \kind == SIGNED
    vqmovnb.s32 q0, q0
  .else
    vmax.s32    q0, q0, q6
    vmin.s32    q0, q0, q7
  .endif
  .if \partial
    vctp.32 r9
    vpst
    STORE   \kind, t
  .else
    STORE   \kind
  .endif
    add     r2, r2, r7
    le      lr, 7b
.endm

.macro RESCALE name, kind
FUNCTION \name
    SAVE    r4-r11, lr
    SAVE_VECTORS d8-d15
    RESERVE FRAME
    ldm     r1, {r4-r10}            /* cm_tile */
    lsls    r5, r5, #2
  .if \kind != SIGNED
    ldrd    r2, r3, [r0, #WIDE_RESCALE_MIN]
    strd    r2, r3, [sp, #LIMITS]
  .endif
  .if \kind == INT8
    ldr     r2, [r0, #WIDE_RESCALE_ZERO_POINT]
    vdup.32 q1, r2
  .endif
    ldm     r0, {r1-r3, r12}        /* bias, multiplier, shift, per channel */
    cmp     r12, #0
    beq     1f
    mov     r12, #1
    add     r11, r2, r10, lsl #2
    add     r3, r3, r10
    b       2f
1:  ldr     r2, [r2]
    ldrsb   r3, [r3]
    mov     r11, sp
    vdup.32 q0, r2
    vstrw.32    q0, [r11]
    vdup.16 q2, r3
    vstrw.32    q0, [r11, #16]
    add     r3, sp, #SHIFTS
    vstrb.16    q2, [r3]
2:  add     r10, r1, r10, lsl #2
    movs    r0, #1

3:  mov     r2, r6
  .if \kind == RELU || \kind == SIGNED
    cmp     r9, #8
    blt     4f
    vldrb.s16   q7, [r3]
    vcmp.s16    ge, q7, zr
    vmrs    r1, p0
    cbnz    r1, 4f
    EIGHT_CHANNELS \kind
    NEXT_CHANNELS \kind, 3
    bgt     3b
    b       6f
  .endif

4:  vldrb.s32   q5, [r3]
    vqshlu.s32  q4, q5, #0
    vldrw.32    q2, [r10], #16
    vpt.s32     ge, q5, zr
    vmovt.i32   q5, #0x80000000
    vldrw.32    q3, [r11]
  .if \kind != SIGNED
    ldrd    r1, lr, [sp, #LIMITS]
    vdup.32 q6, r1
    vdup.32 q7, lr
  .endif
    mov     r1, r4
    cmp     r9, #4
    blt     5f
    FOUR_CHANNELS \kind, 0
    NEXT_CHANNELS \kind, 2
    bgt     3b
    b       6f
5:  FOUR_CHANNELS \kind, 1
6:  RELEASE FRAME
    RESTORE_VECTORS d8-d15
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

RESCALE cm_rescale_s16_relu, RELU
RESCALE cm_rescale_s16_signed, SIGNED
RESCALE cm_rescale_s16_clamped, CLAMPED
RESCALE cm_rescale_s8_clamped, INT8

#endif
