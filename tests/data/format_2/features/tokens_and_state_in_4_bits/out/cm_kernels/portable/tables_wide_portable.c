/* Functions of one tensor, where it or the result is int16. */
#include "../include/cm_wide_lanes.h"

#if !CM_HELIUM

CM_KERNEL void cm_wide_span_lookup_s8_s16(const void *parameters, const void *a, const void *b,
                                          void *output, int32_t count) {
  const int16_t *table = parameters;
  (void)b;
  for (int32_t i = 0; i < count; i++) ((int16_t *)output)[i] = table[((const uint8_t *)a)[i]];
}

CM_INLINE void interpolate(const void *parameters, const void *a, int32_t a_bytes, void *output,
                           int32_t output_bytes, int32_t count) {
  const cm_segments table = *(const cm_segments *)parameters;
  for (int32_t i = 0; i < count; i++) {
    /* Both positions have 16 fraction bits. */
    const int32_t in_pages = (cm_load_at(a, i, a_bytes, 1) + 32768) * table.page_count;
    const int32_t page = table.pages[in_pages >> 16];
    const int32_t in_segments = (in_pages & 0xFFFF) * (page & ((1 << CM_SEGMENT_BITS) - 1));
    const int16_t *knot = table.knots + (page >> CM_SEGMENT_BITS) + (in_segments >> 16);
    const int32_t rise = (knot[1] - knot[0]) * ((in_segments & 0xFFFF) >> 1);
    int32_t y = knot[0] + ((rise + (1 << 14)) >> 15);
    if (output_bytes == 1) y = cm_min((y + 128) >> 8, INT8_MAX);
    cm_store_at(output, i, output_bytes, y, 1);
  }
}
CM_UNARY_SPAN(interpolate, 16, 8)
CM_UNARY_SPAN(interpolate, 16, 16)

#endif
