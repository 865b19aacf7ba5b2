/* DSP instructions for C. GCC's own intrinsics cannot rotate, and do not tie SEL to its flags. */
#ifndef CM_DSP_H
#define CM_DSP_H

#include "../include/cm_micro.h"

CM_INLINE uint32_t cm_word(const void *bytes) {
  uint32_t word;
  __builtin_memcpy(&word, bytes, 4);
  return word;
}

CM_INLINE uint32_t cm_max_bytes(uint32_t a, uint32_t b) {
  uint32_t result;
  __asm__("ssub8 %0, %1, %2\n\tsel %0, %1, %2" : "=&r"(result) : "r"(a), "r"(b) : "cc");
  return result;
}

CM_INLINE uint32_t cm_min_bytes(uint32_t a, uint32_t b) {
  uint32_t result;
  __asm__("ssub8 %0, %1, %2\n\tsel %0, %2, %1" : "=&r"(result) : "r"(a), "r"(b) : "cc");
  return result;
}

CM_INLINE uint32_t cm_add_even_bytes(uint32_t halves, uint32_t bytes) {
  __asm__("sxtab16 %0, %0, %1" : "+r"(halves) : "r"(bytes));
  return halves;
}

CM_INLINE uint32_t cm_add_odd_bytes(uint32_t halves, uint32_t bytes) {
  __asm__("sxtab16 %0, %0, %1, ror #8" : "+r"(halves) : "r"(bytes));
  return halves;
}

/* ---- Pairs of int16 ---- */

CM_INLINE uint32_t cm_pair_of(int32_t x) { return (uint16_t)x * 0x10001u; }

CM_INLINE uint32_t cm_low_halves(uint32_t first, uint32_t second) {
  __asm__("pkhbt %0, %0, %1, lsl #16" : "+r"(first) : "r"(second));
  return first;
}

CM_INLINE uint32_t cm_high_halves(uint32_t first, uint32_t second) {
  __asm__("pkhtb %0, %0, %1, asr #16" : "+r"(second) : "r"(first));
  return second;
}

CM_INLINE uint32_t cm_saturated_pair(int32_t first, int32_t second) {
  __asm__("ssat %0, #16, %0\n\tssat %1, #16, %1" : "+r"(first), "+r"(second));
  return cm_low_halves((uint32_t)first, (uint32_t)second);
}

CM_INLINE uint32_t cm_max_halves(uint32_t a, uint32_t b) {
  uint32_t result;
  __asm__("ssub16 %0, %1, %2\n\tsel %0, %1, %2" : "=&r"(result) : "r"(a), "r"(b) : "cc");
  return result;
}

CM_INLINE uint32_t cm_min_halves(uint32_t a, uint32_t b) {
  uint32_t result;
  __asm__("ssub16 %0, %1, %2\n\tsel %0, %2, %1" : "=&r"(result) : "r"(a), "r"(b) : "cc");
  return result;
}

/* sum + half * factor / 2^16, rounded down. */
CM_INLINE int32_t cm_weigh_low(uint32_t pair, int32_t factor, int32_t sum) {
  int32_t result;
  __asm__("smlawb %0, %1, %2, %3" : "=r"(result) : "r"(factor), "r"(pair), "r"(sum));
  return result;
}

CM_INLINE int32_t cm_weigh_high(uint32_t pair, int32_t factor, int32_t sum) {
  int32_t result;
  __asm__("smlawt %0, %1, %2, %3" : "=r"(result) : "r"(factor), "r"(pair), "r"(sum));
  return result;
}

CM_INLINE int64_t cm_add_products(int64_t sum, uint32_t a, uint32_t b) {
  __asm__("smlald %Q0, %R0, %1, %2" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

#endif
