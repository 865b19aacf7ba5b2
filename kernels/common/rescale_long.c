/* From 64-bit sums to int8 or int16, as TensorFlow Lite rescales them:
 * ((sum + bias) * short multiplier + half) >> (15 - shift). The bias's share is computed once. */
#include "../include/cm_lanes.h"
#include "../include/cm_long.h"

#if CM_HELIUM

/* Four 64-bit values: val[0] has their low words and val[1] their high ones. */
typedef uint32x4x2_t long_lanes;

CM_INLINE long_lanes multiply_add(const int32_t *words, uint32x4_t factor, uint32x4_t add_low,
                                  uint32x4_t add_high) {
  const long_lanes x = vld2q_u32((const uint32_t *)words);
  const uint32x4_t low = x.val[0] * factor + add_low;
  const uint32x4_t high = vmulhq_u32(x.val[0], factor) + x.val[1] * factor + add_high;
  return (long_lanes){{low, vaddq_m_n_u32(high, high, 1, vcmphiq_u32(add_low, low))}};
}

CM_INLINE void convert_tile(const cm_wide_rescale *rescale, const cm_tile *tile, int32_t bytes) {
  const int32_t zero_point = bytes == 1 ? rescale->zero_point : 0;
  const int32_t min = rescale->min - zero_point, max = rescale->max - zero_point;
  const int32_t sums_stride = 2 * tile->sums_stride, output_stride = tile->output_stride;
  CM_FOR_LANES(channel, active, tile->channels) {
    const int32_t index = tile->first_channel + channel;
    const int32x4_t multiplier = rescale->per_channel ? vldrwq_s32(rescale->multiplier + index)
                                                      : vdupq_n_s32(rescale->multiplier[0]);
    const int32x4_t shift =
        rescale->per_channel ? vldrbq_s32(rescale->shift + index) : vdupq_n_s32(rescale->shift[0]);
    /* Doubling the factor makes `bits` 2 or more, so that the low word cannot undo saturation. */
    const uint32x4_t factor = (uint32x4_t)(vqaddq_n_s32(multiplier, 1 << 15) >> 16 << 1);
    const int32x4_t bits = 16 - shift;
    const uint32x4_t one = vdupq_n_u32(1);
    const long_lanes offset = multiply_add(rescale->bias + 2 * index, factor,
                                           vshlq_u32(one, bits - 1), vshlq_u32(one, bits - 33));
    const int32_t *sums = tile->sums + 2 * channel;
    int8_t *output = tile->output + bytes * channel;
    for (int32_t pixels = tile->pixels;; sums += sums_stride, output += output_stride) {
      const long_lanes product = multiply_add(sums, factor, offset.val[0], offset.val[1]);
      const int32x4_t scaled = vqshlq_s32((int32x4_t)product.val[1], 32 - bits) |
                               (int32x4_t)vshlq_u32(product.val[0], -bits);
      const int32x4_t result = cm_lanes_clamp(scaled, min, max);
      if (bytes == 1) {
        cm_store(output, vaddq_n_s32(result, zero_point), active);
      } else {
        cm_store16((int16_t *)output, result, active);
      }
      if (--pixels == 0) break;
    }
  }
}

#else

/* x >> bits, saturated to 32 bits, for bits from 1 to 31. */
CM_INLINE int32_t narrow(uint64_t x, int32_t bits) {
  const int32_t high = (int32_t)(x >> 32);
  const int32_t low = (int32_t)((uint32_t)x >> bits | (uint32_t)high << (32 - bits));
  return high >> (bits - 1) == low >> 31 ? low : (high >> 31) ^ INT32_MAX;
}

CM_INLINE void convert_tile(const cm_wide_rescale *rescale, const cm_tile *tile, int32_t bytes) {
  const int32_t zero_point = bytes == 1 ? rescale->zero_point : 0;
  const int32_t min = rescale->min - zero_point, max = rescale->max - zero_point;
  const int32_t sums_stride = 2 * tile->sums_stride, output_stride = tile->output_stride;
  for (int32_t channel = 0; channel < tile->channels; channel++) {
    const int32_t index = tile->first_channel + channel;
    const int32_t scale = rescale->per_channel ? index : 0;
    const uint32_t factor =
        (uint32_t)(cm_min(rescale->multiplier[scale], 0x7FFF0000) + 0x8000) >> 16;
    const int32_t bits = 15 - rescale->shift[scale];
    /* A product has 63 bits with its sign, so nothing saturates if more than 31 are dropped. */
    const int32_t first_bits = cm_min(bits, 31);
    const uint64_t offset =
        (uint64_t)cm_load_long(rescale->bias + 2 * index) * factor + ((uint64_t)1 << (bits - 1));
    const int32_t *sums = tile->sums + 2 * channel;
    int8_t *output = tile->output + bytes * channel;
    for (int32_t pixels = tile->pixels;; sums += sums_stride, output += output_stride) {
      const uint64_t product = (uint64_t)cm_load_long(sums) * factor + offset;
      const int32_t result = cm_clamp(narrow(product, first_bits) >> (bits - first_bits), min, max);
      if (bytes == 1) {
        *output = (int8_t)(result + zero_point);
      } else {
        *(int16_t *)output = (int16_t)result;
      }
      if (--pixels == 0) break;
    }
  }
}

#endif

CM_KERNEL void cm_rescale_long_s8(const cm_wide_rescale *rescale, const cm_tile *tile) {
  convert_tile(rescale, tile, 1);
}

CM_KERNEL void cm_rescale_long_s16(const cm_wide_rescale *rescale, const cm_tile *tile) {
  convert_tile(rescale, tile, 2);
}
