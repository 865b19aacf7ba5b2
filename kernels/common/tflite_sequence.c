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

/* Adds the projection of `x` to each gate's input. `scratch` holds sums, and then `x` in int16. */
CM_INLINE void project(const cm_tflite_projection *from, const void *x, int32_t bytes,
                       int32_t depth, int32_t units, int16_t *gates, int32_t *scratch) {
  const int16_t *vector = x;
  if (bytes == 1) {
    int16_t *const centred = (int16_t *)(scratch + units);
    const int32_t zero_point = from->zero_point;
    CM_FOR_LANES(i, active, depth) {
      cm_store16(centred + i, cm_load((const int8_t *)x + i, active) - zero_point, active);
    }
    vector = centred;
  }
  const int32_t *bias = from->has_bias ? from->bias : NULL;
  for (int32_t gate = 0; gate < GATES; gate++, gates += units) {
    const int32_t multiplier = from->multiplier[gate], shift = from->shift[gate];
    cm_matvec(from->weights + gate * units * depth, vector, scratch, units, depth);
    for (int32_t i = 0; bytes == 2 && i < units; i++) {
      const uint64_t sum = (uint64_t)scratch[i] + (bias ? (uint64_t)cm_load_long(bias + 2 * i) : 0);
      scratch[i] = cm_long_to_s16(sum, multiplier, shift);
    }
    CM_FOR_LANES(i, active, units) {
      cm_lanes y = cm_load32(scratch + i, active);
      if (bytes == 1) {
        if (bias) y += cm_load32(bias + i, active);
        y = cm_lanes_scale(y, cm_splat(multiplier), cm_splat(shift));
        y = cm_lanes_clamp(y, INT16_MIN, INT16_MAX);
      }
      y += cm_load16(gates + i, active);
      cm_store16(gates + i, cm_lanes_clamp(y, INT16_MIN, INT16_MAX), active);
    }
    if (bias) bias += bytes * units;
  }
}

CM_INLINE void update(const cm_tflite_lstm_layer *layer, int16_t *gates, int16_t *cell,
                      void *output, int32_t bytes) {
  const int16_t *const knots = layer->knots;
  const int32_t units = layer->units, finer = layer->cell_bits - GATE_INPUT_BITS;
  const int32_t gain = 3 << cm_max(-finer, 0), bits = cm_max(finer, 0), half = 1 << bits >> 1;
  CM_FOR_LANES(i, active, units) {
#define GATE(n) (cm_load16(gates + (n) * units + i, active) * 3)
    const cm_lanes added = cm_tflite_sigmoid(knots, GATE(0)) * cm_tflite_tanh(knots, GATE(2));
    const cm_lanes kept = cm_tflite_sigmoid(knots, GATE(1)) * cm_load16(cell + i, active);
    const cm_lanes sum =
        cm_lanes_to_output(kept, &layer->kept) + cm_lanes_to_output(added, &layer->added);
    const cm_lanes c = cm_lanes_clamp(sum, layer->cell_min, layer->cell_max);
    const cm_lanes shown =
        cm_tflite_sigmoid(knots, GATE(3)) * cm_tflite_tanh(knots, (c * gain + half) >> bits);
#undef GATE
    cm_store16(cell + i, c, active);
    cm_store_at(output, i, bytes, cm_lanes_to_output(shown, &layer->output), active);
  }
}

CM_INLINE void copy_state(void *to, const void *from, int32_t count, int32_t bytes) {
  CM_FOR_LANES(i, active, count) {
    cm_store_at(to, i, bytes, cm_load_at(from, i, bytes, active), active);
  }
}

CM_INLINE void run_steps(const cm_tflite_lstm_layer *layer, const int8_t *input,
                         const int8_t *initial_hidden, const int16_t *initial_cell, int8_t *output,
                         int8_t *hidden, int16_t *cell, void *scratch, int32_t bytes) {
  const int32_t units = layer->units, features = layer->features;
  int16_t *const gates = scratch;
  int32_t *const work = (int32_t *)scratch + GATES * units / 2;
  copy_state(cell, initial_cell, layer->batches * units, 2);
  for (int32_t batch = 0; batch < layer->batches; batch++, cell += units) {
    const int8_t *previous = initial_hidden + batch * units * bytes;
    for (int32_t step = 0; step < layer->steps; step++) {
      cm_fill((int8_t *)gates, 0, 2 * GATES * units);
      project(&layer->from_input, input, bytes, features, units, gates, work);
      project(&layer->from_hidden, previous, bytes, units, units, gates, work);
      update(layer, gates, cell, output, bytes);
      previous = output;
      input += features * bytes;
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
