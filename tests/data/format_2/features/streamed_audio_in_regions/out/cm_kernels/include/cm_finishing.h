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

/* The whole triples of a tile's sums. With one scale and no gaps between the outputs it is all the
 * sums, as one run whose thirds stand for three pixels. */
CM_INLINE cm_sum_triples cm_triples_of(const cm_finish *finish, const cm_triples *tile,
                                       int32_t output_stride) {
  const int32_t channels = tile->channels, units = channels >> 3;
  if (finish->shifts || output_stride != channels) {
    return (cm_sum_triples){NULL, output_stride, 4 * channels, tile->pixels / 3, tile->sums, units,
                            0};
  }
  const int32_t third = tile->pixels * units / 3, longer = tile->pixels * units - 2 * third;
  return (cm_sum_triples){NULL, 8 * third, 32 * third, 1, tile->sums, longer, 0};
}

/* Finishes exactly the tile's pixels. Where they do not divide by three, some are done twice. */
static __attribute__((noinline, unused)) void cm_finish_sums(cm_finish_triples_fn *run,
                                                             const cm_finish *finish,
                                                             const cm_triples *tile,
                                                             int32_t first_channel, int8_t *output,
                                                             int32_t output_stride) {
  cm_sum_triples sums = cm_triples_of(finish, tile, output_stride);
  sums.output = output;
  sums.first_channel = first_channel;
  if (sums.triples) run(finish, &sums);
  int32_t pixel = tile->pixels - 3;
  if (pixel < 0 && !sums.triples) { /* one at a time */
    sums.output_stride = sums.sums_stride = 0;
    pixel = 0;
  } else if (3 * sums.triples * sums.units >= tile->pixels * (tile->channels >> 3)) {
    return;
  }
  sums.triples = 1;
  do {
    sums.output = output + pixel * output_stride;
    sums.sums = tile->sums + pixel * tile->channels;
    run(finish, &sums);
  } while (!sums.sums_stride && ++pixel < tile->pixels);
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
