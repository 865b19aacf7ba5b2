/* TensorFlow Lite Micro's arithmetic in int16. ops/tflite/ is the same in Python. */
#ifndef CM_TFLITE_H
#define CM_TFLITE_H

#include "cm_kernels.h"
#include "cm_wide_lanes.h"

/* Knots lie 2^bits apart, and the result has that many more fraction bits than they do. */
CM_INLINE cm_lanes cm_between_knots(const int16_t *knots, cm_lanes x, int32_t bits, int32_t limit) {
  const cm_lanes sign = x >> 31;
  const cm_lanes magnitude = cm_lanes_min((x ^ sign) - sign, cm_splat(255 << bits));
  const cm_lanes index = magnitude >> bits;
  const cm_lanes below = cm_look_up16(knots, index), above = cm_look_up16(knots + 1, index);
  const cm_lanes y = below * (1 << bits) + (above - below) * (magnitude & ((1 << bits) - 1));
  return (limit == INT16_MAX ? y : cm_if_negative(index - 255, y, cm_splat(limit << bits))) ^ sign;
}

/* Inlined several times at -Os, GCC 15 puts their vector constants beyond the reach of a load. */
#ifdef __OPTIMIZE_SIZE__
#define CM_TFLITE_CURVE static __attribute__((noinline, unused))
#else
#define CM_TFLITE_CURVE CM_INLINE
#endif

/* These two give Q15, and take 3 * 4096 for 1. */
CM_TFLITE_CURVE cm_lanes cm_tflite_sigmoid(const int16_t *knots, cm_lanes x) {
  return (cm_between_knots(knots, x, 9, INT16_MAX - 1) + ((1 << 24) + (1 << 9))) >> 10;
}

CM_TFLITE_CURVE cm_lanes cm_tflite_tanh(const int16_t *knots, cm_lanes x) {
  return (cm_between_knots(knots, x, 8, INT16_MAX) + (1 << 7)) >> 8;
}

/* A sum of up to 48 bits as an int16: one rounding, with a multiplier of 15 bits. */
CM_INLINE int32_t cm_long_to_s16(uint64_t sum, int32_t multiplier, int32_t shift) {
  const uint32_t factor = (uint32_t)(cm_min(multiplier, 0x7FFF0000) + 0x8000) >> 16;
  const int64_t halves = (int64_t)(sum * factor) >> (14 - shift);
  if (halves != (int32_t)halves) return halves < 0 ? INT16_MIN : INT16_MAX;
  return cm_clamp(((int32_t)halves >> 1) + ((int32_t)halves & 1), INT16_MIN, INT16_MAX);
}

#endif
