// Turns a record of a blob into a kernel's structure, on the stack.
#pragma once

#include <cstring>
#include <new>

#include "kernel_table.h"

namespace cortex_m {

// A blob is aligned, and little-endian like every core that this runs on.
using Word = uint32_t __attribute__((may_alias));

// A record has a word for each field in order, and two for an int64. A pointer is the offset in the
// blob of an array, a record, or a name, and 0 for NULL. A name is its id, then its text and a NUL.
class Decoder {
 public:
  Decoder(const uint8_t *blob, uint32_t bytes) : blob_(blob), bytes_(bytes) {}

  const Problem &problem() const { return problem_; }

  // NULL if they are not all in the blob.
  __attribute__((noinline)) const Word *words(uint32_t offset, uint32_t count) {
    if (offset % 4 == 0 && offset <= bytes_ && count <= (bytes_ - offset) / 4) {
      return reinterpret_cast<const Word *>(blob_ + offset);
    }
    return fail("a record", "it lies outside the blob");
  }

  // The checker finds out whether it is long enough.
  template <typename T>
  __attribute__((noinline)) const T *array(uint32_t offset) {
    if (offset > bytes_) return fail("an array", "it lies outside the blob");
    return offset ? reinterpret_cast<const T *>(blob_ + offset) : nullptr;
  }

  // `count` structures of `length` words each.
  template <typename T>
  const T *structures(uint32_t offset, uint32_t length, void (*fill)(Decoder &, const Word *, T &),
                      int32_t count = 1, int32_t most = 1) {
    if (!offset) return nullptr;
    if (count < 0 || count > most) return fail("a list", "it is too long");
    const Word *record = words(offset, length * count);
    if (!record) return nullptr;
    uint8_t *const room = pool_ + used_;
    used_ += pooled<T> * count;
    for (int32_t i = 0; i < count; i++) {
      fill(*this, record + i * length, *new (room + i * sizeof(T)) T);
    }
    return reinterpret_cast<const T *>(room);
  }

  // The row of the kernel that a name stands for, or NULL if it cannot run.
  template <typename Row, size_t N>
  __attribute__((noinline)) const Row *named(const Row (&rows)[N], uint32_t offset) {
    const Word *id = offset ? words(offset, 1) : nullptr;
    if (!id) return nullptr;
    const Row *row = find(rows, *id);
    if (row && row->run) return row;
    return fail(name_at(offset), row ? row->needs : "this runtime has no such kernel; upgrade it");
  }

  const char *name_at(uint32_t offset) const {
    const bool ends = offset < bytes_ - 4 && memchr(blob_ + offset + 4, 0, bytes_ - offset - 4);
    return ends ? reinterpret_cast<const char *>(blob_ + offset + 4) : "a kernel";
  }

  static float real(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }

 private:
  std::nullptr_t fail(const char *subject, const char *what) {
    if (!problem_.what) problem_ = {subject, what};
    return nullptr;
  }

  const uint8_t *blob_;
  uint32_t bytes_, used_ = 0;
  Problem problem_;
  alignas(8) uint8_t pool_[kMostDecodedBytes];
};

}  // namespace cortex_m
