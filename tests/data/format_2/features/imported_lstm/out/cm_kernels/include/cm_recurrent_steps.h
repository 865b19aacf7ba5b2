/* What every LSTM and GRU does in a step, around its gates.
 * The gates' inputs have CM_HIDDEN_BITS fraction bits. */
#ifndef CM_RECURRENT_STEPS_H
#define CM_RECURRENT_STEPS_H

#include "cm_halves.h"
#include "cm_kernels.h"
#include "cm_wide_lanes.h"

#define GATE_INPUT_LIMIT (1 << 24) /* so that the sum of two cannot overflow when doubled */

static __attribute__((unused)) void project_plain(const cm_projection *projection,
                                                  const int16_t *vector, int32_t depth,
                                                  int32_t *gates, int32_t count) {
  const cm_projection from = *projection;
  cm_matvec(from.weights, vector, gates, count, depth);
  cm_lanes multiplier = cm_splat(from.multiplier[0]), shift = cm_splat((int32_t)from.shift[0]);
  CM_FOR_LANES(i, active, count) {
    if (from.per_channel) {
      multiplier = cm_load32(from.multiplier + i, active);
      shift = cm_load(from.shift + i, active);
    }
    const cm_lanes x = cm_lanes_scale(cm_load32(gates + i, active), multiplier, shift);
    const cm_lanes limited = cm_lanes_clamp(x, -GATE_INPUT_LIMIT, GATE_INPUT_LIMIT);
    cm_store32(gates + i, limited + cm_load32(from.bias + i, active), active);
  }
}

static void start_state(int16_t *state, const int16_t *initial, int32_t count) {
  for (int32_t i = 0; i < count; i++) state[i] = initial ? initial[i] : 0;
}

CM_INLINE int32_t step_at(const cm_recurrent_layer *layer, int32_t batch, int32_t n) {
  return batch * layer->steps + (layer->reverse ? layer->steps - 1 - n : n);
}

/* Leaves the input's part of each gate in `scratch`, and after those the hidden state's. */
CM_INLINE void project_step(const cm_recurrent_layer *layer, cm_project_fn *project,
                            const void *input, int32_t step, int32_t input_bytes,
                            const int16_t *hidden, int32_t *scratch, int32_t gates) {
  const int32_t features = layer->features, zero_point = layer->input_zero_point;
  int16_t *const vector = (int16_t *)(scratch + 2 * gates);
  CM_FOR_LANES(i, active, features) {
    const cm_lanes x = cm_load_at(input, step * features + i, input_bytes, active);
    cm_store16(vector + i, x - zero_point, active);
  }
  project(&layer->from_input, vector, features, scratch, gates);
  project(&layer->from_hidden, hidden, layer->hidden, scratch + gates, gates);
}

CM_INLINE void write_step(const cm_recurrent_layer *layer, void *output, int32_t step,
                          int32_t output_bytes, const int16_t *hidden) {
  const int32_t units = layer->hidden;
  const cm_scaling scaling = layer->output;
#if CM_DSP
  if (output_bytes == 1 && scaling.shift < 0 && scaling.shift > -22 && scaling.min == INT8_MIN &&
      scaling.max == INT8_MAX) {
    const uint32_t rounding = (uint32_t)(2 * scaling.zero_point + 1) << ~scaling.shift;
    int8_t *to = (int8_t *)output + step * units;
    for (const int16_t *const end = hidden + units; hidden != end; hidden++) {
      const int32_t y = cm_round_twice((uint32_t)*hidden << 1, scaling.multiplier, rounding);
      *to++ = (int8_t)cm_saturated_half(y >> ~scaling.shift);
    }
    return;
  }
#endif
  CM_FOR_LANES(i, active, units) {
    const cm_lanes y = cm_lanes_to_output(cm_load16(hidden + i, active), &scaling);
    cm_store_at(output, step * units + i, output_bytes, y, active);
  }
}

#endif
