/* Data movement: a strided copy for whatever is regular, and a list of runs for the rest. */
#include "../include/cm_kernels.h"

CM_KERNEL void cm_copy(const cm_copy_layer *layer, const void *input, void *output) {
  int32_t index[CM_MAX_LOOPS], from = layer->input_offset, to = 0;
  for (int32_t depth = 0; depth < layer->loop_count; depth++) index[depth] = 0;
  for (;;) {
    cm_copy_block((int8_t *)output + to, (const int8_t *)input + from, &layer->block);
    int32_t depth = layer->loop_count;
    for (;;) {
      if (--depth < 0) return;
      const cm_loop *loop = &layer->loops[depth];
      from += loop->input_stride;
      to += loop->output_stride;
      if (++index[depth] < loop->count) break;
      index[depth] = 0;
      from -= loop->count * loop->input_stride;
      to -= loop->count * loop->output_stride;
    }
  }
}

CM_KERNEL void cm_gather(const cm_gather_layer *layer, const void *input, void *output) {
  int8_t *to = output;
  cm_block block = {1, 1, 0, 0, 0, 0, 0};
  for (int32_t repeat = 0; repeat < layer->repeats; repeat++) {
    for (int32_t run = 0; run < layer->run_count; run++) {
      const int32_t offset = layer->runs[2 * run];
      block.bytes = layer->runs[2 * run + 1] * layer->element_bytes;
      if (offset < 0) {
        cm_fill(to, layer->fill, block.bytes);
      } else {
        const int32_t first = offset + repeat * layer->repeat_stride;
        cm_copy_block(to, (const int8_t *)input + first * layer->element_bytes, &block);
      }
      to += block.bytes;
    }
  }
}
