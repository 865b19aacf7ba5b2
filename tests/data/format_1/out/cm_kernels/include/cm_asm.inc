/* Shared by every assembly file. Off its own instruction set a file assembles to nothing. */
#include "cm_isa.h"

#if defined(__linux__) && defined(__ELF__)
    .section .note.GNU-stack, "", %progbits
#endif

#if CM_ON_DEVICE
    .syntax unified
    .thumb

/* Weak and in its own section, like the C kernels: see CM_KERNEL. */
.macro FUNCTION name
    .section .text.\name, "ax", %progbits
    .balign 4
    .weak \name
    .type \name, %function
    .thumb_func
\name:
.endm

.macro END_FUNCTION name
    .size \name, . - \name
.endm

/* Field offsets of the structures in cm_micro.h, which asserts their sizes. */
    .equ BLOCK_PLANES, 0
    .equ BLOCK_ROWS, 4
    .equ BLOCK_BYTES, 8
    .equ BLOCK_FROM_PLANE, 12
    .equ BLOCK_FROM_ROW, 16
    .equ BLOCK_TO_PLANE, 20
    .equ BLOCK_TO_ROW, 24

    .equ GEMM_PATCHES, 0
    .equ GEMM_PATCH_STRIDE, 4
    .equ GEMM_WEIGHTS, 8
    .equ GEMM_DEPTH, 12
    .equ GEMM_SUMS, 16
    .equ GEMM_SUMS_STRIDE, 20
    .equ GEMM_PIXELS, 24
    .equ GEMM_CHANNELS, 28
    .equ GEMM_WORK, 32

    .equ FILTER_STAGED, 0
    .equ FILTER_PITCH, 4
    .equ FILTER_WEIGHTS, 8
    .equ FILTER_SUMS, 12
    .equ FILTER_BLOCK, 16
    .equ FILTER_STEP, 20
    .equ FILTER_PIXELS, 24
    .equ FILTER_CHANNELS, 28
    .equ FILTER_TAP_OFFSETS, 32
    .equ FILTER_TAPS, 36

    .equ RESCALE_BIAS, 0
    .equ RESCALE_MULTIPLIER, 4
    .equ RESCALE_SHIFT, 8
    .equ RESCALE_PER_CHANNEL, 12
    .equ RESCALE_ZERO_POINT, 16
    .equ RESCALE_MIN, 20
    .equ RESCALE_MAX, 24

    .equ TILE_SUMS, 0
    .equ TILE_SUMS_STRIDE, 4
    .equ TILE_OUTPUT, 8
    .equ TILE_OUTPUT_STRIDE, 12
    .equ TILE_PIXELS, 16
    .equ TILE_CHANNELS, 20
    .equ TILE_FIRST_CHANNEL, 24
#endif
