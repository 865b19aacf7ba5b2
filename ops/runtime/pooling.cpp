// Pooling, reduction and resizing.
#include "../../kernels/include/cm_window.h"
#include "arguments.h"

namespace cortex_m {
namespace {

constexpr int32_t kLongestSum = 1 << 23;

cm_pool_layer pool_layer(Arguments &a, const Tensor &input) {
  const auto output = a.integers<2>(1, kMostElements), size = a.integers<2>(0, kMostElements);
  const auto stride = a.integers<2>(1, kMostElements), padding = a.integers<2>(0, kMostElements);
  const auto dilation = a.integers<2>(1, kMostElements);
  cm_axis axes[2] = {};
  for (int i = 0; i < 2 && a.require(input.rank == 4, "the input must be NHWC"); i++) {
    const cm_axis &axis =
        axes[i] = {input.size(1 + i), output[i], size[i], stride[i], dilation[i], padding[i]};
    a.check_axis(axis);
    if (axis.kernel == 0) {
      a.require(axis.dilation == 1 && int64_t{axis.input} * axis.output < kMostElements,
                "an adaptive window is out of range");
      continue;
    }
    for (int32_t at = 0; at < axis.output && a.ok(); at++) {
      const cm_taps taps = cm_taps_inside(&axis, at);
      a.require(taps.end > taps.first, "a window holds only padding");
    }
  }
  const int32_t channels = input.size(3);
  return {{axes[0], axes[1], channels, channels, channels, channels, 0}, -1, -1, 0};
}

void pool(Arguments &a, const cm_pool_layer &layer, const Tensor &input,
          decltype(cm_max_pool2d) *run) {
  const Tensor output = a.tensor();
  const int32_t rows = layer.window.y.output;
  if (a.require(output.has_shape({input.size(0), rows, layer.window.x.output, input.size(3)}),
                "the output has the wrong shape")) {
    run(&layer, input.as(), output.as(), 0, input.size(0) * rows);
  }
}

cm_reduce_layer reduce_layer(Arguments &a, const Tensor &input, const Tensor &output) {
  a.require(input.rank == 3 && input.size(1) < kLongestSum &&
                output.has_shape({input.size(0), input.size(2)}),
            "the shapes do not match");
  return {input.size(0), input.size(1), input.size(2), 0, {}};
}

void check_taps(Arguments &a, const Tensor &taps, int32_t size) {
  a.require(taps.has_shape({taps.size(0), 3}), "taps must have three columns");
  for (int32_t i = 0; i < taps.count && a.ok(); i++) {
    const int32_t value = taps.as<int32_t>()[i], end = i % 3 < 2 ? size : (1 << CM_RESIZE_BITS) + 1;
    a.require(value >= 0 && value < end, "a tap is out of range");
  }
}

}  // namespace

CM_OPERATOR(max_pool2d) {
  const Tensor input = a.tensor();
  pool(a, pool_layer(a, input), input, cm_max_pool2d);
}

CM_OPERATOR(avg_pool2d) {
  const Tensor input = a.tensor();
  cm_pool_layer layer = pool_layer(a, input);
  layer.window.input_zero_point = a.zero_point();
  const auto counted = a.integers<2>(-1, kMostElements);
  layer.counted_bottom = counted[0];
  layer.counted_right = counted[1];
  layer.divisor = a.integer(0, kLongestSum);
  a.require(int64_t{layer.window.y.kernel} * layer.window.x.kernel < kLongestSum,
            "the window is too large");
  pool(a, layer, input, cm_avg_pool2d);
}

CM_OPERATOR(sum) {
  const Tensor input = a.tensor();
  const int32_t zero_point = a.zero_point();
  const cm_scaling scaling = a.scaling();
  const Tensor output = a.tensor();
  cm_reduce_layer layer = reduce_layer(a, input, output);
  layer.input_zero_point = zero_point;
  layer.output = scaling;
  if (a.ok()) cm_sum(&layer, input.as(), output.as());
}

CM_OPERATOR(argmax) {
  const Tensor input = a.tensor(), output = a.tensor(ScalarType::Short);
  const cm_reduce_layer layer = reduce_layer(a, input, output);
  if (a.ok()) cm_argmax(&layer, input.as(), output.as<int16_t>());
}

CM_OPERATOR(resize_bilinear) {
  const Tensor input = a.tensor(), rows = a.tensor(ScalarType::Int);
  const Tensor columns = a.tensor(ScalarType::Int), output = a.tensor();
  check_taps(a, rows, input.size(1));
  check_taps(a, columns, input.size(2));
  a.require(input.rank == 4 &&
                output.has_shape({input.size(0), rows.size(0), columns.size(0), input.size(3)}),
            "the output has the wrong shape");
  const cm_resize_layer layer = {rows.as<int32_t>(), columns.as<int32_t>(), input.size(0),
                                 input.size(1),      input.size(2),         output.size(1),
                                 output.size(2),     input.size(3)};
  if (a.ok()) cm_resize_bilinear(&layer, input.as(), output.as());
}

}  // namespace cortex_m
