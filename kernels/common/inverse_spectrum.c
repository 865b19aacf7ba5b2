/* From spectra back to samples. See InverseSpectrum in ops/spectrum.py. */
#include "../include/cm_levels.h"

/* Returns the frame's samples, of which an even length's odd ones are still to be negated. */
static int32_t *inverse_frame(const cm_fourier *plan, const int16_t *bins, int32_t *data,
                              int32_t *spare) {
  const int32_t length = plan->length, last = length & ~1;
  const int32_t gain = 1 << (__builtin_clz((uint32_t)length - 1) - 18);
  for (int32_t i = 0; i <= last; i += 2)
    data[i] = bins[i] * gain, data[i + 1] = -bins[i + 1] * gain;
  data[1] = 0;
  if (length == last) {
    data[last + 1] = 0;
    cm_fourier_split(plan, data, spare);
    return cm_fourier_transform(plan, spare, data);
  }
  for (int32_t i = 2; i <= last; i += 2) {
    data[2 * length - i] = data[i], data[2 * length - i + 1] = -data[i + 1];
  }
  data = cm_fourier_transform(plan, data, spare);
  for (int32_t i = 0; i < length; i++) data[i] = data[2 * i];
  return data;
}

static void add_frame(const cm_inverse_spectrum_layer *layer, const int32_t *frame, int32_t *sums) {
  const int32_t length = layer->fourier.length, gain = 1 << (16 - layer->overlap_bits);
  const int32_t odd_gain = length & 1 ? gain : -gain;
  const int16_t *const taper = layer->taper;
#if CM_HELIUM
  const int32x4_t gains = {gain, odd_gain, gain, odd_gain};
  CM_FOR_LANES(i, active, length) {
    const cm_lanes y =
        cm_lanes_multiply(cm_load32(frame + i, active), cm_load16(taper + i, active) * gains);
    cm_store32(sums + i, cm_load32(sums + i, active) + y, active);
  }
#else
  for (int32_t i = 0; i < length; i++) {
    const int32_t y = cm_multiply_signed(frame[i], taper[i] * (i & 1 ? odd_gain : gain));
    sums[i] = (int32_t)((uint32_t)sums[i] + (uint32_t)y);
  }
#endif
}

/* `sums` holds the output's samples from `first` to `end`. */
static void write_samples(const cm_inverse_spectrum_layer *layer, int32_t *sums, int32_t first,
                          int32_t end, int8_t *output) {
  const int32_t steady = layer->samples - layer->edge_count;
  for (int32_t i = first; i < end; i++) {
    if (i >= layer->head && i < layer->head + steady) {
      i = layer->head + steady - 1;
      continue;
    }
    const int32_t edge = i < layer->head ? i : i - steady;
    sums[i - first] =
        cm_scale(sums[i - first], layer->edge_multipliers[edge], layer->edge_shifts[edge]);
  }
  cm_write_scaled(&layer->output, layer->output_bytes, sums, end - first,
                  output + first * layer->output_bytes);
}

CM_KERNEL void cm_inverse_spectrum(const cm_inverse_spectrum_layer *layer, const int16_t *input,
                                   void *output, void *scratch) {
  const cm_fourier *plan = &layer->fourier;
  const int32_t length = plan->length, hop = layer->hop, frame_parts = (length & ~1) + 2;
  int32_t *const data = scratch, *const spare = data + plan->buffer_words;
  int32_t *const sums = spare + plan->buffer_words;
  for (int32_t batch = 0; batch < layer->batches; batch++) {
    int8_t *const to = (int8_t *)output + batch * layer->samples * layer->output_bytes;
    CM_FOR_LANES(i, active, length) cm_store32(sums + i, cm_splat(0), active);
    for (int32_t frame = 0, start = -layer->skipped; start < layer->samples;
         frame++, start += hop) {
      if (frame < layer->frames) {
        const int16_t *bins = input + (batch * layer->frames + frame) * frame_parts;
        add_frame(layer, inverse_frame(plan, bins, data, spare), sums);
      }
      const int32_t first = cm_max(start, 0), end = cm_min(start + hop, layer->samples);
      if (first < end) write_samples(layer, sums + (first - start), first, end, to);
      CM_FOR_LANES(i, active, length - hop) {
        cm_store32(sums + i, cm_load32(sums + hop + i, active), active);
      }
      CM_FOR_LANES(i, active, hop) cm_store32(sums + length - hop + i, cm_splat(0), active);
    }
  }
}
