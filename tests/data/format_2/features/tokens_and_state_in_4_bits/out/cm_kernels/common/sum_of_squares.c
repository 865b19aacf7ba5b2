/* Weighted sums of squares, exact in 64 bits. */
#include "../include/cm_levels.h"

#define CHUNK 32

/* `count` elements, `step` apart. `bytes` is a constant wherever this is inlined. */
CM_INLINE uint64_t add_run(uint64_t sum, const void *input, int32_t bytes, int32_t zero_point,
                           int32_t step, const int16_t *weights, int32_t count) {
  const int8_t *narrow = (const int8_t *)input;
  const int16_t *wide = (const int16_t *)input;
#if CM_HELIUM
  if (step == 1 && count > 2) {
    CM_FOR_LANES(i, active, count) {
      const cm_lanes x =
          bytes == 2 ? cm_load16(wide + i, active) : cm_load(narrow + i, active) - zero_point;
      const cm_lanes weighted = weights ? x * cm_load16(weights + i, active) : x;
      sum = (uint64_t)vmlaldavaq_p_s32((int64_t)sum, x, weighted, active);
    }
    return sum;
  }
#endif
  for (int32_t at = 0; count > 0; count--, at += step) {
    const int32_t x = bytes == 2 ? wide[at] : narrow[at] - zero_point;
    sum += weights ? (uint64_t)(uint32_t)(x * x) * (uint16_t)*weights++ : (uint32_t)(x * x);
  }
  return sum;
}

CM_INLINE void one_row(const cm_sum_of_squares_layer *layer, const int8_t *input, int32_t bytes,
                       int8_t *output) {
  const cm_bands *bands = &layer->bands;
  const int32_t inner = layer->inner, zero_point = layer->input_zero_point;
  const int32_t *runs = bands->runs;
  const int16_t *weights = bands->weighted ? bands->weights : NULL;
  const int32_t per_band = layer->level.offset_per_band;
  int32_t values[CHUNK], offsets[CHUNK], held = 0;
  for (int32_t band = 0; band < bands->count; band++) {
    const int32_t *const first_run = runs, *const end = runs + 2 * bands->run_counts[band];
    const int16_t *const first_weight = weights;
    for (int32_t i = 0; i < inner; i++) {
      uint64_t sum = 0;
      for (runs = first_run, weights = first_weight; runs < end; runs += 2) {
        const int8_t *first = input + (runs[0] * inner + i) * bytes;
        if (weights) {
          sum = add_run(sum, first, bytes, zero_point, inner, weights, runs[1]);
          weights += runs[1];
        } else {
          sum = add_run(sum, first, bytes, zero_point, inner, NULL, runs[1]);
        }
      }
      offsets[held] = layer->level.offsets[per_band * band];
      values[held++] = cm_rough_log(sum) + bands->exponents[band] * CM_OCTAVE;
      if (held == CHUNK || (band == bands->count - 1 && i == inner - 1)) {
        cm_write_levels(&layer->level, values, offsets, held, output);
        output += held * layer->level.output_bytes;
        held = 0;
      }
    }
  }
}

CM_KERNEL void cm_sum_of_squares(const cm_sum_of_squares_layer *layer, const void *input,
                                 void *output, int32_t rows) {
  for (int32_t row = 0; row < rows; row++) {
    const int8_t *from = (const int8_t *)input + row * layer->input_stride;
    int8_t *to = (int8_t *)output + row * layer->output_stride;
    if (layer->input_bytes == 2) {
      one_row(layer, from, 2, to);
    } else {
      one_row(layer, from, 1, to);
    }
  }
}
