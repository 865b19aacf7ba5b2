/* Copying and filling, in the widest units that alignment allows. */
#include "../include/cm_micro.h"

#if !CM_HELIUM

typedef uint32_t __attribute__((may_alias)) word;
typedef uint32_t __attribute__((may_alias, aligned(1))) loose_word;
typedef struct __attribute__((may_alias)) {
  uint32_t words[4];
} four_words;

/* Copies the first `width` bytes of every run. */
CM_INLINE void copy_column(int8_t *to, const int8_t *from, const cm_block *block, int32_t width,
                           int aligned) {
  const int32_t from_row = block->from_row, to_row = block->to_row;
  for (int32_t plane = 0; plane < block->planes; plane++) {
    const int8_t *in = from + plane * block->from_plane;
    int8_t *out = to + plane * block->to_plane;
    for (int32_t rows = block->rows;; in += from_row, out += to_row) {
      if (width == 1) {
        *out = *in;
      } else if (!aligned) {
        ((loose_word *)out)[0] = ((const loose_word *)in)[0];
        if (width >= 8) ((loose_word *)out)[1] = ((const loose_word *)in)[1];
        if (width == 9) out[8] = in[8];
      } else if (width == 16) {
        *(four_words *)out = *(const four_words *)in;
      } else {
        ((word *)out)[0] = ((const word *)in)[0];
        if (width == 8) ((word *)out)[1] = ((const word *)in)[1];
      }
      if (--rows == 0) break;
    }
  }
}

/* For a few long runs, walking along each costs less than walking down columns. */
static int32_t copy_long_runs(int8_t *to, const int8_t *from, const cm_block *block) {
  const int32_t bytes = block->bytes & ~15;
  for (int32_t plane = 0; plane < block->planes; plane++) {
    for (int32_t row = 0; row < block->rows; row++) {
      const four_words *in =
          (const four_words *)(from + plane * block->from_plane + row * block->from_row);
      four_words *out = (four_words *)(to + plane * block->to_plane + row * block->to_row);
      for (const four_words *end = in + bytes / 16; in != end;) *out++ = *in++;
    }
  }
  return bytes;
}

CM_KERNEL void cm_copy_block(int8_t *to, const int8_t *from, const cm_block *block) {
  const int32_t bytes = block->bytes;
  const int32_t strides = block->from_plane | block->from_row | block->to_plane | block->to_row;
  int32_t done = 0;
  if ((((uintptr_t)to | (uintptr_t)from | (uintptr_t)strides) & 3) == 0) {
    if (bytes > 16 * block->rows) done = copy_long_runs(to, from, block);
    for (; bytes - done >= 16; done += 16) copy_column(to + done, from + done, block, 16, 1);
    for (; bytes - done >= 8; done += 8) copy_column(to + done, from + done, block, 8, 1);
    for (; bytes - done >= 4; done += 4) copy_column(to + done, from + done, block, 4, 1);
  }
#ifdef __ARM_FEATURE_UNALIGNED
  if (done == 0 && bytes == 9) { /* three pixels of a colour picture */
    copy_column(to, from, block, 9, 0);
    return;
  }
  for (; bytes - done >= 8; done += 8) copy_column(to + done, from + done, block, 8, 0);
  for (; bytes - done >= 4; done += 4) copy_column(to + done, from + done, block, 4, 0);
  if (bytes > 4 && bytes - done > 1) { /* one word, over bytes already copied, ends the run */
    copy_column(to + bytes - 4, from + bytes - 4, block, 4, 0);
    return;
  }
#endif
  for (; done < bytes; done++) copy_column(to + done, from + done, block, 1, 0);
}

/* Not memset: newlib-nano's stores a byte at a time. The volatile stops the compiler calling it. */
CM_KERNEL void cm_fill(int8_t *to, int32_t value, int32_t bytes) {
  const uint32_t four = (uint8_t)value * 0x01010101u;
  for (; bytes > 0 && ((uintptr_t)to & 3); bytes--) *(volatile int8_t *)to++ = (int8_t)value;
  for (; bytes >= 16; bytes -= 16, to += 16) {
    volatile word *words = (volatile word *)to;
    words[0] = four, words[1] = four, words[2] = four, words[3] = four;
  }
  for (; bytes >= 4; bytes -= 4, to += 4) *(volatile word *)to = four;
  for (; bytes > 0; bytes--) *(volatile int8_t *)to++ = (int8_t)value;
}

#endif
