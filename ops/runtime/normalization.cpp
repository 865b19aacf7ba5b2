// Softmax, log-softmax and layer normalisation.
#include "arguments.h"

namespace cortex_m {
namespace {

cm_softmax_layer softmax_layer(Arguments &a, const Tensor &input) {
  const Tensor table = a.tensor(ScalarType::Int);
  const int32_t length = input.size(-1);
  return {table.as<int32_t>(), table.count, input.count / length, length, 0, 0, 0};
}

void along_rows(Arguments &a, std::string_view kernel, const void *layer, const Tensor &input) {
  const Tensor output = a.tensor();
  a.require(output.count == input.count, "the output has the wrong size");
  a.call(kernel, layer, {input, output});
}

}  // namespace

CM_OPERATOR(softmax) {
  const Tensor input = a.tensor();
  const cm_softmax_layer layer = softmax_layer(a, input);
  a.real();  // the table already holds the input's scale
  along_rows(a, "cm_softmax", &layer, input);
}

CM_OPERATOR(log_softmax) {
  const Tensor input = a.tensor();
  cm_softmax_layer layer = softmax_layer(a, input);
  layer.input_step = a.integer();
  layer.octave_step = a.integer();
  layer.output_zero_point = a.integer();
  along_rows(a, "cm_log_softmax", &layer, input);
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
                               a.integer(),
                               a.integer(),
                               0,
                               0};
  const auto clamp = a.integers<2>();
  layer.output_min = clamp[0], layer.output_max = clamp[1];
  along_rows(a, "cm_layer_norm", &layer, input);
}

}  // namespace cortex_m
