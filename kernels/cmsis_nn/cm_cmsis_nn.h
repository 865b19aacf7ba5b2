/* The kernel API on Arm's CMSIS-NN, which the user supplies.
 *
 * These take whole, dense tensors, and weights in CMSIS-NN's own order. They stop the program with
 * a trap if the library refuses a layer, or wants more scratch than was planned for it, since
 * going on would give a wrong answer.
 */
#ifndef CM_CMSIS_NN_H
#define CM_CMSIS_NN_H

#include "../include/cm_kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  cm_window window;
  int32_t batches, groups, scratch_bytes;
  const int8_t *weights;
  const int32_t *bias, *multiplier, *shift;
  int32_t per_channel, output_zero_point, output_min, output_max;
} cm_cmsis_nn_layer;

typedef void cm_cmsis_nn_fn(const cm_cmsis_nn_layer *layer, const int8_t *input, int8_t *output,
                            void *scratch);

cm_cmsis_nn_fn cm_cmsis_nn_conv2d, cm_cmsis_nn_depthwise_conv2d, cm_cmsis_nn_linear;
cm_cmsis_nn_fn cm_cmsis_nn_max_pool2d, cm_cmsis_nn_avg_pool2d;

cm_span_fn cm_cmsis_nn_span_add, cm_cmsis_nn_span_mul;

typedef struct {
  int32_t rows, length, multiplier, shift, largest_difference;
} cm_cmsis_nn_softmax_layer;

void cm_cmsis_nn_softmax(const cm_cmsis_nn_softmax_layer *layer, const int8_t *input,
                         int8_t *output);

#ifdef __cplusplus
}
#endif
#endif
