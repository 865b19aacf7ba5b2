/* Forwards each layer to CMSIS-NN. */
#include <arm_nnfunctions.h>

#include "cm_cmsis_nn.h"

#ifdef CMSIS_NN_USE_SINGLE_ROUNDING
#error "cortex_m's answers are those of CMSIS-NN's default rounding"
#endif

CM_INLINE void require(int holds) {
  if (!holds) __builtin_trap();
}

CM_INLINE cmsis_nn_dims input_of(const cm_cmsis_nn_layer *layer, int32_t batches) {
  const cm_window *window = &layer->window;
  return (cmsis_nn_dims){batches, window->y.input, window->x.input, window->input_channels};
}

CM_INLINE cmsis_nn_dims output_of(const cm_cmsis_nn_layer *layer, int32_t batches) {
  const cm_window *window = &layer->window;
  return (cmsis_nn_dims){batches, window->y.output, window->x.output, window->output_channels};
}

#define TILE(window, field) {.w = (window)->x.field, .h = (window)->y.field}
#define ACTIVATION(layer) {(layer)->output_min, (layer)->output_max}
#define PER_CHANNEL(layer) {(int32_t *)(layer)->multiplier, (int32_t *)(layer)->shift}

CM_INLINE cmsis_nn_conv_params conv_parameters(const cm_cmsis_nn_layer *layer) {
  const cm_window *window = &layer->window;
  return (cmsis_nn_conv_params){-window->input_zero_point, layer->output_zero_point,
                                TILE(window, stride),      TILE(window, padding),
                                TILE(window, dilation),    ACTIVATION(layer)};
}

CM_INLINE cmsis_nn_dims conv_filter(const cm_cmsis_nn_layer *layer) {
  const cm_window *window = &layer->window;
  return (cmsis_nn_dims){window->output_channels, window->y.kernel, window->x.kernel,
                         window->input_channels / layer->groups};
}

CM_KERNEL int cm_cmsis_nn_conv2d_fits(const cm_cmsis_nn_layer *layer) {
  const cmsis_nn_conv_params parameters = conv_parameters(layer);
  const cmsis_nn_dims in = input_of(layer, layer->batches), out = output_of(layer, layer->batches);
  const cmsis_nn_dims filter = conv_filter(layer);
  return arm_convolve_wrapper_s8_get_buffer_size(&parameters, &in, &filter, &out) <=
         layer->scratch_bytes;
}

CM_KERNEL void cm_cmsis_nn_conv2d(const cm_cmsis_nn_layer *layer, const int8_t *input,
                                  int8_t *output, void *scratch) {
  const cmsis_nn_context context = {scratch, layer->scratch_bytes};
  const cmsis_nn_conv_params parameters = conv_parameters(layer);
  const cmsis_nn_per_channel_quant_params scales = PER_CHANNEL(layer);
  const cmsis_nn_dims in = input_of(layer, layer->batches), out = output_of(layer, layer->batches);
  const cmsis_nn_dims filter = conv_filter(layer), bias = {1, 1, 1, out.c};
  require(cm_cmsis_nn_conv2d_fits(layer));
  require(arm_convolve_wrapper_s8(&context, &parameters, &scales, &in, input, &filter,
                                  layer->weights, &bias, layer->bias, &out,
                                  output) == ARM_CMSIS_NN_SUCCESS);
}

CM_INLINE cmsis_nn_dw_conv_params depthwise_parameters(const cm_cmsis_nn_layer *layer) {
  const cm_window *window = &layer->window;
  const int32_t multiplier = window->output_channels / window->input_channels;
  return (cmsis_nn_dw_conv_params){
      -window->input_zero_point, layer->output_zero_point, multiplier,       TILE(window, stride),
      TILE(window, padding),     TILE(window, dilation),   ACTIVATION(layer)};
}

CM_INLINE cmsis_nn_dims depthwise_filter(const cm_window *window) {
  return (cmsis_nn_dims){1, window->y.kernel, window->x.kernel, window->output_channels};
}

CM_KERNEL int cm_cmsis_nn_depthwise_conv2d_fits(const cm_cmsis_nn_layer *layer) {
  const cmsis_nn_dw_conv_params parameters = depthwise_parameters(layer);
  const cmsis_nn_dims in = input_of(layer, 1), out = output_of(layer, 1);
  const cmsis_nn_dims filter = depthwise_filter(&layer->window);
  return arm_depthwise_conv_wrapper_s8_get_buffer_size(&parameters, &in, &filter, &out) <=
         layer->scratch_bytes;
}

CM_KERNEL void cm_cmsis_nn_depthwise_conv2d(const cm_cmsis_nn_layer *layer, const int8_t *input,
                                            int8_t *output, void *scratch) {
  const cmsis_nn_context context = {scratch, layer->scratch_bytes};
  const cmsis_nn_dw_conv_params parameters = depthwise_parameters(layer);
  const cmsis_nn_per_channel_quant_params scales = PER_CHANNEL(layer);
  const cmsis_nn_dims in = input_of(layer, 1), out = output_of(layer, 1);
  const cmsis_nn_dims filter = depthwise_filter(&layer->window), bias = {1, 1, 1, out.c};
  require(cm_cmsis_nn_depthwise_conv2d_fits(layer));
  /* Its fast paths take one image at a time. */
  for (int32_t image = 0; image < layer->batches; image++) {
    require(arm_depthwise_conv_wrapper_s8(&context, &parameters, &scales, &in, input, &filter,
                                          layer->weights, &bias, layer->bias, &out,
                                          output) == ARM_CMSIS_NN_SUCCESS);
    input += in.h * in.w * in.c;
    output += out.h * out.w * out.c;
  }
}

/* On Helium the library reads, in place of the bias, sums that hold the input's offset too. */
CM_KERNEL void cm_cmsis_nn_linear(const cm_cmsis_nn_layer *layer, const int8_t *input,
                                  int8_t *output, void *scratch) {
  const cm_window *window = &layer->window;
  const cmsis_nn_context sums = {(void *)layer->bias, 4 * window->output_channels};
  const cmsis_nn_fc_params parameters = {0, 0, layer->output_zero_point, ACTIVATION(layer)};
  const cmsis_nn_quant_params scales = {(int32_t *)layer->multiplier, (int32_t *)layer->shift,
                                        layer->per_channel};
  const cmsis_nn_dims in = {window->y.input, 1, 1, window->input_channels};
  const cmsis_nn_dims out = {window->y.input, 1, 1, window->output_channels};
  const cmsis_nn_dims filter = {in.c, 1, 1, out.c}, bias = {1, 1, 1, out.c};
  (void)scratch;
  require(arm_fully_connected_wrapper_s8(&sums, &parameters, &scales, &in, input, &filter,
                                         layer->weights, &bias, layer->bias, &out,
                                         output) == ARM_CMSIS_NN_SUCCESS);
}

CM_INLINE void pool(const cm_cmsis_nn_layer *layer, const int8_t *input, int8_t *output,
                    void *scratch, __typeof__(arm_avgpool_s8) *run) {
  const cm_window *window = &layer->window;
  const cmsis_nn_context context = {scratch, layer->scratch_bytes};
  const cmsis_nn_pool_params parameters = {TILE(window, stride), TILE(window, padding),
                                           ACTIVATION(layer)};
  const cmsis_nn_dims in = input_of(layer, layer->batches), out = output_of(layer, layer->batches);
  const cmsis_nn_dims filter = {1, window->y.kernel, window->x.kernel, 1};
  require(run(&context, &parameters, &in, input, &filter, &out, output) == ARM_CMSIS_NN_SUCCESS);
}

CM_KERNEL void cm_cmsis_nn_max_pool2d(const cm_cmsis_nn_layer *layer, const int8_t *input,
                                      int8_t *output, void *scratch) {
  pool(layer, input, output, scratch, arm_max_pool_s8);
}

CM_KERNEL int cm_cmsis_nn_avg_pool2d_fits(const cm_cmsis_nn_layer *layer) {
  return arm_avgpool_s8_get_buffer_size(layer->window.x.output, layer->window.input_channels) <=
         layer->scratch_bytes;
}

CM_KERNEL void cm_cmsis_nn_avg_pool2d(const cm_cmsis_nn_layer *layer, const int8_t *input,
                                      int8_t *output, void *scratch) {
  require(cm_cmsis_nn_avg_pool2d_fits(layer));
  pool(layer, input, output, scratch, arm_avgpool_s8);
}

CM_KERNEL void cm_cmsis_nn_span_add(const void *parameters, const int8_t *a, const int8_t *b,
                                    int8_t *output, int32_t count) {
  const cm_add_parameters *add = parameters;
  const cm_scaling *to = &add->output;
  require(arm_elementwise_add_s8(a, b, -add->a.zero_point, add->a.multiplier, add->a.shift,
                                 -add->b.zero_point, add->b.multiplier, add->b.shift,
                                 CM_ADD_LEFT_SHIFT, output, to->zero_point, to->multiplier,
                                 to->shift, to->min, to->max, count) == ARM_CMSIS_NN_SUCCESS);
}

CM_KERNEL void cm_cmsis_nn_span_mul(const void *parameters, const int8_t *a, const int8_t *b,
                                    int8_t *output, int32_t count) {
  const cm_mul_parameters *mul = parameters;
  const cm_scaling *to = &mul->output;
  require(arm_elementwise_mul_s8(a, b, -mul->a_zero_point, -mul->b_zero_point, output,
                                 to->zero_point, to->multiplier, to->shift, to->min, to->max,
                                 count) == ARM_CMSIS_NN_SUCCESS);
}

CM_KERNEL void cm_cmsis_nn_softmax(const cm_cmsis_nn_softmax_layer *layer, const int8_t *input,
                                   int8_t *output) {
  arm_softmax_s8(input, layer->rows, layer->length, layer->multiplier, layer->shift,
                 -layer->largest_difference, output);
}
