// The functions that forward to CMSIS-NN, for a host that lacks it. They give its answers from its
// weights, as the twins of the assembly do, so that any .pte can be tried before it is flashed.
#include "../../kernels/cmsis_nn/cm_cmsis_nn.h"

#if !CM_ON_DEVICE && !defined(CM_WITH_CMSIS_NN)

#include <cmath>

#include "../../kernels/include/cm_window.h"

namespace {

// Sums wrap, as they would on a core.
int8_t to_output(const cm_cmsis_nn_layer &layer, int32_t channel, uint32_t sum) {
  const int32_t scale = layer.per_channel ? channel : 0;
  const cm_scaling scaling = {layer.multiplier[scale], layer.shift[scale], layer.output_zero_point,
                              layer.output_min, layer.output_max};
  return cm_to_output(static_cast<int32_t>(sum + layer.bias[channel]), &scaling);
}

// `weight(channel, tap, k)` multiplies the k-th input channel of the output channel's group.
template <typename Weight>
void convolve(const cm_cmsis_nn_layer &layer, int32_t groups, const int8_t *input, int8_t *output,
              Weight weight) {
  const cm_window &window = layer.window;
  const cm_axis &y = window.y, &x = window.x;
  const int32_t inputs = window.input_channels / groups, outputs = window.output_channels / groups;
  for (int32_t pixel = 0; pixel < layer.batches * y.output * x.output; pixel++) {
    const int32_t image = pixel / x.output / y.output;
    const cm_taps rows = cm_taps_inside(&y, pixel / x.output % y.output);
    const cm_taps columns = cm_taps_inside(&x, pixel % x.output);
    for (int32_t channel = 0; channel < window.output_channels; channel++) {
      uint32_t sum = 0;
      for (int32_t i = rows.first; i < rows.end; i++) {
        const int32_t row = image * y.input + rows.position + (i - rows.first) * y.dilation;
        for (int32_t j = columns.first; j < columns.end; j++) {
          const int32_t column = columns.position + (j - columns.first) * x.dilation;
          const int8_t *values =
              input + (row * x.input + column) * window.input_channels + channel / outputs * inputs;
          for (int32_t k = 0; k < inputs; k++) {
            sum += (values[k] - window.input_zero_point) * weight(channel, i * x.kernel + j, k);
          }
        }
      }
      *output++ = to_output(layer, channel, sum);
    }
  }
}

// exp(x) in Q31, for x <= 0 in Q26. ops/normalization.py is the same in Python.
int32_t exponential(int32_t x) {
  if (x == 0) return INT32_MAX;
  constexpr int32_t kQuarter = 1 << 24, kEighth = 1 << 28, kThird = 715827883;
  constexpr int32_t kAtMinusEighth = 1895147668;
  const int32_t last_quarter = (x & (kQuarter - 1)) - kQuarter;
  const int32_t t = last_quarter * 32 + kEighth, t2 = cm_multiply_signed(t, t);
  const int32_t higher = cm_multiply_signed(
      cm_shift_right(cm_multiply_signed(t2, t2), 2) + cm_multiply_signed(t2, t), kThird);
  int32_t result =
      kAtMinusEighth + cm_multiply_signed(t + cm_shift_right(higher + t2, 1), kAtMinusEighth);
  const int32_t quarters = (last_quarter - x) / kQuarter;
  for (int bit = 0; bit < 7; bit++) {
    const int32_t factor = std::lround(std::ldexp(std::exp(-(1 << bit) / 4.0), 31));
    if (quarters >> bit & 1) result = cm_multiply_signed(result, factor);
  }
  return result;
}

}  // namespace

int cm_cmsis_nn_conv2d_fits(const cm_cmsis_nn_layer *) { return 1; }
int cm_cmsis_nn_depthwise_conv2d_fits(const cm_cmsis_nn_layer *) { return 1; }
int cm_cmsis_nn_avg_pool2d_fits(const cm_cmsis_nn_layer *) { return 1; }

void cm_cmsis_nn_conv2d(const cm_cmsis_nn_layer *layer, const int8_t *input, int8_t *output,
                        void *) {
  const cm_window &window = layer->window;
  const int32_t taps = window.y.kernel * window.x.kernel;
  const int32_t inputs = window.input_channels / layer->groups;
  convolve(*layer, layer->groups, input, output, [&](int32_t channel, int32_t tap, int32_t k) {
    return layer->weights[(channel * taps + tap) * inputs + k];
  });
}

void cm_cmsis_nn_depthwise_conv2d(const cm_cmsis_nn_layer *layer, const int8_t *input,
                                  int8_t *output, void *) {
  const cm_window &window = layer->window;
  convolve(*layer, window.input_channels, input, output,
           [&](int32_t channel, int32_t tap, int32_t) {
             return layer->weights[tap * window.output_channels + channel];
           });
}

// Its bias already holds the input's zero point.
void cm_cmsis_nn_linear(const cm_cmsis_nn_layer *layer, const int8_t *input, int8_t *output,
                        void *) {
  const int32_t depth = layer->window.input_channels;
  for (int32_t row = 0; row < layer->window.y.input; row++, input += depth) {
    for (int32_t channel = 0; channel < layer->window.output_channels; channel++) {
      uint32_t sum = 0;
      for (int32_t k = 0; k < depth; k++) sum += input[k] * layer->weights[channel * depth + k];
      *output++ = to_output(*layer, channel, sum);
    }
  }
}

void cm_cmsis_nn_max_pool2d(const cm_cmsis_nn_layer *layer, const int8_t *input, int8_t *output,
                            void *) {
  const cm_pool_layer pool = {layer->window, -1, -1, 0};
  cm_max_pool2d(&pool, input, output, 0, layer->batches * layer->window.y.output);
}

void cm_cmsis_nn_avg_pool2d(const cm_cmsis_nn_layer *layer, const int8_t *input, int8_t *output,
                            void *) {
  const cm_pool_layer pool = {layer->window, -1, -1, 0};
  cm_avg_pool2d(&pool, input, output, 0, layer->batches * layer->window.y.output);
}

void cm_cmsis_nn_span_add(const void *parameters, const int8_t *a, const int8_t *b, int8_t *output,
                          int32_t count) {
  cm_span_add_long(parameters, a, b, output, count);
}

void cm_cmsis_nn_span_mul(const void *parameters, const int8_t *a, const int8_t *b, int8_t *output,
                          int32_t count) {
  cm_span_mul(parameters, a, b, output, count);
}

void cm_cmsis_nn_softmax(const cm_cmsis_nn_softmax_layer *layer, const int8_t *input,
                         int8_t *output) {
  int32_t table[256];
  const int32_t count = cm_min(layer->largest_difference, 255) + 1;
  for (int32_t i = 0; i < count; i++) {
    table[i] = exponential(cm_scale(-i, layer->multiplier, layer->shift));
  }
  const cm_softmax_layer softmax = {table, count, layer->rows, layer->length, 0, 0, 0};
  cm_softmax(&softmax, input, output);
}

#endif
