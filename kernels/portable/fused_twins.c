/* The DSP micro-kernels that rescale their own sums, in plain C, for hosts. */
#include "../include/cm_arithmetic.h"
#include "../include/cm_halves.h"

#if !CM_ON_DEVICE

/* As dsp/cm_fused.inc. It is unsigned so that any constants at all can at worst wrap. */
static int8_t rescaled(uint32_t doubled, int32_t multiplier, uint32_t rounding, uint32_t shift,
                       int is_signed) {
  const int32_t value = is_signed ? cm_round_twice(doubled, multiplier, rounding)
                                  : cm_add_rounded_product((int32_t)rounding, doubled, multiplier);
  return (int8_t)cm_saturated_half(value >> (shift & 31));
}

static int8_t rescaled_by_fixed_shift(uint32_t raised, int32_t multiplier, uint32_t rounding) {
  const int64_t product = (int64_t)(int32_t)raised * multiplier >> 32;
  return (int8_t)cm_clamp((int32_t)((uint32_t)product + rounding) >> CM_FIXED_SHIFT, -128, 127);
}

/* ---- Matrix products ---- */

/* Sixteen bytes hold four channels at four k, in the order k = 0, 2, 1, 3. */
static int32_t packed_weight(const int8_t *block, int32_t lane, int32_t k) {
  const int8_t *pair = block + (k & ~3) * 4 + (k & 1) * 8 + lane / 2 * 4 + (k & 2);
  return lane % 2 == 0 ? pair[0] : pair[1] + (pair[0] < 0);
}

static void multiply(const cm_fused *gemm, int is_signed, int own_scales) {
  /* After a block's weights: its biases, or bias, multiplier, all shifts, bias, multiplier... */
  const int32_t block_bytes = 4 * gemm->depth + (own_scales ? 36 : 16);
  for (int32_t pixel = 0; pixel < gemm->pixels; pixel++) {
    const int8_t *patch = gemm->patches + pixel * gemm->patch_stride;
    if (gemm->work) { /* the output may be written over it */
      int8_t *const copy = gemm->work;
      for (int32_t k = 0; k < gemm->depth; k++) copy[k] = patch[k];
      patch = copy;
    }
    for (int32_t channel = 0; channel < gemm->channels; channel++) {
      const int8_t *block = gemm->weights + channel / 4 * block_bytes;
      const int32_t *words = (const int32_t *)(block + 4 * gemm->depth), lane = channel % 4;
      const int32_t *bias = words + (own_scales ? 2 * lane + (lane > 0) : lane);
      uint32_t sum = 0;
      for (int32_t k = 0; k < gemm->depth; k++) {
        sum += (uint32_t)(patch[k] * packed_weight(block, lane, k));
      }
      const uint32_t shift = own_scales ? (uint32_t)words[2] >> 8 * lane : (uint32_t)gemm->shift;
      const uint32_t offset = (uint32_t)gemm->offset;
      int8_t *const to = gemm->output + pixel * gemm->output_stride + channel;
      if (is_signed || own_scales) {
        *to = rescaled(2 * sum + (uint32_t)bias[0], own_scales ? bias[1] : gemm->multiplier,
                       offset << (shift & 31), shift, is_signed);
      } else {
        const uint32_t factor = 1u << CM_FIXED_SHIFT >> shift;
        *to = rescaled_by_fixed_shift(factor * sum + (uint32_t)bias[0], gemm->multiplier,
                                      (offset << (CM_FIXED_SHIFT - 1)) + factor / 4);
      }
    }
  }
}

#define GEMM_TWIN(name, pixels, is_signed, own_scales) \
  CM_KERNEL void cm_##name(const cm_fused *gemm) {     \
    cm_fused own = *gemm;                              \
    if (pixels == 1) own.work = NULL;                  \
    multiply(&own, is_signed, own_scales);             \
  }
CM_DSP_FUSED_GEMMS(GEMM_TWIN)

/* ---- Depthwise filters ---- */

static int32_t half_of(uint32_t word, int32_t index) { return (int16_t)(word >> 16 * (index & 1)); }

static void filter(const cm_strip *strip, int32_t pixels, int32_t taps, int32_t stride,
                   int is_signed) {
  const int32_t segments = (strip->record_bytes / 4 - 4) / (taps - 1);
  for (int32_t channel = 0; channel < strip->channels; channel++) {
    const uint32_t *record = strip->records + channel * strip->record_bytes / 4;
    for (int32_t block = 0; block < strip->staged_bytes / strip->advance; block++) {
      for (int32_t pixel = 0; pixel < pixels; pixel++) {
        uint32_t sum = record[3];
        for (int32_t segment = 0; segment < segments; segment++) {
          const int32_t start = (block * strip->advance + segment * strip->segment_advance) / 4;
          const uint32_t *weights = record + 4 + segment * (taps - 1);
          for (int32_t tap = 0; tap < taps; tap++) {
            const int32_t x = pixel * stride + tap;
            const int32_t weight = tap ? half_of(weights[tap - 1], 1) : half_of(weights[0], 0);
            sum += (uint32_t)(half_of(strip->staged[start + x / 2 * 4 + channel], x) * weight);
          }
        }
        strip->output[block * strip->output_advance + pixel * strip->output_step + channel] =
            is_signed ? rescaled(sum, (int32_t)record[0], record[1], record[2], 1)
                      : rescaled_by_fixed_shift(sum, (int32_t)record[0], record[1]);
      }
    }
  }
}

#define STRIP_TWIN(name, pixels, taps, stride, is_square, pairs, is_signed) \
  CM_KERNEL void cm_##name(const cm_strip *strip) {                         \
    filter(strip, pixels, taps, stride, is_signed);                         \
  }
CM_DSP_STRIPS(STRIP_TWIN)

/* ---- Winograd's products ---- */

/* The two rows of the matrix that takes 4 products to 2 outputs. */
static const int8_t TO_OUTPUTS[2][4] = {{1, 1, 1, 0}, {0, 1, -1, -1}};

static void multiply_transformed(const cm_winograd *strip, int is_signed) {
  const int32_t pairs = strip->inputs / 2;
  for (int32_t channel = 0; channel < strip->channels; channel++) {
    const uint32_t *weights = strip->weights + channel / 2 * (32 * pairs + 8);
    const uint32_t *constants = weights + 32 * pairs + channel % 2 * 4;
    for (int32_t tile = 0; tile < 4; tile++) {
      uint32_t sums[16] = {0};
      for (int32_t at = 0; at < 16 * pairs; at++) {
        const uint32_t x = strip->transformed[4 * at + tile], w = weights[2 * at + channel % 2];
        sums[at / pairs] += (uint32_t)(half_of(x, 0) * half_of(w, 0));
        sums[at / pairs] += (uint32_t)(half_of(x, 1) * half_of(w, 1));
      }
      for (int32_t y = 0; y < 2; y++) {
        for (int32_t x = 0; x < 2; x++) {
          uint32_t quadrupled = 0;
          for (int32_t i = 0; i < 16; i++) {
            quadrupled += sums[i] * (uint32_t)(TO_OUTPUTS[y][i / 4] * TO_OUTPUTS[x][i % 4]);
          }
          const uint32_t doubled = constants[3] + (uint32_t)((int32_t)quadrupled >> 1);
          strip->output[y * strip->row_stride + (2 * tile + x) * strip->pixel_stride + channel] =
              rescaled(doubled, (int32_t)constants[0], constants[1], constants[2], is_signed);
        }
      }
    }
  }
}

#define WINOGRAD_TWIN(name, only_inputs, is_signed) \
  CM_KERNEL void cm_##name(const cm_winograd *strip) { multiply_transformed(strip, is_signed); }
CM_DSP_WINOGRADS(WINOGRAD_TWIN)

#endif
