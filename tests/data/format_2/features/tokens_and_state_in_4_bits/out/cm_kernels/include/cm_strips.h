/* What the two drivers of dsp/strip_dsp.S share. They work on four channels at a time. */
#ifndef CM_STRIPS_H
#define CM_STRIPS_H

#include "cm_halves.h"
#include "cm_window.h"

#define CM_PAIR_BYTES 16 /* of two staged pixels */

CM_INLINE void cm_stage_pair(uint32_t *to, uint32_t left, uint32_t right) {
  const uint32_t low = cm_halves_low(left, right), high = cm_halves_high(left, right);
  /* One word at a time, each as soon as it is made, is what an M4 stores fastest. */
  volatile uint32_t *const words = to;
  words[0] = cm_even_bytes(low), words[1] = cm_odd_bytes(low);
  words[2] = cm_even_bytes(high), words[3] = cm_odd_bytes(high);
}

CM_INLINE cm_strip cm_first_strip(const cm_depthwise_fused_layer *layer, void *scratch) {
  cm_strip strip;
  strip.records = scratch;
  strip.record_bytes = 4 * (4 + layer->segments * (layer->taps - 1));
  return strip;
}

/* Writes the records of the channels from `first` on. The last few are read in a word that starts
 * at the channel that this returns, so that it ends with the pixel. */
CM_INLINE int32_t cm_take_channels(const cm_depthwise_fused_layer *layer, int32_t first,
                                   cm_strip *strip, void *scratch) {
  const int32_t channels = layer->window.output_channels, read_from = cm_min(first, channels - 4);
  const int32_t bytes = strip->record_bytes / 2 - 8, end = cm_min(first + 4, channels);
  const int8_t *weights = layer->weights + first * bytes;
  uint32_t *record = scratch;
  for (int32_t channel = first; channel < end; channel++) {
    const int32_t scale = channel * layer->own_scales, shift = layer->shift[scale];
    record[0] = (uint32_t)layer->multiplier[scale];
    /* Weights are doubled for the rescaling, or raised so far that its shift is the fixed one. */
    const int32_t lead = layer->is_signed ? 1 : CM_FIXED_SHIFT - shift;
    const uint32_t own_bits = ~(((1u << lead) - 1) << 16);
    record[1] = ((uint32_t)layer->offset << (shift + lead - 1)) + (1u << lead >> 2);
    record[2] = (uint32_t)shift;
    record[3] = (uint32_t)layer->bias[channel];
    record += 4;
    const int8_t *const weights_end = weights + bytes;
    do {
      const uint32_t word = cm_four_bytes(weights);
      *record++ = cm_even_bytes(word) << lead & own_bits;
      *record++ = cm_odd_bytes(word) << lead & own_bits;
    } while ((weights += 4) != weights_end);
  }
  strip->channels = end - first;
  strip->staged = (uint32_t *)scratch + layer->staged_offset / 4 + (first - read_from);
  return read_from;
}

/* Filters blocks of which only the first `pixels` are wanted, by way of scratch. */
CM_INLINE void cm_filter_part(const cm_depthwise_fused_layer *layer, const cm_strip *strip,
                              int32_t blocks, int32_t pixels, void *scratch) {
  cm_strip part = *strip;
  part.output = (int8_t *)scratch + layer->result_offset;
  part.output_step = 4, part.output_advance = 4 * layer->pixels;
  layer->filter(&part);
  const cm_block block = {pixels,
                          blocks,
                          strip->channels,
                          4,
                          part.output_advance,
                          strip->output_step,
                          strip->output_advance};
  cm_copy_block(strip->output, part.output, &block);
}

CM_INLINE void cm_clamp_tile(const cm_depthwise_fused_layer *layer, int8_t *first, int32_t count) {
  if (layer->clamps) {
    const cm_pixels tile = {first, layer->window.output_stride, count,
                            layer->window.output_channels};
    cm_clamp_pixels(&tile, layer->min, layer->max);
  }
}

#endif
