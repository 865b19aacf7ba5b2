/* Micro-kernels: the loops that differ between instruction sets.
 *
 * Those that read packed weights carry their instruction set in their name, and the compiler picks
 * one per layer; kernels/packing.py defines their layouts. The rest have one name, and the C
 * compiler's flags pick the definition. Off the device all of them exist, in plain C.
 *
 * Every count is at least 1. int8 data may have any alignment; everything else, packed weights
 * included, is aligned to 4 bytes.
 */
#ifndef CM_MICRO_H
#define CM_MICRO_H

#include <stddef.h>
#include <stdint.h>

#include "cm_isa.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Definitions are weak so that two models' folders link into one firmware and share one copy. */
#define CM_KERNEL __attribute__((weak))
#define CM_INLINE static inline __attribute__((always_inline, unused))

/* ---- Moving bytes ---- */

typedef struct {
  int32_t planes, rows, bytes;
  int32_t from_plane, from_row; /* strides, in bytes */
  int32_t to_plane, to_row;
} cm_block;

/* Copies planes x rows runs of `bytes` bytes, in no set order. The two sides must not overlap. */
void cm_copy_block(int8_t *to, const int8_t *from, const cm_block *block);
void cm_fill(int8_t *to, int32_t value, int32_t bytes);

/* ---- Matrix products: sums[pixel][channel] = patches[pixel] . weights[channel] ---- */

/* A micro-kernel rounds `pixels` and `channels` up to its tile, and reads and writes that far. */
typedef struct {
  const int8_t *patches;
  int32_t patch_stride;
  const int8_t *weights;
  int32_t depth; /* padded, with zero weights, to the micro-kernel's multiple */
  int32_t *sums;
  int32_t sums_stride; /* in sums */
  int32_t pixels, channels;
  void *work;
} cm_gemm;

typedef void cm_gemm_fn(const cm_gemm *gemm);

/* X(name, tile pixels, tile channels, depth multiple, only depth or 0, work bytes per depth) */
#define CM_PORTABLE_GEMMS(X) X(portable_gemm, 1, 4, 4, 0, 0)
#define CM_DSP_GEMMS(X)            \
  X(dsp_gemm, 3, 2, 4, 0, 6)       \
  X(dsp_gemm_exact, 3, 2, 4, 0, 6) \
  X(dsp_gemv, 1, 4, 8, 0, 0)       \
  X(dsp_gemv_exact, 1, 4, 8, 0, 0)
#define CM_HELIUM_GEMMS(X)              \
  X(helium_gemm, 3, 2, 16, 0, 0)        \
  X(helium_gemm_k16, 3, 2, 16, 16, 0)   \
  X(helium_gemm_k32, 3, 2, 16, 32, 0)   \
  X(helium_gemm_k48, 3, 2, 16, 48, 0)   \
  X(helium_gemm_k64, 3, 2, 16, 64, 0)   \
  X(helium_gemm_k80, 3, 2, 16, 80, 0)   \
  X(helium_gemm_k96, 3, 2, 16, 96, 0)   \
  X(helium_gemm_k128, 3, 2, 16, 128, 0) \
  X(helium_gemm_k144, 3, 2, 16, 144, 0) \
  X(helium_gemm_k256, 3, 2, 16, 256, 0) \
  X(helium_gemm_k288, 3, 2, 16, 288, 0) \
  X(helium_gemv, 1, 4, 16, 0, 0)        \
  X(helium_gemv_k64, 1, 4, 16, 64, 0)   \
  X(helium_gemv_k128, 1, 4, 16, 128, 0)

#define CM_DECLARE_GEMM(name, ...) cm_gemm_fn cm_##name;
CM_PORTABLE_GEMMS(CM_DECLARE_GEMM)
CM_DSP_GEMMS(CM_DECLARE_GEMM)
CM_HELIUM_GEMMS(CM_DECLARE_GEMM)

/* sums[row] = matrix[row] . vector, for a row-major matrix that is not packed. */
void cm_matvec(const int8_t *matrix, const int16_t *vector, int32_t *sums, int32_t rows,
               int32_t depth);

/* ---- Depthwise filters, over one row of windows that is staged with its padding ---- */

typedef struct {
  const int8_t *staged; /* [kernel row][column][block] */
  int32_t pitch;        /* bytes between kernel rows: a multiple of 16 */
  const int8_t *weights;
  int32_t *sums;              /* [pixel][block] */
  int32_t block;              /* channels a staged column has room for: a multiple of 8 */
  int32_t step;               /* bytes between the windows of neighbouring pixels */
  int32_t pixels, channels;   /* rounded up to the micro-kernel's tile, as for cm_gemm */
  const int32_t *tap_offsets; /* where each tap lies in a window */
  int32_t taps;               /* padded, with zero weights, to the micro-kernel's multiple */
} cm_filter;

typedef void cm_filter_fn(const cm_filter *filter);

/* X(name, tile pixels, tap multiple, only 3x3 at this stride or 0, interleaves in `sums`).
 * One that interleaves needs pitch + block sums of room. */
#define CM_PORTABLE_FILTERS(X) X(portable_filter, 1, 1, 0, 0)
#define CM_DSP_FILTERS(X)           \
  X(dsp_filter, 1, 1, 0, 0)         \
  X(dsp_filter_3x3_s1, 1, 12, 1, 0) \
  X(dsp_filter_3x3_s2, 1, 12, 2, 0)
#define CM_HELIUM_FILTERS(X)           \
  X(helium_filter, 2, 2, 0, 0)         \
  X(helium_filter_3x3_s1, 1, 16, 1, 1) \
  X(helium_filter_3x3_s2, 1, 16, 2, 1)

#define CM_DECLARE_FILTER(name, ...) cm_filter_fn cm_##name;
CM_PORTABLE_FILTERS(CM_DECLARE_FILTER)
CM_DSP_FILTERS(CM_DECLARE_FILTER)
CM_HELIUM_FILTERS(CM_DECLARE_FILTER)

/* ---- From sums to int8: clamp(requantize(sum + bias) + zero_point) ---- */

typedef struct {
  const int32_t *sums;
  int32_t sums_stride; /* in sums: a multiple of 8 */
  int8_t *output;
  int32_t output_stride;
  int32_t pixels, channels;
  int32_t first_channel; /* into the arrays of cm_rescale: a multiple of 8 */
} cm_tile;

typedef struct cm_rescale cm_rescale;
typedef void cm_rescale_fn(const cm_rescale *rescale, const cm_tile *tile);

/* Arrays with a value per channel are padded to a multiple of 8. */
struct cm_rescale {
  const int32_t *bias;
  const int32_t *multiplier;
  const int8_t *shift;
  int32_t per_channel; /* 0 if there is one multiplier and one shift */
  int32_t zero_point, min, max;
  cm_rescale_fn *run;
};

cm_rescale_fn cm_rescale_any;
#if CM_PORTABLE
#define cm_rescale_clamped cm_rescale_any
#define cm_rescale_signed cm_rescale_any
#define cm_rescale_relu cm_rescale_any
#else
cm_rescale_fn cm_rescale_clamped; /* needs -22 <= shift <= -1 and |sum + bias| < 2^30 */
cm_rescale_fn cm_rescale_signed;  /* and min = -128, max = 127 */
cm_rescale_fn cm_rescale_relu;    /* and zero_point = -128 */
#endif

/* ---- Pooling one window ---- */

typedef struct {
  int32_t rows, columns, row_stride, column_stride, channels;
} cm_region;

void cm_region_max(const int8_t *input, const cm_region *region, int8_t *output);
void cm_region_sum(const int8_t *input, const cm_region *region, int32_t *sums);

/* ---- Element-wise spans. `output` may be an input, or start before it. ---- */

typedef void cm_span_fn(const void *parameters, const int8_t *a, const int8_t *b, int8_t *output,
                        int32_t count);

typedef struct {
  int32_t zero_point, sign, multiplier, shift;
} cm_addend;

typedef struct {
  int32_t multiplier, shift, zero_point, min, max;
} cm_scaling;

typedef struct {
  /* saturate((a * a_factor + b * b_factor + offset) >> shift). The compiler sets a shift above 0
   * only after it has compared this short form with the long one on all 65,536 pairs. */
  int32_t a_factor, b_factor, offset, shift;
  cm_addend a, b;
  cm_scaling output;
} cm_add_parameters;

typedef struct {
  int32_t a_zero_point, b_zero_point;
  cm_scaling output;
} cm_mul_parameters;

typedef struct {
  const int32_t *slopes; /* for inputs below the zero point: one per element of the span */
  int32_t positive_slope, shift, input_zero_point, output_zero_point;
} cm_prelu_parameters;

#define CM_ADD_LEFT_SHIFT 20

cm_span_fn cm_span_add_short, cm_span_add_long; /* cm_add_parameters */
cm_span_fn cm_span_mul;                         /* cm_mul_parameters */
cm_span_fn cm_span_min, cm_span_max;            /* none */
cm_span_fn cm_span_lookup;                      /* 256 bytes, indexed by (uint8_t)a; no b */
cm_span_fn cm_span_prelu;                       /* cm_prelu_parameters; no b */

#if CM_ON_DEVICE && !defined(__cplusplus)
_Static_assert(sizeof(cm_block) == 28 && sizeof(cm_gemm) == 36 && sizeof(cm_filter) == 40 &&
                   sizeof(cm_rescale) == 32 && sizeof(cm_tile) == 28,
               "update the offsets in cm_asm.inc");
#endif

#ifdef __cplusplus
}
#endif
#endif
