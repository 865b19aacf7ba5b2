/* Moving bytes down. Not memmove: newlib-nano's takes a byte at a time. */
#include "../include/cm_micro.h"

#if !CM_HELIUM

typedef uint32_t __attribute__((may_alias)) word;
typedef uint32_t __attribute__((may_alias, aligned(1))) loose_word;

CM_KERNEL void cm_move(int8_t *to, const int8_t *from, int32_t bytes) {
  if ((((uintptr_t)to | (uintptr_t)from) & 3) == 0) {
    for (; bytes >= 16; bytes -= 16, to += 16, from += 16) {
      const word *in = (const word *)from;
      const uint32_t a = in[0], b = in[1], c = in[2], d = in[3];
      word *out = (word *)to;
      out[0] = a, out[1] = b, out[2] = c, out[3] = d;
    }
  }
  /* The volatiles stop the compiler calling memmove. */
#ifdef __ARM_FEATURE_UNALIGNED
  for (; bytes >= 4; bytes -= 4, to += 4, from += 4) {
    *(volatile loose_word *)to = *(const loose_word *)from;
  }
#endif
  for (; bytes > 0; bytes--) *(volatile int8_t *)to++ = *from++;
}

#endif
