/* Functions of one tensor, where it or the result is int16. */
#include "../include/cm_wide_lanes.h"

CM_INLINE void lookup(const void *table, const void *a, int32_t a_bytes, void *output,
                      int32_t output_bytes, int32_t count) {
  CM_FOR_LANES(i, active, count) {
    const cm_lanes y = cm_look_up16(table, cm_load_at(a, i, a_bytes, active) & 0xFF);
    cm_store_at(output, i, output_bytes, y, active);
  }
}
CM_UNARY_SPAN(lookup, 8, 16)

CM_INLINE void interpolate(const void *parameters, const void *a, int32_t a_bytes, void *output,
                           int32_t output_bytes, int32_t count) {
  const cm_segments table = *(const cm_segments *)parameters;
  CM_FOR_LANES(i, active, count) {
    /* Both positions have 16 fraction bits. */
    const cm_lanes in_pages = (cm_load_at(a, i, a_bytes, active) + 32768) * table.page_count;
    const cm_lanes page = cm_gather32(table.pages, in_pages >> 16);
    const cm_lanes in_segments = (in_pages & 0xFFFF) * (page & ((1 << CM_SEGMENT_BITS) - 1));
    const cm_lanes knot = (page >> CM_SEGMENT_BITS) + (in_segments >> 16);
    const cm_lanes left = cm_look_up16(table.knots, knot);
    const cm_lanes right = cm_look_up16(table.knots + 1, knot);
    cm_lanes y = left + (((right - left) * ((in_segments & 0xFFFF) >> 1) + (1 << 14)) >> 15);
    if (output_bytes == 1) y = cm_lanes_min((y + 128) >> 8, cm_splat(INT8_MAX));
    cm_store_at(output, i, output_bytes, y, active);
  }
}
CM_UNARY_SPAN(interpolate, 16, 8)
CM_UNARY_SPAN(interpolate, 16, 16)
