// Pooling, reduction and resizing.
#include "arguments.h"

namespace cortex_m {
namespace {

cm_pool_layer pool_layer(Arguments &a, const Tensor &input) {
  const auto output = a.integers<2>(), size = a.integers<2>();
  const auto stride = a.integers<2>(), padding = a.integers<2>();
  const auto dilation = a.integers<2>();
  cm_axis axes[2] = {};
  for (int i = 0; i < 2 && a.require(input.rank == 4, "the input must be NHWC"); i++) {
    axes[i] = {input.size(1 + i), output[i], size[i], stride[i], dilation[i], padding[i]};
  }
  const int32_t channels = input.size(3);
  return {{axes[0], axes[1], channels, channels, channels, channels, 0}, -1, -1, 0};
}

void pool(Arguments &a, const cm_pool_layer &layer, const Tensor &input, std::string_view kernel) {
  const Tensor output = a.tensor();
  const int32_t rows = layer.window.y.output;
  if (a.require(output.has_shape({input.size(0), rows, layer.window.x.output, input.size(3)}),
                "the output has the wrong shape")) {
    a.call(kernel, &layer, {input, output, 0, input.size(0) * rows});
  }
}

cm_reduce_layer reduce_layer(Arguments &a, const Tensor &input, const Tensor &output) {
  a.require(input.rank == 3 && output.has_shape({input.size(0), input.size(2)}),
            "the shapes do not match");
  return {input.size(0), input.size(1), input.size(2), 0, {}};
}

}  // namespace

CM_OPERATOR(max_pool2d) {
  const Tensor input = a.tensor();
  pool(a, pool_layer(a, input), input, "cm_max_pool2d");
}

CM_OPERATOR(avg_pool2d) {
  const Tensor input = a.tensor();
  cm_pool_layer layer = pool_layer(a, input);
  layer.window.input_zero_point = a.integer();
  const auto counted = a.integers<2>();
  layer.counted_bottom = counted[0];
  layer.counted_right = counted[1];
  layer.divisor = a.integer();
  pool(a, layer, input, "cm_avg_pool2d");
}

CM_OPERATOR(sum) {
  const Tensor input = a.tensor();
  const int32_t zero_point = a.integer();
  const cm_scaling scaling = a.scaling();
  const Tensor output = a.tensor();
  cm_reduce_layer layer = reduce_layer(a, input, output);
  layer.input_zero_point = zero_point;
  layer.output = scaling;
  a.call("cm_sum", &layer, {input, output});
}

CM_OPERATOR(argmax) {
  const Tensor input = a.tensor(), output = a.tensor(ScalarType::Short);
  const cm_reduce_layer layer = reduce_layer(a, input, output);
  a.call("cm_argmax", &layer, {input, output});
}

CM_OPERATOR(resize_bilinear) {
  const Tensor input = a.tensor(), rows = a.tensor(ScalarType::Int);
  const Tensor columns = a.tensor(ScalarType::Int), output = a.tensor();
  a.require(input.rank == 4 &&
                output.has_shape({input.size(0), rows.size(0), columns.size(0), input.size(3)}),
            "the output has the wrong shape");
  const cm_resize_layer layer = {rows.as<int32_t>(), columns.as<int32_t>(), input.size(0),
                                 input.size(1),      input.size(2),         output.size(1),
                                 output.size(2),     input.size(3)};
  a.call("cm_resize_bilinear", &layer, {input, output});
}

}  // namespace cortex_m
