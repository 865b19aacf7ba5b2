#include "checker.h"

namespace cortex_m {
namespace {

constexpr Number kUndefined = Number::kUndefined;

bool defined(Number a, Number b) { return a.is_defined() && b.is_defined(); }

bool is_written(Use use) { return use != Use::kRead && use != Use::kReadIfGiven; }

}  // namespace

Number operator+(Number a, Number b) {
  return defined(a, b) ? int64_t{a.value} + b.value : kUndefined;
}
Number operator-(Number a, Number b) {
  return defined(a, b) ? int64_t{a.value} - b.value : kUndefined;
}
Number operator*(Number a, Number b) {
  return defined(a, b) ? int64_t{a.value} * b.value : kUndefined;
}

Number operator/(Number a, Number b) {
  if (!a.is_defined() || b.value < 1) return kUndefined;
  return a.value / b.value - (a.value % b.value < 0);
}

Number operator%(Number a, Number b) { return a - a / b * b; }
Number operator!=(Number a, Number b) { return defined(a, b) ? a.value != b.value : kUndefined; }
Number operator<=(Number a, Number b) { return defined(a, b) ? a.value <= b.value : kUndefined; }
Number operator<(Number a, Number b) { return defined(a, b) ? a.value < b.value : kUndefined; }
Number operator==(Number a, Number b) { return defined(a, b) ? a.value == b.value : kUndefined; }

Number choose(Number condition, Number then, Number otherwise) {
  if (!condition.is_defined()) return kUndefined;
  return condition.value ? then : otherwise;
}

Number operator&&(Number a, Number b) { return choose(a, b, 0); }
Number operator||(Number a, Number b) { return choose(a, 1, b); }
Number smaller(Number a, Number b) { return choose(a < b, a, b); }
Number larger(Number a, Number b) { return choose(a < b, b, a); }

bool Checker::fail(const char *subject, const char *what) {
  if (!problem_.what) problem_ = {subject, what};
  return false;
}

bool Checker::spend(int32_t steps) {
  if (steps > steps_left_) return fail("the schedule", "it is too long to check");
  if (steps > 0) steps_left_ -= steps;
  return true;
}

bool Checker::require(Number condition, const char *subject, const char *what) {
  return condition.holds() || fail(subject, what);
}

bool Checker::in_range(const char *field, int32_t value, int32_t low, int32_t high) {
  return (value >= low && value <= high) || fail(field, "it is out of range");
}

int32_t Checker::room(const void *start) const {
  size_t most = 0;
  for (size_t i = 0; i < count_ && start; i++) {
    const Memory &memory = constants_[i];
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(memory.start);
    if (offset < memory.bytes && memory.bytes - offset > most) most = memory.bytes - offset;
  }
  return most < kMostBytes ? static_cast<int32_t>(most) : kMostBytes;
}

bool Checker::array(const char *field, const void *start, Number bytes, int32_t alignment) {
  if (bytes.value < 0 || bytes.value > room(start)) return fail(field, "it is too short");
  return reinterpret_cast<uintptr_t>(start) % alignment == 0 ||
         fail(field, "it is not aligned; align the .pte itself to 16 bytes");
}

bool Checker::operand(const char *name, Argument &argument, Use use, Number bytes,
                      Number alignment) {
  argument.use = use;
  argument.bytes = 0;
  if (!argument.value && (use == Use::kReadIfGiven || use == Use::kWrittenIfGiven)) return true;
  if (bytes.value < 0 || bytes.value > argument.room) return fail(name, "it leaves its buffer");
  argument.bytes = bytes.value;
  if (argument.bytes == 0) return true;
  if (!require(16 % alignment == 0 && (argument.value & 15) % alignment == 0, name,
               "it is not aligned")) {
    return false;
  }
  if (alignment.value > strictest_alignment_) strictest_alignment_ = alignment.value;
  return argument.is_writable || !is_written(use) || fail(name, "it is a constant");
}

bool Checker::apart(const Argument *arguments, size_t count, bool tolerates_overlap) {
  for (const Argument *a = arguments; a < arguments + count; a++) {
    if (a->use != Use::kScratch && (tolerates_overlap || !is_written(a->use))) continue;
    for (const Argument *b = arguments; b < arguments + count; b++) {
      if (a != b && a->bytes && b->bytes && a->value < b->value + b->bytes &&
          b->value < a->value + a->bytes) {
        return fail("its operands", "they overlap");
      }
    }
  }
  return true;
}

}  // namespace cortex_m
