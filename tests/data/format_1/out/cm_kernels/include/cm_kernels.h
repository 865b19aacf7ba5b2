/* The kernel API: one function per operator, described by a constant layer structure.
 *
 * Tensors are NHWC. A pixel's channels are contiguous, pixels lie a `stride` of bytes apart, and
 * rows follow each other without a gap, through the whole batch. Kernels that take rows compute
 * any range of them, in order: `output` (and a second operand) points at the first row to compute,
 * and `input` at the first row that it reads.
 *
 * Kernels keep no state, use no heap, check nothing, and stay inside their buffers. Scratch is
 * aligned to 4 bytes, and its old contents do not matter. The Python beside this folder fills the
 * structures in, and states how far an output may overlap an input.
 */
#ifndef CM_KERNELS_H
#define CM_KERNELS_H

#include "cm_micro.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How a window slides along one axis. */
typedef struct {
  int32_t input, output, kernel, stride, dilation, padding; /* padding before the first element */
} cm_axis;

typedef struct {
  cm_axis y, x;
  int32_t input_channels, output_channels;
  int32_t input_stride, output_stride;
  int32_t input_zero_point;
} cm_window;

/* ---- Convolution and linear layers ---- */

typedef struct {
  cm_window window;
  int32_t groups, group_inputs, group_outputs;
  const int8_t *weights;
  int32_t depth, group_weight_bytes;
  cm_gemm_fn *gemm;
  int32_t gemm_pixels; /* the micro-kernel's tile */
  cm_rescale rescale;
  const cm_add_parameters *add; /* if not NULL: output = add(result, residual) */
  cm_span_fn *add_span;
  int32_t residual_stride;
  int32_t pointwise; /* 1 if each input pixel is its own patch */
  int32_t tile_pixels, tile_channels, gathered_pixels;
  int32_t patches_offset, work_offset, result_offset; /* into scratch, which starts with sums */
} cm_conv2d_layer;

void cm_conv2d(const cm_conv2d_layer *layer, const int8_t *input, const int8_t *residual,
               int8_t *output, void *scratch, int32_t first_row, int32_t rows);

/* The same with less to set up, for one pixel that is its own patch, one group and no residual. */
void cm_linear_row(const cm_conv2d_layer *layer, const int8_t *input, int8_t *output,
                   void *scratch);

typedef struct {
  cm_window window;
  int32_t depth_multiplier;
  const int8_t *weights;
  int32_t taps;
  cm_filter_fn *filter;
  cm_rescale rescale;
  int32_t tile_pixels, tile_channels, pitch;
  int32_t staged_offset, taps_offset; /* into scratch, which starts with sums */
} cm_depthwise_layer;

void cm_depthwise_conv2d(const cm_depthwise_layer *layer, const int8_t *input, int8_t *output,
                         void *scratch, int32_t first_row, int32_t rows);

/* ---- Pooling and reduction ---- */

/* An axis whose kernel is 0 is adaptive: its windows divide the input as PyTorch's do. */
typedef struct {
  cm_window window;
  int32_t counted_bottom, counted_right; /* the padding that counts, or -1 if none does */
  int32_t divisor;                       /* replaces the count unless it is 0 */
} cm_pool_layer;

void cm_max_pool2d(const cm_pool_layer *layer, const int8_t *input, int8_t *output,
                   int32_t first_row, int32_t rows);
void cm_avg_pool2d(const cm_pool_layer *layer, const int8_t *input, int8_t *output,
                   int32_t first_row, int32_t rows);

/* Reduces the middle axis of [outer][count][inner]. */
typedef struct {
  int32_t outer, count, inner;
  int32_t input_zero_point;
  cm_scaling output;
} cm_reduce_layer;

void cm_sum(const cm_reduce_layer *layer, const int8_t *input, int8_t *output);
void cm_argmax(const cm_reduce_layer *layer, const int8_t *input, int16_t *output);

/* ---- Element-wise operators ---- */

typedef struct {
  int32_t width, channels;
  int32_t a_stride, b_stride, output_stride;
  int32_t b_row_stride; /* a stride of 0 broadcasts b */
} cm_walk;

typedef struct {
  cm_walk walk;
  cm_span_fn *span;
  const void *parameters;
  int32_t per_pixel; /* 1 if a span must not run on into the next pixel */
} cm_elementwise_layer;

/* `b` is NULL for a span of one operand. */
void cm_elementwise(const cm_elementwise_layer *layer, const int8_t *a, const int8_t *b,
                    int8_t *output, int32_t rows);

typedef struct {
  int32_t count, input_bytes, output_bytes; /* an element has 1 byte or 2 */
  int32_t input_zero_point;
  cm_scaling output;
} cm_requantize_layer;

void cm_requantize(const cm_requantize_layer *layer, const void *input, void *output);

/* The only two kernels that use floating point: the boundary of a .pte with float inputs. */
typedef struct {
  int32_t count, bytes;
  float scale;
  int32_t zero_point;
} cm_quantize_layer;

void cm_quantize(const cm_quantize_layer *layer, const float *input, void *output);
void cm_dequantize(const cm_quantize_layer *layer, const void *input, float *output);

/* ---- Data movement ---- */

#define CM_MAX_LOOPS 8

typedef struct {
  int32_t count, input_stride, output_stride;
} cm_loop;

/* Runs one cm_copy_block inside up to CM_MAX_LOOPS further loops, the outermost first. */
typedef struct {
  const cm_loop *loops;
  int32_t loop_count, input_offset;
  cm_block block;
} cm_copy_layer;

void cm_copy(const cm_copy_layer *layer, const void *input, void *output);

/* Writes runs of elements. Each is {input offset, length}; an offset of -1 writes the byte `fill`.
 * The list is run `repeats` times, each time `repeat_stride` elements further into the input. */
typedef struct {
  const int32_t *runs;
  int32_t run_count, element_bytes, fill, repeats, repeat_stride;
} cm_gather_layer;

void cm_gather(const cm_gather_layer *layer, const void *input, void *output);

#define CM_RESIZE_BITS 11

/* Each output row and column has {first input, second input, weight of the second}. */
typedef struct {
  const int32_t *row_taps, *column_taps;
  int32_t batches, input_height, input_width, output_height, output_width, channels;
} cm_resize_layer;

void cm_resize_bilinear(const cm_resize_layer *layer, const int8_t *input, int8_t *output);

/* ---- Along the last axis ---- */

typedef struct {
  const int32_t *exponentials; /* [max - x], in Q31; 0 past the end */
  int32_t exponential_count, rows, length;
  /* Log-softmax alone: output steps, in Q16, per input step and per power of two. */
  int32_t input_step, octave_step, output_zero_point;
} cm_softmax_layer;

void cm_softmax(const cm_softmax_layer *layer, const int8_t *input, int8_t *output);
void cm_log_softmax(const cm_softmax_layer *layer, const int8_t *input, int8_t *output);

/* output = (normalised * gain + offset) >> shift, with `normalised` in Q16 and `gain` in Q31. */
typedef struct {
  const int32_t *gain, *offset;
  int64_t epsilon; /* in input steps squared, times 256 length^2 */
  int32_t rows, length, shift, output_zero_point, output_min, output_max;
} cm_layer_norm_layer;

void cm_layer_norm(const cm_layer_norm_layer *layer, const int8_t *input, int8_t *output);

/* ---- Sequences ---- */

/* [batches][rows][depth] times the transpose of [batches][columns][depth]. Scratch holds two int32
 * per column (columns rounded up to 8), then one int16 per depth. */
typedef struct {
  int32_t batches, rows, columns, depth;
  int32_t a_zero_point, b_zero_point;
  cm_rescale rescale; /* without a bias */
} cm_matmul_layer;

void cm_matmul(const cm_matmul_layer *layer, const int8_t *a, const int8_t *b, int8_t *output,
               void *scratch);

#define CM_HIDDEN_BITS 12 /* fraction bits of the hidden state and of the gates' inputs */
#define CM_CELL_BITS 10   /* and of an LSTM's cell state */

/* One matrix, for all gates in PyTorch's order, that yields their inputs. */
typedef struct {
  const int8_t *weights;
  const int32_t *bias, *multiplier;
  const int8_t *shift;
  int32_t per_channel;
} cm_projection;

/* One direction of one layer, on [batches][steps][features]. Scratch holds two int32 per gate and
 * hidden unit, then one int16 per input feature. */
typedef struct {
  int32_t batches, steps, features, hidden, reverse;
  int32_t input_zero_point;
  cm_projection from_input, from_hidden;
  const int16_t *sigmoid; /* sigmoid(i / 16) - 1/2 in Q16, for i up to 256 */
  cm_scaling output;
} cm_recurrent_layer;

/* An initial state of NULL is zero. */
void cm_lstm(const cm_recurrent_layer *layer, const int8_t *input, const int16_t *initial_hidden,
             const int16_t *initial_cell, int8_t *output, int16_t *hidden, int16_t *cell,
             void *scratch);
void cm_gru(const cm_recurrent_layer *layer, const int8_t *input, const int16_t *initial_hidden,
            int8_t *output, int16_t *hidden, void *scratch);

#ifdef __cplusplus
}
#endif
#endif
