/* An LSTM, and the product of two int16 activations, as TensorFlow Lite Micro rounds them. */
#include "../include/cm_long.h"
#include "../include/cm_tflite.h"

#if CM_DSP && !CM_HELIUM
#include "../dsp/cm_dsp.h"
#endif

#define GATES 4
#define GATE_INPUT_BITS 12

CM_INLINE int64_t long_dot(const int16_t *a, const int16_t *b, int32_t depth) {
  int64_t sum = 0;
#if CM_HELIUM
  for (; depth > 0; depth -= 8, a += 8, b += 8) {
    const mve_pred16_t active = vctp16q((uint32_t)depth);
    sum = vmlaldavaq_s16(sum, vldrhq_z_s16(a, active), vldrhq_z_s16(b, active));
  }
#else
#if CM_DSP
  for (; depth > 1; depth -= 2, a += 2, b += 2) sum = cm_add_products(sum, cm_word(a), cm_word(b));
#endif
  for (; depth > 0; depth--) sum = cm_accumulate_long(sum, *a++, *b++);
#endif
  return sum;
}

CM_KERNEL void cm_tflite_matmul_16(const cm_tflite_matmul_16_layer *layer, const int16_t *a,
                                   const int16_t *b, int16_t *output) {
  const cm_tflite_matmul_16_layer p = *layer;
  for (int32_t batch = 0; batch < p.batches; batch++, b += p.columns * p.depth) {
    for (int32_t row = 0; row < p.rows; row++, a += p.depth) {
      for (int32_t column = 0; column < p.columns; column++) {
        const uint64_t sum = (uint64_t)long_dot(a, b + column * p.depth, p.depth);
        *output++ = (int16_t)cm_long_to_s16(sum, p.multiplier, p.shift);
      }
    }
  }
}

/* `x` in int16, less its zero point. An int8 one goes to `room`. */
CM_INLINE const int16_t *centred(const void *x, int32_t bytes, int32_t count, int32_t zero_point,
                                 int16_t *room) {
  if (bytes == 2) return x;
  CM_FOR_LANES(i, active, count) {
    cm_store16(room + i, cm_load((const int8_t *)x + i, active) - zero_point, active);
  }
  return room;
}

/* Each gate's input, as int16s in `sums`, for the `units` from `first` on. */
CM_INLINE void project(const cm_tflite_projection *from, const int16_t *vector, int32_t bytes,
                       int32_t depth, int32_t first, int32_t units, int32_t *sums) {
  const int32_t *bias = from->has_bias ? from->bias + GATES * first * bytes : NULL;
  cm_matvec(from->weights + GATES * first * depth, vector, sums, GATES * units, depth);
  for (int32_t gate = 0; gate < GATES; gate++, sums += units) {
    const int32_t multiplier = from->multiplier[gate], shift = from->shift[gate];
    if (bytes == 2) {
      for (int32_t i = 0; i < units; i++) {
        const uint64_t own = bias ? (uint64_t)cm_load_long(bias + 2 * i) : 0;
        sums[i] = cm_long_to_s16((uint64_t)sums[i] + own, multiplier, shift);
      }
    } else {
      CM_FOR_LANES(i, active, units) {
        cm_lanes x = cm_load32(sums + i, active);
        if (bias) x += cm_load32(bias + i, active);
        x = cm_lanes_scale(x, cm_splat(multiplier), cm_splat(shift));
        cm_store32(sums + i, cm_lanes_clamp(x, INT16_MIN, INT16_MAX), active);
      }
    }
    if (bias) bias += bytes * units;
  }
}

CM_INLINE void update(const cm_tflite_lstm_layer *layer, const int32_t *x, const int32_t *h,
                      int32_t units, int16_t *cell, void *output, int32_t bytes) {
  const int16_t *const knots = layer->knots;
  const int32_t finer = layer->cell_bits - GATE_INPUT_BITS;
  const int32_t gain = 3 << cm_max(-finer, 0), bits = cm_max(finer, 0), half = 1 << bits >> 1;
  CM_FOR_LANES(i, active, units) {
#define PART(side, n) cm_load32(side + (n) * units + i, active)
#define GATE(n) (cm_lanes_clamp(PART(x, n) + PART(h, n), INT16_MIN, INT16_MAX) * 3)
    const cm_lanes added = cm_tflite_sigmoid(knots, GATE(0)) * cm_tflite_tanh(knots, GATE(2));
    const cm_lanes kept = cm_tflite_sigmoid(knots, GATE(1)) * cm_load16(cell + i, active);
    const cm_lanes sum =
        cm_lanes_to_output(kept, &layer->kept) + cm_lanes_to_output(added, &layer->added);
    const cm_lanes c = cm_lanes_clamp(sum, layer->cell_min, layer->cell_max);
    const cm_lanes shown =
        cm_tflite_sigmoid(knots, GATE(3)) * cm_tflite_tanh(knots, (c * gain + half) >> bits);
#undef GATE
#undef PART
    cm_store16(cell + i, c, active);
    cm_store_at(output, i, bytes, cm_lanes_to_output(shown, &layer->output), active);
  }
}

CM_INLINE void copy_state(void *to, const void *from, int32_t count, int32_t bytes) {
  CM_FOR_LANES(i, active, count) {
    cm_store_at(to, i, bytes, cm_load_at(from, i, bytes, active), active);
  }
}

CM_INLINE void run_step(const cm_tflite_lstm_layer *layer, const int8_t *input,
                        const int8_t *previous, int16_t *cell, int8_t *output, int32_t *scratch,
                        int32_t bytes) {
  const int32_t units = layer->units, features = layer->features;
  const int32_t gate_inputs = GATES * layer->block;
  int32_t *const from_input = scratch, *const from_hidden = scratch + gate_inputs;
  int16_t *const room = (int16_t *)(from_hidden + gate_inputs);
  const int16_t *x = centred(input, bytes, features, layer->from_input.zero_point, room);
  const int16_t *h = centred(previous, bytes, units, layer->from_hidden.zero_point,
                             bytes == 1 ? room + features : NULL);
  for (int32_t first = 0; first < units; first += layer->block) {
    const int32_t block = cm_min(units - first, layer->block);
    project(&layer->from_input, x, bytes, features, first, block, from_input);
    project(&layer->from_hidden, h, bytes, units, first, block, from_hidden);
    update(layer, from_input, from_hidden, block, cell + first, output + first * bytes, bytes);
  }
}

CM_INLINE void run_steps(const cm_tflite_lstm_layer *layer, const int8_t *input,
                         const int8_t *initial_hidden, const int16_t *initial_cell, int8_t *output,
                         int8_t *hidden, int16_t *cell, void *scratch, int32_t bytes) {
  const int32_t units = layer->units;
  copy_state(cell, initial_cell, layer->batches * units, 2);
  for (int32_t batch = 0; batch < layer->batches; batch++, cell += units) {
    const int8_t *previous = initial_hidden + batch * units * bytes;
    for (int32_t step = 0; step < layer->steps; step++) {
      run_step(layer, input, previous, cell, output, scratch, bytes);
      previous = output;
      input += layer->features * bytes;
      output += units * bytes;
    }
    copy_state(hidden + batch * units * bytes, previous, units, bytes);
  }
}

CM_KERNEL void cm_tflite_lstm_s8(const cm_tflite_lstm_layer *layer, const void *input,
                                 const void *initial_hidden, const int16_t *initial_cell,
                                 void *output, void *hidden, int16_t *cell, void *scratch) {
  run_steps(layer, input, initial_hidden, initial_cell, output, hidden, cell, scratch, 1);
}

CM_KERNEL void cm_tflite_lstm_s16(const cm_tflite_lstm_layer *layer, const void *input,
                                  const void *initial_hidden, const int16_t *initial_cell,
                                  void *output, void *hidden, int16_t *cell, void *scratch) {
  run_steps(layer, input, initial_hidden, initial_cell, output, hidden, cell, scratch, 2);
}
