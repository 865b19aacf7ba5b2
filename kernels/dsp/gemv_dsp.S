/* One pixel by four channels, widening the input as it goes. gemm_dsp.S explains the weights. */
#include "../include/cm_asm.inc"

#if CM_DSP

/* r0-r3 sums, r4 r5 inputs, r6-r9 weights, r10 spare, r11 patch, r12 packed weights, lr its end */

.macro TWO_DEEP exact, even, odd, input, weight
  .if \exact
    sxtb16  r10, \weight, ror #8
    smlad   \odd, \input, r10, \odd
  .else
    smlad   \odd, \input, \weight, \odd
  .endif
    sxtb16  \weight, \weight
    smlad   \even, \input, \weight, \even
.endm

.macro FOUR_DEEP exact
    ldr     r5, [r11], #4
    ldm     r12!, {r6-r9}
    sxtb16  r4, r5
    sxtb16  r5, r5, ror #8
    TWO_DEEP \exact, r0, r1, r4, r6
    TWO_DEEP \exact, r0, r1, r5, r7
    TWO_DEEP \exact, r2, r3, r4, r8
    TWO_DEEP \exact, r2, r3, r5, r9
.endm

.macro GEMV name, exact
FUNCTION \name
    SAVE    r0, r4-r11, lr
    RESERVE 16                      /* next sums, channels left, depth, pixel; then the arguments */
    movs    r1, #0
1:  ldrd    r11, r2, [r0, #GEMM_PATCHES]
    mla     r11, r1, r2, r11
    ldrd    r4, r2, [r0, #GEMM_SUMS]
    muls    r2, r1, r2
    add     r4, r4, r2, lsl #2
    ldrd    r12, r6, [r0, #GEMM_WEIGHTS]
    ldr     r5, [r0, #GEMM_CHANNELS]
    strd    r6, r1, [sp, #8]
    add     lr, r11, r6
2:  strd    r4, r5, [sp]
    movs    r0, #0
    movs    r1, #0
    movs    r2, #0
    movs    r3, #0
3:  FOUR_DEEP \exact
    FOUR_DEEP \exact
    cmp     r11, lr
    bne     3b
  .if !\exact
    subs    r1, r1, r0
    asrs    r1, r1, #8
    subs    r3, r3, r2
    asrs    r3, r3, #8
  .endif
    ldm     sp, {r4-r6}
    stm     r4!, {r0-r3}
    sub     r11, r11, r6
    subs    r5, r5, #4
    bgt     2b
    ldrd    r1, r0, [sp, #12]
    ldr     r2, [r0, #GEMM_PIXELS]
    adds    r1, r1, #1
    cmp     r1, r2
    blt     1b
    RELEASE 20
    RESTORE r4-r11, pc
END_FUNCTION \name
.endm

GEMV cm_dsp_gemv, 0
GEMV cm_dsp_gemv_exact, 1

#endif
