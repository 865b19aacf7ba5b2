/* Words that hold two int16, and the DSP's multiplies, for C that must also run on a host. */
#ifndef CM_HALVES_H
#define CM_HALVES_H

#include "cm_micro.h"

CM_INLINE uint32_t cm_four_bytes(const int8_t *bytes) {
  uint32_t word;
  __builtin_memcpy(&word, bytes, 4);
  return word;
}

#if CM_DSP
#define CM_HALVES(name, instruction, low, high)           \
  CM_INLINE uint32_t name(uint32_t a, uint32_t b) {       \
    uint32_t result;                                      \
    __asm__(instruction : "=r"(result) : "r"(a), "r"(b)); \
    return result;                                        \
  }
#else
#define CM_HALVES(name, instruction, low, high)                \
  CM_INLINE uint32_t name(uint32_t a, uint32_t b) {            \
    (void)b;                                                   \
    return (uint16_t)(low) | (uint32_t)(uint16_t)(high) << 16; \
  }
#endif

#define CM_BYTE(word, index) (uint32_t)(int8_t)((word) >> 8 * (index))

/* Each as an instruction, and as the two halves of its result. */
CM_HALVES(cm_halves_add, "uadd16 %0, %1, %2", a + b, (a >> 16) + (b >> 16))
CM_HALVES(cm_halves_subtract, "usub16 %0, %1, %2", a - b, (a >> 16) - (b >> 16))
CM_HALVES(cm_halves_low, "pkhbt %0, %1, %2, lsl #16", a, b)
CM_HALVES(cm_halves_high, "pkhtb %0, %2, %1, asr #16", a >> 16, b >> 16)
CM_HALVES(cm_halves_add_even, "sxtab16 %0, %1, %2", a + CM_BYTE(b, 0), (a >> 16) + CM_BYTE(b, 2))
CM_HALVES(cm_halves_add_odd, "sxtab16 %0, %1, %2, ror #8", a + CM_BYTE(b, 1),
          (a >> 16) + CM_BYTE(b, 3))
CM_HALVES(cm_halves_of_even, "sxtb16 %0, %1", CM_BYTE(a, 0), CM_BYTE(a, 2))
CM_HALVES(cm_halves_of_odd, "sxtb16 %0, %1, ror #8", CM_BYTE(a, 1), CM_BYTE(a, 3))

CM_INLINE uint32_t cm_even_bytes(uint32_t bytes) { return cm_halves_of_even(bytes, bytes); }
CM_INLINE uint32_t cm_odd_bytes(uint32_t bytes) { return cm_halves_of_odd(bytes, bytes); }

CM_INLINE uint32_t cm_add_half_products(uint32_t sum, uint32_t a, uint32_t b) {
#if CM_DSP
  __asm__("smlad %0, %1, %2, %3" : "=r"(sum) : "r"(a), "r"(b), "r"(sum));
  return sum;
#else
  return sum + (uint32_t)((int16_t)a * (int16_t)b) +
         (uint32_t)((int16_t)(a >> 16) * (int16_t)(b >> 16));
#endif
}

/* sum + x * multiplier / 2^32, with ties rounded up. `x` is signed too, and everything wraps. */
CM_INLINE int32_t cm_add_rounded_product(int32_t sum, uint32_t x, int32_t multiplier) {
#if CM_DSP
  int32_t result;
  __asm__("smmlar %0, %1, %2, %3" : "=r"(result) : "r"(x), "r"(multiplier), "r"(sum));
  return result;
#else
  return (int32_t)((uint32_t)sum +
                   (uint32_t)(((int64_t)(int32_t)x * multiplier + (1u << 31)) >> 32));
#endif
}

/* Rounds a doubled value's product, and readies it for a shift whose ties go away from zero. */
CM_INLINE int32_t cm_round_twice(uint32_t doubled, int32_t multiplier, uint32_t rounding) {
#if CM_DSP
  __asm__("add %0, %1, %2, asr #31" : "=r"(rounding) : "r"(rounding), "r"(doubled));
#else
  rounding -= doubled >> 31;
#endif
  return cm_add_rounded_product((int32_t)rounding, doubled, multiplier);
}

/* x / 2, rounded down and saturated to int8. */
CM_INLINE int32_t cm_saturated_half(int32_t x) {
#if CM_DSP
  __asm__("ssat %0, #8, %0, asr #1" : "+r"(x));
  return x;
#else
  return x < -256 ? -128 : x > 255 ? 127 : x >> 1;
#endif
}

#endif
