// Sums of squares.
#include "arguments.h"

namespace cortex_m {
namespace {

cm_bands read_bands(Arguments &a) {
  const Tensor counts = a.tensor(ScalarType::Int), runs = a.tensor(ScalarType::Int);
  const Tensor exponents = a.tensor(), weights = a.optional_tensor(ScalarType::Short);
  return {counts.as<int32_t>(), runs.as<int32_t>(), exponents.as(),   weights.as<int16_t>(),
          counts.count,         runs.count / 2,     weights.count > 0};
}

cm_level read_level(Arguments &a) {
  const Tensor to = a.tensor(ScalarType::Short), from = a.tensor(ScalarType::Short);
  const Tensor offsets = a.tensor(ScalarType::Int);
  const auto [floor, origin, sign, multiplier, shift, is_power, bias, min, max] = a.integers<9>();
  return {to.as<int16_t>(),
          from.as<int16_t>(),
          offsets.as<int32_t>(),
          offsets.count > 1,
          floor,
          origin,
          sign,
          multiplier,
          shift,
          is_power,
          bias,
          min,
          max,
          0};
}

}  // namespace

CM_OPERATOR(sum_of_squares) {
  const Tensor input = a.integer_tensor();
  cm_sum_of_squares_layer layer = {};
  layer.bands = read_bands(a);
  layer.level = read_level(a);
  layer.inner = a.integer(1, kMostElements);
  layer.input_zero_point = a.integer();
  a.integer();  // the output's type already says how many bits it has
  const Tensor output = a.integer_tensor();
  const int32_t rows = input.size(0);
  a.require(input.rank == 2 && output.has_shape({rows, int64_t{layer.bands.count} * layer.inner}),
            "the shapes do not match");
  layer.columns = input.size(1) / layer.inner;
  layer.input_bytes = input.element_bytes;
  layer.input_stride = input.size(1) * input.element_bytes;
  layer.level.output_bytes = output.element_bytes;
  layer.output_stride = output.size(1) * output.element_bytes;
  a.call("cm_sum_of_squares", &layer, {input, output, rows});
}

}  // namespace cortex_m
