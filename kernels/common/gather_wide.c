/* A list of runs of int16, with a fill that is not one byte repeated. */
#include "../include/cm_kernels.h"
#include "../include/cm_lanes.h"

CM_KERNEL void cm_gather_s16(const cm_wide_gather_layer *layer, const int16_t *input,
                             int16_t *output) {
  const cm_lanes fill = cm_splat(layer->fill);
  cm_block block = {1, 1, 0, 0, 0, 0, 0};
  for (int32_t repeat = 0; repeat < layer->repeats; repeat++) {
    for (int32_t run = 0; run < layer->run_count; run++) {
      const int32_t offset = layer->runs[2 * run], length = layer->runs[2 * run + 1];
      if (offset < 0) {
        CM_FOR_LANES(i, active, length) { cm_store16(output + i, fill, active); }
      } else {
        const int16_t *first = input + (offset + repeat * layer->repeat_stride);
        block.bytes = 2 * length;
        cm_copy_block((int8_t *)output, (const int8_t *)first, &block);
      }
      output += length;
    }
  }
}
