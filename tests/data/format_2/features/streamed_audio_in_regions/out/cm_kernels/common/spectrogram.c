/* The levels of each frame's bins, or of bands of them. See Spectrogram in ops/spectrum.py. */
#include "../include/cm_levels.h"
#include "../include/cm_window.h"

/* Gives the bins their new powers, and returns their new exponent. */
static int32_t compress(const cm_spectrogram_layer *layer, int32_t *bins, int32_t count,
                        int32_t exponent, int32_t *values) {
  cm_rough_powers(bins, count, exponent, values);
  if (layer->bin_offset != CM_LOG_OF_ZERO) {
    const cm_lanes offset = cm_splat(layer->bin_offset);
    CM_FOR_LANES(i, active, count) {
      cm_store32(values + i, cm_rough_sum(cm_load32(values + i, active), offset), active);
    }
  }
  const int32_t highest =
      cm_scaled_logs(values, count, layer->level.to_logarithm, layer->bin_floor, layer->half_power);
  exponent = (highest >> CM_LOG_BITS) + 1 - CM_ROOT_BITS;
  cm_bins_of_logs(values, count, layer->from_logarithm, exponent, bins);
  return exponent;
}

CM_KERNEL void cm_spectrogram(const cm_spectrogram_layer *layer, const int16_t *input, void *output,
                              void *scratch, int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->framing.window;
  const cm_level *level = &layer->level;
  const int32_t words = layer->framing.fourier.buffer_words;
  const int32_t bins = layer->framing.fourier.length / 2 + 1, channels = window->output_channels;
  int32_t *buffers[] = {scratch, (int32_t *)scratch + words};
  cm_row row = cm_first_row(&window->y, first_row);
  for (int32_t i = 0; i < rows; i++, cm_next_row(&window->y, &row)) {
    int32_t exponent = cm_frame_spectrum(&layer->framing, input, row.image_row, row.y, buffers);
    int32_t *const spectrum = buffers[0], *const values = buffers[1];
    if (layer->half_power) exponent = compress(layer, spectrum, bins, exponent, values);
    if (layer->bands) {
      cm_rough_bands(layer->bands, spectrum, exponent, values);
    } else {
      cm_rough_powers(spectrum, bins, exponent, values);
    }
    cm_write_levels(level, values, level->offset_per_band ? level->offsets : NULL, channels,
                    (int8_t *)output + i * window->output_stride);
  }
}
