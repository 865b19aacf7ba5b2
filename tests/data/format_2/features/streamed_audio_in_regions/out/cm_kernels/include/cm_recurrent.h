/* The steps of an LSTM or a GRU, for the files that define those kernels.
 * Gates are in Q15. */
#ifndef CM_RECURRENT_H
#define CM_RECURRENT_H

#include "cm_halves.h"
#include "cm_recurrent_steps.h"

#define GATE_BITS 15

/* tanh(x / 2) in Q15, which is also sigmoid(x) - 1/2 in Q16, interpolated from the table. */
CM_INLINE cm_lanes half_tanh(const int16_t *table, cm_lanes x) {
#if CM_DSP /* one load takes both entries, and one multiply weighs them */
  const int32_t sign = x >> 31;
  uint32_t magnitude;
  __asm__("usat %0, #16, %1" : "=r"(magnitude) : "r"((x ^ sign) - sign));
  const uint32_t entries = cm_four_bytes((const int8_t *)(table + (magnitude >> 8)));
  const uint32_t part = magnitude & 0xFF, weights = (part << 16) + (256 - part);
  return (((int32_t)cm_add_half_products(128, entries, weights) >> 8) ^ sign) - sign;
#else
  const cm_lanes magnitude = cm_lanes_clamp(cm_if_negative(x, -x, x), 0, 0xFFFF);
  const cm_lanes index = magnitude >> 8;
  const cm_lanes below = cm_look_up16(table, index), above = cm_look_up16(table + 1, index);
  const cm_lanes y = below + cm_round_right((above - below) * (magnitude & 0xFF), 8);
  return cm_if_negative(x, -y, y);
#endif
}

CM_INLINE cm_lanes gate_sigmoid(const int16_t *table, cm_lanes x) {
#if CM_DSP
  return (half_tanh(table, x) + (1 << GATE_BITS) + 1) >> 1;
#else
  return cm_round_right(half_tanh(table, x) + (1 << GATE_BITS), 1);
#endif
}

CM_INLINE cm_lanes gate_tanh(const int16_t *table, cm_lanes x) { return half_tanh(table, x + x); }

static void lstm_update(const cm_recurrent_layer *layer, const int32_t *x, const int32_t *h,
                        int16_t *hidden, int16_t *cell) {
  const int16_t *const table = layer->sigmoid;
  const int32_t units = layer->hidden;
  CM_FOR_LANES(i, active, units) {
#define GATE(n) (cm_load32(x + (n) * units + i, active) + cm_load32(h + (n) * units + i, active))
    const cm_lanes added = gate_sigmoid(table, GATE(0)) * gate_tanh(table, GATE(2));
    const cm_lanes kept = gate_sigmoid(table, GATE(1)) * cm_load16(cell + i, active);
    const cm_lanes sum = kept + (added >> (GATE_BITS - CM_CELL_BITS));
    const cm_lanes c = cm_lanes_clamp(cm_round_right(sum, GATE_BITS), INT16_MIN, INT16_MAX);
    const cm_lanes squashed = gate_tanh(table, c * (1 << (CM_HIDDEN_BITS - CM_CELL_BITS)));
    const cm_lanes shown = gate_sigmoid(table, GATE(3)) * squashed;
#undef GATE
    cm_store16(cell + i, c, active);
    cm_store16(hidden + i, cm_round_right(shown, 2 * GATE_BITS - CM_HIDDEN_BITS), active);
  }
}

static void gru_update(const cm_recurrent_layer *layer, const int32_t *x, const int32_t *h,
                       int16_t *hidden) {
  const int16_t *const table = layer->sigmoid;
  const int32_t units = layer->hidden;
  CM_FOR_LANES(i, active, units) {
#define PART(side, n) cm_load32(side + (n) * units + i, active)
    const cm_lanes reset = gate_sigmoid(table, PART(x, 0) + PART(h, 0));
    const cm_lanes keep = gate_sigmoid(table, PART(x, 1) + PART(h, 1));
    /* A gate can be exactly 1, which Q31 cannot hold: halve it and double the other factor. */
    const cm_lanes recalled = cm_lanes_multiply(PART(h, 2) * 2, reset * (1 << (30 - GATE_BITS)));
    const cm_lanes fresh =
        cm_round_right(gate_tanh(table, PART(x, 2) + recalled), GATE_BITS - CM_HIDDEN_BITS);
#undef PART
    const cm_lanes change = (cm_load16(hidden + i, active) - fresh) * keep;
    cm_store16(hidden + i, fresh + cm_round_right(change, GATE_BITS), active);
  }
}

/* `cell` is NULL for a GRU. */
static void run_steps(const cm_recurrent_layer *layer, cm_project_fn *project, const void *input,
                      void *output, int16_t *hidden, int16_t *cell, void *scratch,
                      int32_t input_bytes, int32_t output_bytes) {
  const int32_t units = layer->hidden, gates = (cell ? 4 : 3) * units;
  const int32_t *const from_input = scratch, *const from_hidden = from_input + gates;
  for (int32_t batch = 0; batch < layer->batches; batch++, hidden += units) {
    for (int32_t n = 0; n < layer->steps; n++) {
      const int32_t step = step_at(layer, batch, n);
      project_step(layer, project, input, step, input_bytes, hidden, scratch, gates);
      if (cell) {
        lstm_update(layer, from_input, from_hidden, hidden, cell + batch * units);
      } else {
        gru_update(layer, from_input, from_hidden, hidden);
      }
      write_step(layer, output, step, output_bytes, hidden);
    }
  }
}

#endif
