/* The product of two activations, a row at a time, where either or the result is int16. */
#include "../include/cm_kernels.h"
#include "../include/cm_wide_lanes.h"

CM_KERNEL void cm_matmul_wide(const cm_wide_matmul_layer *layer, const void *a, const void *b,
                              void *output, void *scratch) {
  const int32_t columns = layer->columns, depth = layer->depth, a_zero_point = layer->a_zero_point;
  const int32_t a_bytes = layer->a_bytes, output_bytes = layer->output_bytes;
  const cm_scaling scaling = layer->output;
  int32_t *const sums = scratch;
  int16_t *const centred = (int16_t *)(sums + columns);
  cm_long_sums job = {b, centred, sums, columns, depth, layer->dropped_bits};

  for (int32_t batch = 0; batch < layer->batches; batch++) {
    for (int32_t row = 0; row < layer->rows; row++) {
      if (a_bytes == 1) {
        CM_FOR_LANES(i, active, depth) {
          cm_store16(centred + i, cm_load((const int8_t *)a + i, active) - a_zero_point, active);
        }
      } else {
        job.vector = a;
      }
      if (layer->b_bytes == 1) {
        /* b keeps its zero point, which adds the same to every sum of the row. */
        const cm_region region = {1, depth, 0, 2, 1};
        int32_t total;
        cm_region_sum_s16(job.vector, &region, &total);
        cm_long_matvec_s8(&job, -(int64_t)total * layer->b_zero_point);
      } else {
        cm_long_matvec_s16(&job, 0);
      }
      CM_FOR_LANES(i, active, columns) {
        const cm_lanes y = cm_lanes_to_output(cm_load32(sums + i, active), &scaling);
        cm_store_at(output, i, output_bytes, y, active);
      }
      a = (const int8_t *)a + depth * a_bytes;
      output = (int8_t *)output + columns * output_bytes;
    }
    job.matrix = (const int8_t *)job.matrix + columns * depth * layer->b_bytes;
  }
}
