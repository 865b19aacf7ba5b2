/* Writes rows at positions that depend on the data. */
#include "../include/cm_arithmetic.h"
#include "../include/cm_kernels.h"

static void copy_tables(const cm_put_layer *p, const int8_t *input, int8_t *output) {
  const int32_t rows = p->outer * p->count;
  const int is_dense = p->input_stride == p->row_bytes && p->output_stride == p->row_bytes;
  const cm_block block = {
      .planes = 1,
      .rows = is_dense ? 1 : rows,
      .bytes = is_dense ? rows * p->row_bytes : p->row_bytes,
      .from_row = is_dense ? 0 : p->input_stride,
      .to_row = is_dense ? 0 : p->output_stride,
  };
  cm_copy_block(output, input, &block);
}

CM_KERNEL void cm_put(const cm_put_layer *layer, const void *input, const int16_t *positions,
                      const void *values, void *output) {
  const cm_put_layer p = *layer;
  if (input != output) copy_tables(layer, input, output);
  const cm_block row = {.planes = 1, .rows = 1, .bytes = p.row_bytes};
  const int8_t *from = values;
  for (int32_t outer = 0; outer < p.outer; outer++) {
    int8_t *const table = (int8_t *)output + outer * p.count * p.output_stride;
    for (int32_t pick = 0; pick < p.picks; pick++, from += p.row_bytes) {
      const int32_t given = positions[outer * p.positions_stride + pick];
      const int32_t position = given < 0 ? cm_max(given + p.count, 0) : cm_min(given, p.count - 1);
      int8_t *const to = table + position * p.output_stride;
      if (p.row_bytes <= 2) {
        to[0] = from[0];
        to[p.row_bytes - 1] = from[p.row_bytes - 1];
      } else {
        cm_copy_block(to, from, &row);
      }
    }
  }
}
