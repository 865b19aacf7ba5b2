// The product of two activations, and recurrent layers.
#include "arguments.h"

namespace cortex_m {
namespace {

cm_projection projection(Arguments &a, int32_t gates, int32_t depth, int32_t *units) {
  const Tensor weight = a.tensor(), bias = a.tensor(ScalarType::Int);
  const Tensor multiplier = a.tensor(ScalarType::Int), shift = a.tensor();
  if (*units == 0) *units = weight.size(0) / gates;
  const int64_t rows = int64_t{gates} * *units;
  a.require(weight.has_shape({rows, depth}) && multiplier.count == shift.count,
            "the weights do not match");
  return {weight.as(), bias.as<int32_t>(), multiplier.as<int32_t>(), shift.as(), shift.count > 1};
}

void recur(Arguments &a, int32_t states) {
  const Tensor input = a.tensor();
  Tensor initial[2], last[2];
  for (int32_t i = 0; i < states; i++) initial[i] = a.optional_tensor(ScalarType::Short);
  cm_recurrent_layer layer = {};
  layer.batches = input.size(0), layer.steps = input.size(1), layer.features = input.size(2);
  const int32_t gates = 2 + states;
  layer.from_input = projection(a, gates, layer.features, &layer.hidden);
  layer.from_hidden = projection(a, gates, layer.hidden, &layer.hidden);
  const Tensor sigmoid = a.tensor(ScalarType::Short);
  layer.sigmoid = sigmoid.as<int16_t>();
  layer.input_zero_point = a.integer();
  layer.output = a.scaling();
  layer.reverse = a.integer();

  const Tensor output = a.tensor();
  a.require(input.rank == 3 && output.has_shape({layer.batches, layer.steps, layer.hidden}),
            "the shapes do not match");
  for (int32_t i = 0; i < states; i++) {
    last[i] = a.tensor(ScalarType::Short);
    a.require(last[i].has_shape({layer.batches, layer.hidden}) &&
                  (!initial[i].data || initial[i].count == last[i].count),
              "a state has the wrong shape");
  }
  if (states == 2) {
    a.call("cm_lstm", &layer,
           {input, initial[0], initial[1], output, last[0], last[1], a.scratch()});
  } else {
    a.call("cm_gru", &layer, {input, initial[0], output, last[0], a.scratch()});
  }
}

}  // namespace

CM_OPERATOR(matmul) {
  const Tensor x = a.tensor(), y = a.tensor();
  cm_matmul_layer layer = {x.size(0),   x.size(1),   y.size(1), x.size(2),
                           a.integer(), a.integer(), {}};
  const cm_scaling to = a.scaling();
  const int8_t shift = std::clamp<int32_t>(to.shift, INT8_MIN, INT8_MAX);
  a.allow(&to.multiplier, sizeof to.multiplier);
  a.allow(&shift, sizeof shift);
  layer.rescale = {nullptr,       &to.multiplier, &shift, 0,
                   to.zero_point, to.min,         to.max, a.to_rescale(a.integer())};
  const Tensor output = a.tensor();
  a.require(x.rank == 3 && y.has_shape({layer.batches, layer.columns, layer.depth}) &&
                output.has_shape({layer.batches, layer.rows, layer.columns}),
            "the shapes do not match");
  a.call("cm_matmul", &layer, {x, y, output, a.scratch()});
}

CM_OPERATOR(lstm) { recur(a, 2); }
CM_OPERATOR(gru) { recur(a, 1); }

}  // namespace cortex_m
