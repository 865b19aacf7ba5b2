// Element-wise operators, and changes of scale and type.
#include "arguments.h"

namespace cortex_m {
namespace {

Tensor same_size(Arguments &a, const Tensor &input, const Tensor &output) {
  a.require(input.count == output.count, "the output has the wrong size");
  return output;
}

void walk(Arguments &a, cm_span_fn *span, const void *parameters, const Tensor &x,
          const Tensor &y) {
  const Tensor output = same_size(a, x, a.tensor());
  if (!y.data || y.count == x.count) {
    const int32_t all = x.count;
    const cm_elementwise_layer layer = {{1, all, all, all, all, all}, span, parameters, 0};
    a.call("cm_elementwise", &layer, {x, y, output, 1});
    return;
  }
  const int32_t rows = x.size(0), width = x.size(1), channels = x.size(2);
  const bool each_row = y.size(0) > 1, each_pixel = y.size(1) > 1;
  if (!a.require(
          x.rank == 3 && y.has_shape({each_row ? rows : 1, each_pixel ? width : 1, channels}),
          "the operands do not broadcast")) {
    return;
  }
  const cm_elementwise_layer layer = {
      {width, channels, channels, channels * each_pixel, channels, y.size(1) * channels * each_row},
      span,
      parameters,
      0};
  a.call("cm_elementwise", &layer, {x, y, output, rows});
}

void check_bits(Arguments &a, int32_t bits, const Tensor &output) {
  a.require(bits == 8 * output.element_bytes, "the output has the wrong type");
}

}  // namespace

CM_OPERATOR(add) {
  const Tensor x = a.tensor(), y = a.tensor();
  int32_t values[17] = {}, count = 0;
  for (const int32_t length : {4, 4, 4, 5}) count += a.integers(values + count, length);
  a.require(count == 17, "a list has the wrong length");
  const cm_add_parameters add = to_add(values);
  walk(a, add_span(add), &add, x, y);
}

CM_OPERATOR(mul) {
  const Tensor x = a.tensor(), y = a.tensor();
  const cm_mul_parameters mul = {a.integer(), a.integer(), a.scaling()};
  walk(a, cm_span_mul, &mul, x, y);
}

CM_OPERATOR(minimum) {
  const Tensor x = a.tensor(), y = a.tensor();
  walk(a, cm_span_min, nullptr, x, y);
}

CM_OPERATOR(maximum) {
  const Tensor x = a.tensor(), y = a.tensor();
  walk(a, cm_span_max, nullptr, x, y);
}

CM_OPERATOR(lookup) {
  const Tensor input = a.tensor(), table = a.tensor();
  walk(a, cm_span_lookup, table.data, input, {});
}

CM_OPERATOR(prelu) {
  const Tensor input = a.tensor(), slopes = a.tensor(ScalarType::Int);
  const cm_prelu_parameters prelu = {slopes.as<int32_t>(), a.integer(), a.integer(), a.integer(),
                                     a.integer()};
  const Tensor output = same_size(a, input, a.tensor());
  const int32_t channels = input.size(-1);
  const cm_elementwise_layer layer = {
      {1, channels, channels, 0, channels, 0}, cm_span_prelu, &prelu, 1};
  a.call("cm_elementwise", &layer, {input, Tensor(), output, input.count / channels});
}

CM_OPERATOR(requantize) {
  const Tensor input = a.integer_tensor();
  const int32_t zero_point = a.integer();
  const cm_scaling scaling = a.scaling();
  const int32_t bits = a.integer();
  const Tensor output = same_size(a, input, a.integer_tensor());
  check_bits(a, bits, output);
  const cm_requantize_layer layer = {input.count, input.element_bytes, output.element_bytes,
                                     zero_point, scaling};
  a.call("cm_requantize", &layer, {input, output});
}

CM_OPERATOR(quantize) {
  const Tensor input = a.tensor(ScalarType::Float, /*contiguous=*/false);
  cm_quantize_layer layer = {input.count, 1, a.real(), a.integer()};
  const int32_t bits = a.integer();
  int32_t order[16];
  a.require(a.integers(order, 16, 0, input.rank - 1) == input.rank, "dim_order has the wrong size");
  // Axes of size 1 may stand anywhere in either order.
  for (int32_t wanted = 0, given = 0; wanted < input.rank && a.ok(); wanted++) {
    if (input.size(order[wanted]) == 1) continue;
    while (given < input.rank && input.size(input.dim_order[given]) == 1) given++;
    a.require(given < input.rank && input.dim_order[given++] == order[wanted],
              "the input is not in the memory format that the model was exported with");
  }
  const Tensor output = same_size(a, input, a.integer_tensor());
  check_bits(a, bits, output);
  layer.bytes = output.element_bytes;
  a.call("cm_quantize", &layer, {input, output});
}

CM_OPERATOR(dequantize) {
  const Tensor input = a.integer_tensor();
  const cm_quantize_layer layer = {input.count, input.element_bytes, a.real(), a.integer()};
  const Tensor output = same_size(a, input, a.tensor(ScalarType::Float));
  a.call("cm_dequantize", &layer, {input, output});
}

}  // namespace cortex_m
