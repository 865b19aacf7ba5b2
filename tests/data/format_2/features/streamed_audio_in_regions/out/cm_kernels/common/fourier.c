/* The Fourier transform. ops/fourier.py explains, and is the same.
 *
 * It is written once, on `pairs`: two complex numbers on Helium and one elsewhere. Where Helium has
 * only one to work on it may read and write the next, so buffers have CM_FOURIER_SLACK to spare.
 */
#include "../include/cm_lanes.h"

#if CM_HELIUM

#define WIDTH 2
typedef int32x4_t pairs;

#define load vldrwq_s32
#define store vstrwq_s32
#define add vaddq_s32
#define subtract vsubq_s32
#define add_times_i vcaddq_rot90_s32
#define subtract_times_i vcaddq_rot270_s32
#define scaled vqrdmulhq_n_s32
CM_INLINE void store_some(int32_t *p, pairs x, int32_t count) {
  vstrwq_p_s32(p, x, vctp32q(2 * (uint32_t)count));
}
/* Byte offsets of one pair, and of another that is `apart` words from it. */
CM_INLINE uint32x4_t two_places(int32_t first, int32_t apart) {
  const uint32x4_t places = {0, 4, 4 * (uint32_t)apart, 4 * (uint32_t)apart + 4};
  return vaddq_n_u32(places, 4 * (uint32_t)first);
}
CM_INLINE pairs repeated(const int32_t *p) { return vldrwq_gather_offset_s32(p, two_places(0, 0)); }
CM_INLINE pairs product(pairs x, pairs w) {
  return vqrdmladhxq_s32(vqrdmlsdhq_s32(vuninitializedq_s32(), x, w), x, w);
}
CM_INLINE pairs conjugate(pairs x) { return x * (pairs){1, -1, 1, -1}; }

#else

#define WIDTH 1
/* Unsigned, so that tables which are not a transform's can at worst wrap. */
typedef struct {
  uint32_t real, imaginary;
} pairs;

CM_INLINE pairs pair(uint32_t real, uint32_t imaginary) {
  const pairs x = {real, imaginary};
  return x;
}
CM_INLINE pairs load(const int32_t *p) { return pair((uint32_t)p[0], (uint32_t)p[1]); }
CM_INLINE void store(int32_t *p, pairs x) { p[0] = (int32_t)x.real, p[1] = (int32_t)x.imaginary; }
#define store_some(p, x, count) store(p, x)
#define repeated load
CM_INLINE pairs add(pairs a, pairs b) { return pair(a.real + b.real, a.imaginary + b.imaginary); }
CM_INLINE pairs subtract(pairs a, pairs b) {
  return pair(a.real - b.real, a.imaginary - b.imaginary);
}
CM_INLINE pairs add_times_i(pairs a, pairs b) {
  return pair(a.real - b.imaginary, a.imaginary + b.real);
}
CM_INLINE pairs subtract_times_i(pairs a, pairs b) {
  return pair(a.real + b.imaginary, a.imaginary - b.real);
}
#if CM_DSP
/* Compilers do not find the long multiplies in the unsigned form, nor this rounding. */
CM_INLINE uint64_t wide(uint32_t a, uint32_t b) {
  uint64_t x;
  __asm__("smull %Q0, %R0, %1, %2" : "=r"(x) : "r"(a), "r"(b));
  return x;
}
CM_INLINE uint64_t add_wide(uint64_t x, uint32_t a, uint32_t b) {
  __asm__("smlal %Q0, %R0, %1, %2" : "+r"(x) : "r"(a), "r"(b));
  return x;
}
CM_INLINE uint32_t rounded(uint64_t x) {
  uint32_t low = (uint32_t)x;
  __asm__("lsrs %0, %0, #31\n\tadc %0, %0, %1, lsl #1"
          : "+&r"(low)
          : "r"((uint32_t)(x >> 32))
          : "cc");
  return low;
}
#else
CM_INLINE uint64_t wide(uint32_t a, uint32_t b) {
  return (uint64_t)((int64_t)(int32_t)a * (int32_t)b);
}
CM_INLINE uint64_t add_wide(uint64_t x, uint32_t a, uint32_t b) { return x + wide(a, b); }
CM_INLINE uint32_t rounded(uint64_t x) { return (uint32_t)((x + (1u << 30)) >> 31); }
#endif
CM_INLINE pairs scaled(pairs x, int32_t by) {
  return pair(rounded(wide(x.real, (uint32_t)by)), rounded(wide(x.imaginary, (uint32_t)by)));
}
CM_INLINE pairs product(pairs x, pairs w) {
  return pair(rounded(add_wide(wide(x.real, w.real), 0 - x.imaginary, w.imaginary)),
              rounded(add_wide(wide(x.real, w.imaginary), x.imaginary, w.real)));
}
CM_INLINE pairs conjugate(pairs x) { return pair(x.real, 0 - x.imaginary); }

#endif

/* y[k] from the inputs that are `apart` words from each other. */
CM_INLINE void butterfly(const int32_t *x, int32_t apart, int32_t radix, const int32_t *roots,
                         pairs *y) {
  const pairs first = load(x);
  if (radix == 2) {
    const pairs second = load(x + apart);
    y[0] = add(first, second), y[1] = subtract(first, second);
  } else if (radix == 3) {
    const pairs b = load(x + apart), c = load(x + 2 * apart), sum = add(b, c);
    const pairs near = add(first, scaled(sum, roots[2])), far = scaled(subtract(b, c), roots[3]);
    y[0] = add(first, sum), y[1] = add_times_i(near, far), y[2] = subtract_times_i(near, far);
  } else if (radix == 4) {
    const pairs c = load(x + 2 * apart), even = add(first, c), near = subtract(first, c);
    const pairs b = load(x + apart), d = load(x + 3 * apart), odd = add(b, d), far = subtract(b, d);
    y[0] = add(even, odd), y[1] = subtract_times_i(near, far);
    y[2] = subtract(even, odd), y[3] = add_times_i(near, far);
  } else {
    const pairs b = load(x + apart), e = load(x + 4 * apart);
    const pairs outer_sum = add(b, e), outer_gap = subtract(b, e);
    const pairs c = load(x + 2 * apart), d = load(x + 3 * apart);
    const pairs inner_sum = add(c, d), inner_gap = subtract(c, d);
    y[0] = add(add(first, outer_sum), inner_sum);
    pairs near = add(add(first, scaled(outer_sum, roots[2])), scaled(inner_sum, roots[4]));
    pairs far = add(scaled(outer_gap, roots[3]), scaled(inner_gap, roots[5]));
    y[1] = add_times_i(near, far), y[4] = subtract_times_i(near, far);
    near = add(add(first, scaled(outer_sum, roots[4])), scaled(inner_sum, roots[8]));
    far = add(scaled(outer_gap, roots[5]), scaled(inner_gap, roots[9]));
    y[2] = add_times_i(near, far), y[3] = subtract_times_i(near, far);
  }
}

/* `radix` and `turns` are constants wherever this is inlined. Outputs are stored in rising order,
 * so with a single column each covers what Helium wrote past the one before. */
CM_INLINE void small_radix(const int32_t *input, int32_t *output, const int32_t *roots,
                           const cm_fourier_stage *stage, int32_t radix, int turns) {
  const int32_t rows = stage->rows, width = 2 * stage->columns, apart = rows * width;
  for (int32_t row = 0; row < rows; row++) {
    const int32_t *from = input + row * width, *const end = from + width;
    const int32_t *const twiddles = turns ? roots + 2 * (radix % 2 * radix + row) : NULL;
    int32_t *to = output + row * radix * width;
    do {
      pairs y[5];
      butterfly(from, apart, radix, roots, y);
#define PUT(k)   \
  if (k < radix) \
  store(to + k * width, turns ? product(y[k], repeated(twiddles + 2 * (k - 1) * rows)) : y[k])
      store(to, y[0]);
      PUT(1);
      PUT(2);
      PUT(3);
      PUT(4);
      from += 2 * WIDTH, to += 2 * WIDTH;
    } while (from < end);
  }
}

#define SMALL_RADIX(radix)                                                                       \
  CM_KERNEL void cm_fourier_radix_##radix(const int32_t *input, int32_t *output,                 \
                                          const int32_t *table, const cm_fourier_stage *stage) { \
    if (stage->rows > 1) {                                                                       \
      small_radix(input, output, table, stage, radix, 1);                                        \
    } else {                                                                                     \
      small_radix(input, output, table, stage, radix, 0);                                        \
    }                                                                                            \
  }
SMALL_RADIX(2)
SMALL_RADIX(3)
#if CM_PORTABLE
SMALL_RADIX(4)
#endif
SMALL_RADIX(5)

CM_KERNEL void cm_fourier_radix_odd(const int32_t *input, int32_t *output, const int32_t *roots,
                                    const cm_fourier_stage *stage) {
  const int32_t radix = stage->radix, rows = stage->rows, columns = stage->columns;
  const int32_t width = 2 * columns, apart = rows * width, *const twiddles = roots + 2 * radix;
  for (int32_t row = 0; row < rows; row++) {
    for (int32_t column = 0; column < columns; column += WIDTH) {
      const int32_t *x = input + row * width + 2 * column;
      int32_t *to = output + row * radix * width + 2 * column;
      pairs total = load(x);
      for (int32_t k = 1; 2 * k < radix; k++) {
        pairs near = load(x), far = subtract(near, near);
        for (int32_t j = 1, root = k; 2 * j < radix;
             j++, root += root + k < radix ? k : k - radix) {
          const pairs a = load(x + j * apart), b = load(x + (radix - j) * apart);
          near = add(near, scaled(add(a, b), roots[2 * root]));
          far = add(far, scaled(subtract(a, b), roots[2 * root + 1]));
        }
        total = add(total, add(load(x + k * apart), load(x + (radix - k) * apart)));
        pairs low = add_times_i(near, far), high = subtract_times_i(near, far);
        if (rows > 1) {
          low = product(low, repeated(twiddles + 2 * ((k - 1) * rows + row)));
          high = product(high, repeated(twiddles + 2 * ((radix - k - 1) * rows + row)));
        }
        store_some(to + k * width, low, columns - column);
        store_some(to + (radix - k) * width, high, columns - column);
      }
      store_some(to, total, columns - column);
    }
  }
}

CM_KERNEL int32_t *cm_fourier_transform(const cm_fourier *plan, int32_t *data, int32_t *spare) {
  const int32_t *table = plan->stage_tables;
  for (int32_t i = 0; i < plan->stage_count; i++) {
    const cm_fourier_stage *stage = &plan->stages[i];
    int32_t *const result = spare;
    stage->run(data, result, table, stage);
    if (stage->radix & 1) table += 2 * stage->radix;
    if (stage->rows > 1) table += 2 * (stage->radix - 1) * stage->rows;
    spare = data, data = result;
  }
  return data;
}

#if !CM_DSP
CM_KERNEL void cm_fourier_split(const cm_fourier *plan, const int32_t *from, int32_t *to) {
  const int32_t last = 2 * plan->points, *const table = plan->split_table;
  int32_t low = 0;
#if CM_HELIUM
  for (uint32x4_t high = two_places(last, -2); 2 * (low + 2) <= last; low += 4, high -= 16) {
    const pairs near = load(from + low), far = conjugate(vldrwq_gather_offset_s32(from, high));
    const pairs sum = add(near, far), turned = product(subtract(near, far), load(table + low));
    store(to + low, add(sum, turned));
    vstrwq_scatter_offset_s32(to, high, conjugate(subtract(sum, turned)));
  }
#endif
  for (; 2 * low <= last; low += 2) {
    const pairs near = load(from + low), far = conjugate(load(from + last - low));
    const pairs sum = add(near, far), turned = product(subtract(near, far), repeated(table + low));
    store_some(to + low, add(sum, turned), 1);
    store_some(to + last - low, conjugate(subtract(sum, turned)), 1);
  }
}
#endif
