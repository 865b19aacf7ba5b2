// What the generated checks are written in. A .pte is data, not trusted code: whatever could steer
// a kernel outside a buffer is checked before the kernel runs.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cortex_m {

// An int32 that cannot wrap. Overflow, and division by anything below 1, give an undefined one,
// which spreads to all that is computed from it and meets no requirement.
struct Number {
  static constexpr int32_t kUndefined = INT32_MIN;

  constexpr Number(int64_t value)
      : value(value == static_cast<int32_t>(value) ? value : kUndefined) {}
  constexpr bool is_defined() const { return value != kUndefined; }
  constexpr bool holds() const { return is_defined() && value != 0; }

  int32_t value;
};

Number operator+(Number a, Number b);
Number operator-(Number a, Number b);
Number operator*(Number a, Number b);
Number operator/(Number a, Number b);  // rounds down
Number operator%(Number a, Number b);
Number operator<(Number a, Number b);
Number operator==(Number a, Number b);
Number choose(Number condition, Number then, Number otherwise);
Number smaller(Number a, Number b);
Number larger(Number a, Number b);
Number operator!=(Number a, Number b);
Number operator<=(Number a, Number b);
Number operator&&(Number a, Number b);
Number operator||(Number a, Number b);
inline Number operator>(Number a, Number b) { return b < a; }
inline Number operator>=(Number a, Number b) { return b <= a; }

template <typename T>
const T &or_zero(const T *pointer) {
  static constexpr T kZero = {};
  return pointer ? *pointer : kZero;
}

template <typename T>
const T &item(const T *list, int32_t count, Number index) {
  return or_zero(list && index.value >= 0 && index.value < count ? list + index.value : nullptr);
}

template <typename Layer>
bool confirms(int (*library_check)(const Layer *), const Layer &layer) {
  return library_check && library_check(&layer);
}

// Of an array's elements, which may have 64 bits.
struct Bound {
  constexpr Bound(int64_t value) : value(value), is_defined(true) {}
  constexpr Bound(Number number) : value(number.value), is_defined(number.is_defined()) {}

  int64_t value;
  bool is_defined;
};

struct Memory {
  const void *start;
  size_t bytes;
};

// Kernels work out offsets in 32 bits.
constexpr int32_t kMostBytes = 1 << 30;

enum class Use : uint8_t { kRead, kReadIfGiven, kWritten, kWrittenIfGiven, kScratch };

// An integer, or an address with the bytes from there to the end of its buffer. NULL is 0.
struct Argument {
  int64_t value = 0;
  int32_t room = 0;
  bool is_writable = false;
  // What `Checker::operand` found.
  Use use = Use::kRead;
  int32_t bytes = 0;
};

// The first thing that was wrong, as "subject: what".
struct Problem {
  const char *subject = "";
  const char *what = nullptr;
};

// Each check returns whether it passed.
class Checker {
 public:
  // A structure's arrays must each lie within one of `constants`.
  Checker(const Memory *constants, size_t count) : constants_(constants), count_(count) {}

  const Problem &problem() const { return problem_; }
  // Of the operands so far, and at least a word's.
  int32_t strictest_alignment() const { return strictest_alignment_; }
  bool fail(const char *subject, const char *what);
  // Counts work, so that checking ends soon whatever it is given.
  bool spend(int32_t steps);

  bool require(Number condition, const char *subject, const char *what);
  bool in_range(const char *field, int32_t value, int32_t low, int32_t high);
  bool is_given(const char *field, bool given) { return given || fail(field, "it is missing"); }
  bool array(const char *field, const void *start, Number bytes, int32_t alignment);
  bool operand(const char *name, Argument &argument, Use use, Number bytes, Number alignment);
  bool apart(const Argument *arguments, size_t count, bool tolerates_overlap);

  // For an array that has passed.
  template <typename T>
  __attribute__((noinline)) bool elements(const char *field, const T *array, Number length,
                                          Bound low, Bound high) {
    if (!spend(length.value)) return false;
    bool inside = low.is_defined && high.is_defined;
    for (int32_t i = 0; i < length.value; i++) {
      inside &= array[i] >= low.value && array[i] <= high.value;
    }
    return inside || fail(field, "an element is out of range");
  }

  template <typename T>
  __attribute__((noinline)) Number at(const T *array, Number index) const {
    const bool inside = index.value >= 0 && index.value < room(array) / int32_t{sizeof(T)};
    return inside ? int64_t{array[index.value]} : Number::kUndefined;
  }

  template <typename Body>
  Number fold(Number (*combine)(Number, Number), Number result, Number count, Body body) {
    if (!count.is_defined() || !spend(count.value)) return Number::kUndefined;
    for (int32_t i = 0; i < count.value; i++) result = combine(result, body(Number(i)));
    return result;
  }

 private:
  int32_t room(const void *start) const;

  const Memory *constants_;
  size_t count_;
  int32_t steps_left_ = 1 << 26;
  int32_t strictest_alignment_ = 4;
  Problem problem_;
};

}  // namespace cortex_m
