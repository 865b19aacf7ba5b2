/* LSTM and GRU on Helium, with the bits of recurrent.c: each stage of a step is one tight loop.
 *
 * Every gate has its units padded to a multiple of 8. Those have no weights, and stay at zero.
 */
#include "../include/cm_kernels.h"
#include "../include/cm_whole_lanes.h"

#define GATE_BITS 15
#define AT(array, i) (*(cm_lanes *)((array) + (i)))
#define FOR_UNITS(i, units) for (int32_t i = 0; i < (units); i += CM_LANE_COUNT)

/* What scratch holds, in this order. Only an LSTM has `cell`. */
typedef struct {
  int32_t *gates, *sums, *cell;
  int16_t *hidden;
  int8_t *input;
} workspace;

CM_INLINE cm_lanes sigmoid_of(cm_lanes half_tanh) {
  return (half_tanh + (1 << GATE_BITS) + 1) >> 1;
}

CM_INLINE void multiply(const cm_packed_projection *from, const void *vector, int32_t blocks,
                        int32_t *sums) {
  const cm_dots products = {from->weights, vector, sums, blocks, from->steps};
  from->multiply(&products);
}

/* results = addends + scaled sums, for `count` rows from `first` on. */
CM_INLINE void scale(const cm_packed_projection *from, const int32_t *sums, int32_t first,
                     int32_t count, const int32_t *addends, int32_t *results) {
  const int32_t at = from->per_channel ? first : 0;
  const cm_gate_inputs gates = {sums + first,          addends,          results,          count,
                                from->multiplier + at, from->shift + at, from->per_channel};
  cm_helium_scale_gates(&gates);
}

CM_INLINE void lstm_update(const cm_packed_recurrent_layer *layer, const workspace *work) {
  const int32_t units = layer->padded_hidden;
  int32_t *const admit = work->gates, *const keep = admit + units;
  int32_t *const fresh = keep + units, *const show = fresh + units, *const cell = work->cell;
  scale(&layer->from_hidden, work->sums, 0, 4 * units, admit, admit);
  cm_helium_half_tanh(layer->table, admit, 2 * units, 0);
  cm_helium_half_tanh(layer->table, fresh, units, 1);
  cm_helium_half_tanh(layer->table, show, units, 0);
  FOR_UNITS(i, units) {
    const cm_lanes added = sigmoid_of(AT(admit, i)) * AT(fresh, i);
    const cm_lanes sum =
        sigmoid_of(AT(keep, i)) * AT(cell, i) + (added >> (GATE_BITS - CM_CELL_BITS));
    AT(fresh, i) = AT(cell, i) =
        cm_lanes_clamp(cm_round_right(sum, GATE_BITS), INT16_MIN, INT16_MAX);
  }
  cm_helium_half_tanh(layer->table, fresh, units, CM_HIDDEN_BITS - CM_CELL_BITS + 1);
  FOR_UNITS(i, units) {
    const cm_lanes shown = sigmoid_of(AT(show, i)) * AT(fresh, i);
    cm_store_all16(work->hidden + i, cm_round_right(shown, 2 * GATE_BITS - CM_HIDDEN_BITS));
  }
}

CM_INLINE void gru_update(const cm_packed_recurrent_layer *layer, const workspace *work) {
  const int32_t units = layer->padded_hidden;
  int32_t *const reset = work->gates, *const keep = reset + units, *const fresh = keep + units;
  int32_t *const recalled = work->sums;
  scale(&layer->from_hidden, work->sums, 0, 2 * units, reset, reset);
  scale(&layer->from_hidden, work->sums, 2 * units, units, layer->bias + 3 * units, recalled);
  cm_helium_half_tanh(layer->table, reset, 2 * units, 0);
  FOR_UNITS(i, units) {
    /* A gate can be exactly 1, which Q31 cannot hold: halve it and double the other factor. */
    const cm_lanes share = sigmoid_of(AT(reset, i)) * (1 << (30 - GATE_BITS));
    const cm_lanes doubled = cm_wrapping_add(AT(recalled, i), AT(recalled, i));
    AT(fresh, i) = cm_wrapping_add(AT(fresh, i), cm_lanes_multiply(doubled, share));
  }
  cm_helium_half_tanh(layer->table, fresh, units, 1);
  FOR_UNITS(i, units) {
    const cm_lanes next = cm_round_right(AT(fresh, i), GATE_BITS - CM_HIDDEN_BITS);
    const cm_lanes change = (cm_load_all16(work->hidden + i) - next) * sigmoid_of(AT(keep, i));
    cm_store_all16(work->hidden + i, next + cm_round_right(change, GATE_BITS));
  }
}

/* `cell` is NULL for a GRU. */
CM_INLINE void run_steps(const cm_packed_recurrent_layer *layer, const int8_t *input,
                         const int16_t *initial_hidden, const int16_t *initial_cell, int8_t *output,
                         int16_t *hidden, int16_t *cell, void *scratch, int32_t gates) {
  const int32_t units = layer->hidden, padded = layer->padded_hidden, features = layer->features;
  const int32_t rows = gates * padded, blocks = (rows + 5) / 6, is_lstm = gates == 4;
  const cm_scaling scaling = layer->output;
  workspace work;
  work.gates = scratch;
  work.sums = work.gates + rows;
  work.cell = work.sums + 6 * blocks;
  work.hidden = (int16_t *)(work.cell + is_lstm * padded);
  work.input = (int8_t *)(work.hidden + padded);

  for (int32_t batch = 0; batch < layer->batches; batch++) {
    const int32_t state = batch * units;
    cm_fill((int8_t *)work.cell, 0, (int32_t)(work.input - (int8_t *)work.cell));
    CM_FOR_LANES(i, active, units) {
      if (initial_hidden)
        cm_store_all16(work.hidden + i, cm_load16(initial_hidden + state + i, active));
      if (is_lstm && initial_cell) AT(work.cell, i) = cm_load16(initial_cell + state + i, active);
    }
    for (int32_t n = 0; n < layer->steps; n++) {
      const int32_t step = batch * layer->steps + (layer->reverse ? layer->steps - 1 - n : n);
      const cm_block row = {1, 1, features, 0, 0, 0, 0};
      cm_copy_block(work.input, input + step * features, &row);
      multiply(&layer->from_input, work.input, blocks, work.sums);
      scale(&layer->from_input, work.sums, 0, rows, layer->bias, work.gates);
      multiply(&layer->from_hidden, work.hidden, blocks, work.sums);
      if (is_lstm) {
        lstm_update(layer, &work);
      } else {
        gru_update(layer, &work);
      }
      CM_FOR_LANES(i, active, units) {
        const cm_lanes y = cm_lanes_to_output(cm_load_all16(work.hidden + i), &scaling);
        cm_store(output + step * units + i, y, active);
      }
    }
    CM_FOR_LANES(i, active, units) {
      cm_store16(hidden + state + i, cm_load_all16(work.hidden + i), active);
      if (is_lstm) cm_store16(cell + state + i, AT(work.cell, i), active);
    }
  }
}

CM_KERNEL void cm_lstm_packed(const cm_packed_recurrent_layer *layer, const int8_t *input,
                              const int16_t *initial_hidden, const int16_t *initial_cell,
                              int8_t *output, int16_t *hidden, int16_t *cell, void *scratch) {
  run_steps(layer, input, initial_hidden, initial_cell, output, hidden, cell, scratch, 4);
}

CM_KERNEL void cm_gru_packed(const cm_packed_recurrent_layer *layer, const int8_t *input,
                             const int16_t *initial_hidden, int8_t *output, int16_t *hidden,
                             void *scratch) {
  run_steps(layer, input, initial_hidden, NULL, output, hidden, NULL, scratch, 3);
}
