/* 64-bit sums and biases in memory that is aligned to 4 bytes: two words, the low one first. */
#ifndef CM_LONG_H
#define CM_LONG_H

#include "cm_micro.h"

CM_INLINE int64_t cm_load_long(const int32_t *words) {
  return (int64_t)((uint64_t)words[1] << 32 | (uint32_t)words[0]);
}

CM_INLINE void cm_store_long(int32_t *words, int64_t value) {
  words[0] = (int32_t)value;
  words[1] = (int32_t)(value >> 32);
}

/* sum + a * b, for a product that fits an int32. CM_ACCUMULATE says why Armv6-M needs help. */
CM_INLINE int64_t cm_accumulate_long(int64_t sum, int32_t a, int32_t b) {
#if defined(__thumb__) && !defined(__thumb2__)
  __asm__ volatile(
      ".syntax unified\n\tmuls %1, %2, %1\n\tasrs %2, %1, #31\n\t"
      "adds %Q0, %Q0, %1\n\tadcs %R0, %R0, %2"
      : "+l"(sum), "+l"(a), "+l"(b)
      :
      : "cc", "memory");
  return sum;
#else
  return sum + (int64_t)a * b;
#endif
}

#endif
