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

CM_INLINE uint32_t cm_add_even_bytes(uint32_t halves, uint32_t bytes) {
  __asm__("sxtab16 %0, %0, %1" : "+r"(halves) : "r"(bytes));
  return halves;
}

CM_INLINE uint32_t cm_add_odd_bytes(uint32_t halves, uint32_t bytes) {
  __asm__("sxtab16 %0, %0, %1, ror #8" : "+r"(halves) : "r"(bytes));
  return halves;
}

#endif
