/* One pixel by eight channels in Thumb-1, at three multiplies for four products.
 *
 * A word W holds four channels' weights, each plus 128. The loop multiplies the input by W, by
 * W >> 16 and by W reversed, and sums each modulo 2^32. With S0 to S3 for the channels' sums:
 *
 *   whole    = S0 + S1 << 8 + S2 << 16 + S3 << 24
 *   upper    = S2 + S3 << 8
 *   reversed = S3 + S2 << 8 + S1 << 16 + S0 << 24
 *
 * Those 96 bits decide four sums of 24 bits, which the compiler has proved to be enough.
 *
 * A word of 4-bit weights holds all eight channels. Two masks make the usual two words of it.
 */
#include "../include/cm_asm.inc"
#include "cm_thumb.inc"

#if CM_ON_DEVICE && CM_PORTABLE

/* Every loop keeps the first word's three sums in r6, r7 and r8, and the second's in r9 to r11. */

    .equ AT_GEMM, 0
    .equ AT_PATCH, 4
    .equ AT_PIXELS_LEFT, 8
    .equ AT_PIXEL_SUMS, 12
    .equ AT_SUMS, 16
    .equ AT_SUMS_END, 20
    .equ AT_WHOLE_START, 24 /* what takes the 128s out of `whole` and `reversed` */
    .equ AT_UPPER_START, 28
    .equ AT_LIST, 32
    .equ AT_BLOCK_BYTES, 36 /* of weights */
    .equ AT_NIBBLES, 40     /* their mask */
    .equ FRAME, 44

/* Overwrites `word` and `spare`. */
.macro FOUR_PRODUCTS x, word, spare, whole, upper, reversed
    rev     \spare, \word
    muls    \spare, \x, \spare
    add     \reversed, \spare
    lsrs    \spare, \word, #16
    muls    \spare, \x, \spare
    add     \upper, \spare
    muls    \word, \x, \word
    add     \whole, \word
.endm

/* Of the input in r2, and the 4-bit weights in r3. Overwrites r3 to r5. */
.macro EIGHT_PRODUCTS
    ldr.n   r5, [sp, #AT_NIBBLES]
    lsls    r4, r3, #4
    ands    r3, r5
    ands    r4, r5
    FOUR_PRODUCTS r2, r3, r5, r6, r7, r8
    FOUR_PRODUCTS r2, r4, r5, r9, r10, r11
.endm

/* Stores four sums at r0, and moves it on. Overwrites r2 to r7. */
.macro SEPARATE whole, upper, reversed
  .ifnc \whole, r6
    mov     r6, \whole
    mov     r7, \upper
  .endif
    mov     r5, \reversed
    lsls    r4, r7, #8
    subs    r2, r5, r4          /* its low half is S3's */
    lsls    r2, r2, #16
    subs    r4, r4, r2          /* S2 << 8 */
    subs    r5, r5, r4
    asrs    r4, r4, #8          /* S2 */
    lsls    r2, r7, #16
    subs    r3, r6, r2          /* S0 + S1 << 8 */
    subs    r6, r7, r4
    asrs    r6, r6, #8          /* S3 */
    subs    r5, r5, r6          /* S1 << 16 + S0 << 24 */
    lsls    r2, r3, #8
    subs    r2, r2, r5          /* (S0 << 8) * (1 - 2^16), and 1 + 2^16 is that factor's inverse */
    lsls    r5, r2, #16
    adds    r2, r2, r5
    asrs    r2, r2, #8          /* S0 */
    subs    r3, r3, r2
    asrs    r3, r3, #8          /* S1 */
    stm     r0!, {r2, r3, r4, r6}
.endm

/* From the sum of the inputs. It leaves them in `whole` and `upper` too, and overwrites r2. */
.macro SET_STARTS total, whole, upper
    mov     r2, \total
    lsls    r2, r2, #7
    lsls    \upper, r2, #8
    adds    \upper, \upper, r2
    rsbs    \upper, \upper, #0
    lsls    \whole, \upper, #16
    adds    \whole, \whole, \upper
    str     \whole, [sp, #AT_WHOLE_START]
    str     \upper, [sp, #AT_UPPER_START]
.endm

.macro COPY_STARTS
    mov     r8, r6
    mov     r9, r6
    mov     r10, r7
    mov     r11, r6
.endm

.macro START_BLOCK
    ldr     r6, [sp, #AT_WHOLE_START]
    ldr     r7, [sp, #AT_UPPER_START]
    COPY_STARTS
.endm

/* Keeps r1, r12 and lr. Sets the flags to "lower" if the pixel has more channels. */
.macro FINISH_BLOCK
    ldr     r0, [sp, #AT_SUMS]
    SEPARATE r6, r7, r8
    SEPARATE r9, r10, r11
    str     r0, [sp, #AT_SUMS]
    ldr     r2, [sp, #AT_SUMS_END]
    cmp     r0, r2
.endm

/* Each pixel starts with the structure in r5, its patch in r0, and the weights in r1. */
.macro FOR_EACH_PIXEL name, nibbles
FUNCTION \name
    SAVE_REGISTERS FRAME
  .if \nibbles
    movs    r1, #0xF0
    lsls    r2, r1, #8
    adds    r1, r1, r2
    lsls    r2, r1, #16
    adds    r1, r1, r2
    str     r1, [sp, #AT_NIBBLES]
  .endif
    str     r0, [sp, #AT_GEMM]
    movs    r5, r0
    ldr     r0, [r5, #GEMM_PATCHES]
    ldr     r2, [r5, #GEMM_SUMS]
    ldr     r3, [r5, #GEMM_PIXELS]
.Lpixel_\name:
    str     r0, [sp, #AT_PATCH]
    str     r2, [sp, #AT_PIXEL_SUMS]
    str     r2, [sp, #AT_SUMS]
    str     r3, [sp, #AT_PIXELS_LEFT]
    ldr     r3, [r5, #GEMM_CHANNELS]
    lsls    r3, r3, #2
    adds    r2, r2, r3
    str     r2, [sp, #AT_SUMS_END]
    ldr     r1, [r5, #GEMM_WEIGHTS]
    ldr     r2, [r5, #GEMM_DEPTH]
    adds    r2, r2, r0
    mov     r12, r2             /* the patch's end */
.endm

.macro END_OF_PIXEL name
    ldr     r3, [sp, #AT_PIXELS_LEFT]
    subs    r3, #1
    beq     9f
    ldr     r5, [sp, #AT_GEMM]
    ldr     r0, [sp, #AT_PATCH]
    ldr     r1, [r5, #GEMM_PATCH_STRIDE]
    adds    r0, r0, r1
    ldr     r2, [sp, #AT_PIXEL_SUMS]
    ldr     r1, [r5, #GEMM_SUMS_STRIDE]
    lsls    r1, r1, #2
    adds    r2, r2, r1
    b       .Lpixel_\name
9:  RESTORE_AND_RETURN FRAME
END_FUNCTION \name
.endm

/* ---- Straight from the patch: r0 patch, r1 weights, r2 input, lr the sum of the inputs ---- */

.macro ALONG_PATCH skips, totals, nibbles
  .if \skips && !\nibbles
    movs    r5, #128
  .endif
1:
  .irp k, 0, 1, 2, 3
    ldrb    r2, [r0, #\k]
    .if \skips && \nibbles
      subs    r2, #128
      SKIP_IF_ZERO 2f
      uxtb    r2, r2
      ldr     r3, [r1, #4 * \k]
      EIGHT_PRODUCTS
    .elseif \nibbles
      sxtb    r2, r2
      ldm     r1!, {r3}
      EIGHT_PRODUCTS
    .elseif \skips
      eors    r2, r5
      SKIP_IF_ZERO 2f
      ldr     r3, [r1, #8 * \k]
      FOUR_PRODUCTS r2, r3, r4, r6, r7, r8
      ldr     r3, [r1, #8 * \k + 4]
      FOUR_PRODUCTS r2, r3, r4, r9, r10, r11
    .else
      sxtb    r2, r2
      ldm     r1!, {r3, r4}
      FOUR_PRODUCTS r2, r3, r5, r6, r7, r8
      FOUR_PRODUCTS r2, r4, r5, r9, r10, r11
    .endif
    .if \totals
      add     lr, r2
    .endif
2:
  .endr
  .if \skips
    adds    r1, #32 >> \nibbles
  .endif
    adds    r0, #4
    cmp     r0, r12
    bne     1b
.endm

/* The first block finds the sum of the inputs on its way, and so takes out its 128s afterwards. */
.macro DIRECT name, skips, nibbles
    FOR_EACH_PIXEL \name, \nibbles
    movs    r6, #0
    movs    r7, #0
    mov     lr, r6
    COPY_STARTS
    ALONG_PATCH \skips, 1, \nibbles
    SET_STARTS lr, r3, r4
  .irp sum, r6, r8, r9, r11
    add     \sum, r3
  .endr
    add     r7, r4
    add     r10, r4
    b       4f
3:  ldr     r0, [sp, #AT_PATCH]
    START_BLOCK
    ALONG_PATCH \skips, 0, \nibbles
4:  FINISH_BLOCK
    bhs     5f
    b       3b
5:  END_OF_PIXEL \name
.endm

    DIRECT cm_thumb_gemm, 0, 0
    DIRECT cm_thumb_gemm_skipping, 1, 0
    DIRECT cm_thumb_gemm_w4, 0, 1
    DIRECT cm_thumb_gemm_w4_skipping, 1, 1

/* ---- From a list of the inputs that are not zero, each with its weights' offset ---- */

.macro LISTING name, nibbles, entry_code_bytes
    FOR_EACH_PIXEL \name, \nibbles
    ldr     r6, [r5, #GEMM_WORK]
    str     r6, [sp, #AT_LIST]
    movs    r3, #0              /* the offset */
    movs    r4, #0              /* the sum of the inputs */
    movs    r7, #128
1:
  .irp k, 0, 1, 2, 3
    ldrb    r2, [r0, #\k]
    eors    r2, r7
    SKIP_IF_ZERO 2f
    stm     r6!, {r2, r3}
    adds    r4, r4, r2
2:  adds    r3, #8 >> \nibbles
  .endr
    adds    r0, #4
    cmp     r0, r12
    bne     1b

    /* The loop takes four entries a pass, so it is entered where that leaves none over. */
    mov     r12, r6             /* the list's end */
    ldr     r0, [sp, #AT_LIST]
    subs    r0, r0, r6
    adr     r2, 6f
    beq     3f
    lsls    r0, r0, #27
    lsrs    r0, r0, #30
    movs    r2, #\entry_code_bytes
    muls    r0, r2, r0
    adr     r2, 5f
    adds    r2, r2, r0
3:  mov     lr, r2
    str     r3, [sp, #AT_BLOCK_BYTES]
    SET_STARTS r4, r6, r7
    b       8f

    .balign 4
5:
  .rept 4
    ldm     r0!, {r2, r4}
    .if \nibbles
      ldr.n   r3, [r1, r4]
      EIGHT_PRODUCTS
    .else
      add     r4, r1
      ldm     r4, {r3, r4}
      FOUR_PRODUCTS r2, r3, r5, r6, r7, r8
      FOUR_PRODUCTS r2, r4, r5, r9, r10, r11
    .endif
  .endr
  .if . - 5b != 4 * \entry_code_bytes
    .error "the size of an entry's code is out of date"
  .endif
    cmp     r0, r12
    bne     5b
6:  FINISH_BLOCK
    bhs     7f
    ldr     r2, [sp, #AT_BLOCK_BYTES]
    adds    r1, r1, r2
    ldr     r6, [sp, #AT_WHOLE_START]
    ldr     r7, [sp, #AT_UPPER_START]
8:  COPY_STARTS
    ldr     r0, [sp, #AT_LIST]
    mov     pc, lr
7:  END_OF_PIXEL \name
.endm

    LISTING cm_thumb_gemm_listing, 0, 38
    LISTING cm_thumb_gemm_w4_listing, 1, 44

#endif
