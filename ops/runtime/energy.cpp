// Sums of squares.
#include "arguments.h"

namespace cortex_m {
namespace {

constexpr int32_t kTableLength = 129, kFurthestOrigin = 1000 << CM_LOG_BITS;

template <typename T>
bool all_within(const Tensor &tensor, int64_t low, int64_t high) {
  for (int32_t i = 0; i < tensor.count; i++) {
    if (tensor.as<T>()[i] < low || tensor.as<T>()[i] > high) return false;
  }
  return true;
}

cm_bands read_bands(Arguments &a, int32_t *columns_used) {
  const Tensor counts = a.tensor(ScalarType::Int), runs = a.tensor(ScalarType::Int);
  const Tensor exponents = a.tensor(), weights = a.optional_tensor(ScalarType::Short);
  const cm_bands bands = {counts.as<int32_t>(),  runs.as<int32_t>(), exponents.as(),
                          weights.as<int16_t>(), counts.count,       runs.count / 2,
                          weights.count > 0};
  int64_t counted = 0, terms = 0;
  if (!a.require(all_within<int32_t>(counts, 0, kMostElements) &&
                     all_within<int32_t>(runs, 0, kMostElements) &&
                     all_within<int8_t>(exponents, INT8_MIN, 0) &&
                     all_within<int16_t>(weights, 0, INT16_MAX),
                 "a band is out of range")) {
    return bands;
  }
  for (int32_t i = 0; i < bands.count; i++) counted += bands.run_counts[i];
  for (int32_t i = 0; i < bands.run_count; i++) {
    const int32_t length = bands.runs[2 * i + 1], end = bands.runs[2 * i] + length;
    terms += length;
    if (end > *columns_used) *columns_used = end;
  }
  a.require(counted == bands.run_count && exponents.count == bands.count &&
                (!bands.weighted || terms == weights.count),
            "the bands are miscounted");
  return bands;
}

cm_level read_level(Arguments &a, int32_t bands) {
  const Tensor to = a.tensor(ScalarType::Short), from = a.tensor(ScalarType::Short);
  const Tensor offsets = a.tensor(ScalarType::Int);
  const auto [floor, origin, sign, multiplier, shift, is_power, bias, min, max] =
      a.integers<9>(-(1 << 30), INT32_MAX);
  a.require(to.count == kTableLength && from.count == kTableLength &&
                all_within<int16_t>(to, 0, INT16_MAX) && all_within<int16_t>(from, 0, INT16_MAX),
            "a table is wrong");
  a.require((offsets.count == 1 || offsets.count == bands) &&
                all_within<int32_t>(offsets, CM_LOG_OF_ZERO, -(CM_LOG_OF_ZERO)),
            "the offsets are wrong");
  a.require(floor >= CM_LOG_OF_ZERO && floor <= -(CM_LOG_OF_ZERO) && origin >= -kFurthestOrigin &&
                origin <= kFurthestOrigin && sign >= -1 && sign <= 1 && bias <= 1 << 30 &&
                min >= INT16_MIN && min <= max && max <= INT16_MAX,
            "the level is out of range");
  a.check_scale(multiplier, shift);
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
  int32_t columns_used = 0;
  cm_sum_of_squares_layer layer = {};
  layer.bands = read_bands(a, &columns_used);
  layer.level = read_level(a, layer.bands.count);
  layer.inner = a.integer(1, kMostElements);
  layer.input_zero_point = a.zero_point();
  a.integer();  // the output's type already says how many bits it has
  const Tensor output = a.integer_tensor();
  const int32_t rows = input.size(0);
  a.require(input.rank == 2 && int64_t{columns_used} * layer.inner <= input.size(1),
            "a run leaves its input");
  if (a.require(output.has_shape({rows, int64_t{layer.bands.count} * layer.inner}),
                "the output has the wrong size")) {
    layer.columns = input.size(1) / layer.inner;
    layer.input_bytes = input.element_bytes;
    layer.input_stride = input.size(1) * input.element_bytes;
    layer.level.output_bytes = output.element_bytes;
    layer.output_stride = output.size(1) * output.element_bytes;
    cm_sum_of_squares(&layer, input.data, output.data, rows);
  }
}

}  // namespace cortex_m
