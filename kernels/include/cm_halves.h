/* Words that hold two int16, for C that prepares a DSP micro-kernel's operands on any machine. */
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
CM_HALVES(cm_halves_of_even, "sxtb16 %0, %1", CM_BYTE(a, 0), CM_BYTE(a, 2))
CM_HALVES(cm_halves_of_odd, "sxtb16 %0, %1, ror #8", CM_BYTE(a, 1), CM_BYTE(a, 3))

CM_INLINE uint32_t cm_even_bytes(uint32_t bytes) { return cm_halves_of_even(bytes, bytes); }
CM_INLINE uint32_t cm_odd_bytes(uint32_t bytes) { return cm_halves_of_odd(bytes, bytes); }

#endif
