/* Bilinear resizing to a greater width, with the bits of resize.c.
 *
 * Several outputs then lie between the same two columns of the input. So each column is blended
 * down the image once, and an output is a point on the line between two of those blends.
 */
#include "../include/cm_arithmetic.h"
#include "../include/cm_kernels.h"

#define ONE (1 << CM_RESIZE_BITS)

#if !CM_DSP
CM_INLINE int32_t blend(const cm_enlarging *row, int32_t at) {
  return row->above[at] * (row->weights & 0xFFFF) + row->below[at] * (row->weights >> 16);
}

CM_INLINE void enlarge_row(const cm_enlarging *row, int8_t *output, int ties_away) {
  for (int32_t channel = 0; channel < 4; channel++) {
    int32_t left = blend(row, channel), right = left;
    for (int32_t x = 0; row->steps[x] >= 0; x++) {
      const int32_t column = row->steps[x] >> 16, weight = row->steps[x] & 0xFFFF;
      if (column) left = right, right = blend(row, column * row->channels + channel);
      const int32_t sum = left * (ONE - weight) + right * weight;
      const int32_t half = ONE * ONE / 2 - (ties_away && sum < 0);
      output[x * row->channels + channel] = (int8_t)((sum + half) >> 2 * CM_RESIZE_BITS);
    }
  }
}

CM_KERNEL void cm_enlarge_row(const cm_enlarging *row, int8_t *output) {
  enlarge_row(row, output, 0);
}

CM_KERNEL void cm_enlarge_row_ties_away(const cm_enlarging *row, int8_t *output) {
  enlarge_row(row, output, 1);
}
#endif

CM_INLINE void enlarge(void (*make_row)(const cm_enlarging *, int8_t *),
                       const cm_enlarge_layer *layer, const int8_t *input, int8_t *output) {
  const int32_t channels = layer->channels, row_stride = layer->input_width * channels;
  cm_enlarging row = {.steps = layer->steps, .channels = channels};
  for (int32_t batch = 0; batch < layer->batches; batch++) {
    for (int32_t y = 0; y < layer->output_height; y++) {
      const int32_t *taps = layer->row_taps + 3 * y;
      row.weights = taps[2] << 16 | (ONE - taps[2]);
      for (int32_t done = 0; done < channels; done += 4) {
        const int32_t first = cm_min(done, channels - 4); /* the last four may repeat some */
        row.above = input + taps[0] * row_stride + first;
        row.below = input + taps[1] * row_stride + first;
        make_row(&row, output + first);
      }
      output += layer->output_width * channels;
    }
    input += layer->input_height * row_stride;
  }
}

CM_KERNEL void cm_enlarge(const cm_enlarge_layer *layer, const int8_t *input, int8_t *output) {
  enlarge(cm_enlarge_row, layer, input, output);
}

CM_KERNEL void cm_enlarge_ties_away(const cm_enlarge_layer *layer, const int8_t *input,
                                    int8_t *output) {
  enlarge(cm_enlarge_row_ties_away, layer, input, output);
}
