// Softmax, log-softmax and layer normalisation.
#include "arguments.h"

namespace cortex_m {
namespace {

cm_softmax_layer softmax_layer(Arguments &a, const Tensor &input) {
  const Tensor table = a.tensor(ScalarType::Int);
  const int32_t length = input.size(-1);
  return {table.as<int32_t>(), table.count, input.count / length, length, 0, 0, 0};
}

template <typename Layer>
void along_rows(Arguments &a, const Layer &layer, const Tensor &input,
                void (*run)(const Layer *, const int8_t *, int8_t *)) {
  const Tensor output = a.tensor();
  if (a.require(output.count == input.count, "the output has the wrong size")) {
    run(&layer, input.as(), output.as());
  }
}

}  // namespace

CM_OPERATOR(softmax) {
  const Tensor input = a.tensor();
  const cm_softmax_layer layer = softmax_layer(a, input);
  a.real();  // the table already holds the input's scale
  along_rows(a, layer, input, cm_softmax);
}

CM_OPERATOR(log_softmax) {
  const Tensor input = a.tensor();
  cm_softmax_layer layer = softmax_layer(a, input);
  layer.input_step = a.integer(0, 1 << 22);
  layer.octave_step = a.integer(0);
  layer.output_zero_point = a.zero_point();
  along_rows(a, layer, input, cm_log_softmax);
}

CM_OPERATOR(layer_norm) {
  const Tensor input = a.tensor(), gain = a.tensor(ScalarType::Int);
  const Tensor offset = a.tensor(ScalarType::Int);
  const int32_t length = input.size(-1);
  cm_layer_norm_layer layer = {gain.as<int32_t>(),
                               offset.as<int32_t>(),
                               a.wide_integer(),
                               input.count / length,
                               length,
                               a.integer(1, 31),
                               a.zero_point(),
                               0,
                               0};
  const auto clamp = a.integers<2>(INT8_MIN, INT8_MAX);
  layer.output_min = clamp[0], layer.output_max = clamp[1];
  a.require(gain.count == length && offset.count == length && length <= 1 << 16,
            "there must be a gain and an offset per element, and at most 65,536");
  a.require(layer.epsilon > 0 && layer.epsilon <= int64_t{1} << 62, "epsilon is out of range");
  along_rows(a, layer, input, cm_layer_norm);
}

}  // namespace cortex_m
