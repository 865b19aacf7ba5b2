/* The complex spectrum of each frame. */
#include "../include/cm_levels.h"
#include "../include/cm_window.h"

CM_KERNEL void cm_spectrum(const cm_spectrum_layer *layer, const int16_t *input, void *output,
                           void *scratch, int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->framing.window;
  int32_t *buffers[] = {scratch, (int32_t *)scratch + layer->framing.fourier.buffer_words};
  cm_row row = cm_first_row(&window->y, first_row);
  for (int32_t i = 0; i < rows; i++, cm_next_row(&window->y, &row)) {
    const int32_t exponent =
        cm_frame_spectrum(&layer->framing, input, row.image_row, row.y, buffers);
    cm_scaling to = layer->output;
    to.shift = cm_max(to.shift + exponent - 15, -31);
    cm_write_scaled(&to, layer->output_bytes, buffers[0], window->output_channels,
                    (int8_t *)output + i * window->output_stride);
  }
}
