/* LSTM and GRU with 31-bit gates and state. ops/fine_recurrence.py explains them. */
#include "../include/cm_recurrent_steps.h"

#define REMAINDER_BITS 15
#define TABLE_SIZE 257

/* sigmoid(-|x|) in Q31, interpolated from the table. */
CM_INLINE cm_lanes tail(const int32_t *table, cm_lanes x, cm_active active) {
  const cm_lanes magnitude = cm_lanes_clamp(cm_if_negative(x, -x, x), 0, 0xFFFF);
  const cm_lanes below = cm_look_up32(table, TABLE_SIZE, magnitude >> 8, active);
  const cm_lanes above = cm_look_up32(table, TABLE_SIZE, (magnitude >> 8) + 1, active);
  return below + cm_lanes_multiply_up(above - below, (magnitude & 0xFF) * (1 << 23));
}

CM_INLINE cm_lanes sigmoid_q31(const int32_t *table, cm_lanes x, cm_active active) {
  const cm_lanes y = tail(table, x, active);
  return cm_if_negative(x, y, INT32_MAX - y);
}

CM_INLINE cm_lanes tanh_q30(const int32_t *table, cm_lanes x, cm_active active) {
  const cm_lanes y = (1 << 30) - tail(table, x + x, active);
  return cm_if_negative(x, -y, y);
}

CM_INLINE cm_lanes load_state(const int16_t *state, const int16_t *remainder, cm_active active) {
  return cm_load16(state, active) * (1 << REMAINDER_BITS) + cm_load16(remainder, active);
}

/* Returns the value as it was stored. */
CM_INLINE cm_lanes store_state(int16_t *state, int16_t *remainder, cm_lanes x, cm_active active) {
  x = cm_lanes_clamp(x, INT16_MIN * (1 << REMAINDER_BITS), INT16_MAX * (1 << REMAINDER_BITS));
  const cm_lanes rounded = cm_round_right(x, REMAINDER_BITS);
  cm_store16(state, rounded, active);
  cm_store16(remainder, x - rounded * (1 << REMAINDER_BITS), active);
  return x;
}

#define PART(side, n) cm_load32(side + (n) * units + i, active)
#define GATE(n) (PART(x, n) + PART(h, n))

static void lstm_update(const cm_fine_recurrent_layer *layer, const int32_t *x, const int32_t *h,
                        int16_t *hidden, int16_t *cell, int16_t *remainder) {
  const int32_t *const table = layer->tail;
  const int32_t units = layer->wide.recurrent.hidden, bits = layer->cell_bits + REMAINDER_BITS;
  CM_FOR_LANES(i, active, units) {
    const cm_lanes fresh = tanh_q30(table, GATE(2), active);
    const cm_lanes added = cm_lanes_multiply_up(fresh, sigmoid_q31(table, GATE(0), active));
    cm_lanes c = load_state(cell + i, remainder + i, active);
    c -= cm_lanes_multiply_up(c, sigmoid_q31(table, -GATE(1), active));
    c = store_state(cell + i, remainder + i, c + cm_round_right(added, 30 - bits), active);
    const cm_lanes squashed = tanh_q30(table, cm_round_right(c, bits - CM_HIDDEN_BITS), active);
    const cm_lanes shown = cm_lanes_multiply_up(squashed, sigmoid_q31(table, GATE(3), active));
    cm_store16(hidden + i, cm_round_right(shown, 30 - layer->hidden_bits), active);
  }
}

static void gru_update(const cm_fine_recurrent_layer *layer, const int32_t *x, const int32_t *h,
                       int16_t *hidden, int16_t *remainder) {
  const int32_t *const table = layer->tail;
  const int32_t units = layer->wide.recurrent.hidden, bits = layer->hidden_bits + REMAINDER_BITS;
  CM_FOR_LANES(i, active, units) {
    const cm_lanes recalled = cm_lanes_multiply_up(PART(h, 2), sigmoid_q31(table, GATE(0), active));
    const cm_lanes fresh =
        cm_round_right(tanh_q30(table, PART(x, 2) + recalled, active), 30 - bits);
    const cm_lanes old = load_state(hidden + i, remainder + i, active);
    const cm_lanes change = cm_lanes_multiply_up(fresh - old, sigmoid_q31(table, -GATE(1), active));
    store_state(hidden + i, remainder + i, old + change, active);
  }
}

/* `cell` is NULL for a GRU. */
static void run_steps(const cm_fine_recurrent_layer *fine, const void *input, void *output,
                      int16_t *hidden, int16_t *cell, int16_t *remainder, void *scratch) {
  const cm_recurrent_layer *layer = &fine->wide.recurrent;
  const int32_t units = layer->hidden, gates = (cell ? 4 : 3) * units;
  const int32_t *const x = scratch, *const h = x + gates;
  for (int32_t batch = 0; batch < layer->batches; batch++, hidden += units, remainder += units) {
    for (int32_t n = 0; n < layer->steps; n++) {
      const int32_t step = step_at(layer, batch, n);
      project_step(layer, fine->project ? fine->project : project_plain, input, step,
                   fine->wide.input_bytes, hidden, scratch, gates);
      if (cell) {
        lstm_update(fine, x, h, hidden, cell + batch * units, remainder);
      } else {
        gru_update(fine, x, h, hidden, remainder);
      }
      write_step(layer, output, step, fine->wide.output_bytes, hidden);
    }
  }
}

CM_KERNEL void cm_lstm_fine(const cm_fine_recurrent_layer *layer, const void *input,
                            const int16_t *initial_hidden, const int16_t *initial_cell,
                            const int16_t *initial_remainder, void *output, int16_t *hidden,
                            int16_t *cell, int16_t *remainder, void *scratch) {
  const int32_t count = layer->wide.recurrent.batches * layer->wide.recurrent.hidden;
  start_state(hidden, initial_hidden, count);
  start_state(cell, initial_cell, count);
  start_state(remainder, initial_remainder, count);
  run_steps(layer, input, output, hidden, cell, remainder, scratch);
}

CM_KERNEL void cm_gru_fine(const cm_fine_recurrent_layer *layer, const void *input,
                           const int16_t *initial_hidden, const int16_t *initial_remainder,
                           void *output, int16_t *hidden, int16_t *remainder, void *scratch) {
  const int32_t count = layer->wide.recurrent.batches * layer->wide.recurrent.hidden;
  start_state(hidden, initial_hidden, count);
  start_state(remainder, initial_remainder, count);
  run_steps(layer, input, output, hidden, NULL, remainder, scratch);
}
