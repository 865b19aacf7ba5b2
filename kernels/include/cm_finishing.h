/* Around Helium's pipelined products: where their inputs lie, and making outputs of their sums. */
#ifndef CM_FINISHING_H
#define CM_FINISHING_H

#include "cm_lanes.h"

/* Where a channel's sum, bias and scale lie: each eight have their even channels first. */
CM_INLINE int32_t cm_place_in_unit(int32_t channel) {
  return (channel & ~7) + channel % 2 * 4 + channel % 8 / 2;
}

/* Returns the end of the list. On Helium up to three more entries are written. */
CM_INLINE int32_t *cm_list_offsets(int32_t *offsets, int32_t count, int32_t first, int32_t step) {
#if CM_HELIUM
  uint32x4_t four = vidupq_n_u32(0, 1) * (uint32_t)step + (uint32_t)first;
  for (int32_t i = 0; i < count; i += 4, four += 4 * (uint32_t)step) {
    vstrwq_u32((uint32_t *)offsets + i, four);
  }
#else
  for (int32_t i = 0; i < count; i++) offsets[i] = first + i * step;
#endif
  return offsets + count;
}

/* Finishes exactly the tile's pixels. Where they do not divide by three, some are done twice. */
CM_INLINE void cm_finish_sums(cm_finish_triples_fn *run, const cm_finish *finish,
                              const cm_triples *tile, int32_t first_channel, int8_t *output,
                              int32_t output_stride) {
  const int32_t channels = tile->channels, pixels = tile->pixels;
  cm_sum_triples sums = {output, output_stride, 4 * channels, 1, tile->sums, channels >> 3, first_channel};
  if (!finish->shifts && output_stride == channels) {
    /* With one scale and no gaps it is all one run, whose thirds stand for three pixels. */
    const int32_t units = pixels * sums.units, apart = units / 3;
    sums.output_stride = 8 * apart;
    sums.sums_stride = 32 * apart;
    sums.units = units - 2 * apart;
  } else {
    if (pixels < 3) { /* the first pixel alone, and then the last */
      sums.output_stride = sums.sums_stride = 0;
    } else {
      sums.triples = pixels / 3;
    }
    if (pixels > 1 && pixels != 3 * sums.triples) {
      run(finish, &sums);
      const int32_t first = pixels < 3 ? 1 : pixels - 3;
      sums.output += first * output_stride;
      sums.sums += first * channels;
      sums.triples = 1;
    }
  }
  run(finish, &sums);
}

/* Finishes `pixels` neighbours, given all of `first` but its count and steps. */
CM_INLINE void cm_finish_row(cm_finish_pairs_fn *run, const cm_finish *finish, cm_sum_pairs *first,
                             int32_t pixels, int32_t output_stride) {
  first->second_output = output_stride;
  first->output_step = 2 * output_stride;
  first->pairs = pixels >> 1;
  if (pixels > 1) run(finish, first);
  if (pixels & 1) {
    cm_sum_pairs last = *first;
    last.output += (pixels - 1) * output_stride;
    last.sums += (pixels - 1) * 16;
    last.second_output = 0;
    last.pairs = 1;
    run(finish, &last);
  }
}

#endif
