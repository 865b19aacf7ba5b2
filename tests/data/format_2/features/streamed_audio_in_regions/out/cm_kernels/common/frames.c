/* From samples to a frame's spectrum, scaled to fill 32 bits. See Framing in ops/spectrum.py. */
#include "../include/cm_levels.h"

/* `offset` and `step` are in bytes. */
CM_INLINE void copy_samples(int16_t *to, const int16_t *end, const int8_t *input, int32_t offset,
                            int32_t step) {
  for (; to < end; offset += step) *to++ = *(const int16_t *)(input + offset);
}

/* For a frame that reaches into the padding, or whose samples are not side by side. */
static void stage_frame(const cm_framing *framing, const int8_t *input, int32_t image_row,
                        int32_t start, int16_t *staged) {
  const int32_t samples = framing->window.y.input, step = framing->window.input_stride;
  const int32_t size = framing->taper_length;
  const int32_t first = cm_clamp(-start, 0, size), end = cm_clamp(samples - start, first, size);
  copy_samples(staged + first, staged + end, input, (image_row + start + first) * step, step);
  if (framing->reflects) {
    copy_samples(staged, staged + first, input, (image_row - start) * step, -step);
    copy_samples(staged + end, staged + size, input, (image_row + samples - 2) * step, -step);
  } else {
    for (int32_t i = 0; i < first; i++) staged[i] = 0;
    for (int32_t i = end; i < size; i++) staged[i] = 0;
  }
}

/* Of the largest magnitude, but no more than 15. */
static int32_t bits_of(const int16_t *samples, int32_t count) {
  uint32_t largest = 0;
  int32_t i = 0;
#if CM_HELIUM
  uint16x8_t lanes = vdupq_n_u16(0);
  for (; i + 8 <= count; i += 8) lanes = vmaxaq_s16(lanes, vldrhq_s16(samples + i));
  largest = vmaxvq_u16(0, lanes);
#endif
  for (; i < count; i++) largest |= (uint32_t)(samples[i] < 0 ? -samples[i] : samples[i]);
  return largest ? cm_min(32 - __builtin_clz(largest), 15) : 0;
}

CM_KERNEL int32_t cm_frame_spectrum(const cm_framing *framing, const int16_t *input,
                                    int32_t image_row, int32_t frame, int32_t **buffers) {
  const cm_axis *y = &framing->window.y;
  const cm_fourier *plan = &framing->fourier;
  const int32_t start = frame * y->stride - y->padding + framing->reflects;
  const int32_t size = framing->taper_length, is_odd = plan->length & 1;
  int32_t *data = buffers[0], *spare = buffers[1];
  const int16_t *samples = (const int16_t *)spare, *const taper = framing->taper;
  if (start >= 0 && start + size <= y->input && framing->window.input_stride == 2) {
    samples = input + (image_row + start);
  } else {
    stage_frame(framing, (const int8_t *)input, image_row, start, (int16_t *)spare);
  }

  const int32_t exponent = bits_of(samples, size);
  const int32_t guard = 33 - is_odd - __builtin_clz((uint32_t)plan->length - 1);
  int32_t i = 0;
#if CM_HELIUM
  const int32x4_t shift = vdupq_n_s32(15 - exponent - guard);
  for (; i + 4 <= size; i += 4) {
    vstrwq_s32(data + i, vrshlq_s32(vldrhq_s32(samples + i) * vldrhq_s32(taper + i), shift));
  }
#endif
  const int32_t gain = 1 << (15 - exponent), half = 1 << (guard - 1);
  for (; i < size; i++) data[i] = (samples[i] * gain * taper[i] + half) >> guard;
  /* The samples may have been staged in `spare`, as int16, and it is about to hold words. */
  __asm__ volatile("" ::: "memory");
  for (; i < plan->length; i++) data[i] = 0;
  if (is_odd) {
    while (i--) data[2 * i] = data[i], data[2 * i + 1] = 0;
  }

  if (cm_fourier_transform(plan, data, spare) != data) data = spare, spare = buffers[0];
  buffers[!is_odd] = data, buffers[is_odd] = spare;
  if (!is_odd) {
    data[plan->length] = data[0], data[plan->length + 1] = data[1];
    cm_fourier_split(plan, data, spare);
  }
  return exponent;
}
