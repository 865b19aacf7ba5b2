#include "interpreter.h"

#include "../../kernels/include/cm_rows.h"

// Keeps what only one statement needs out of the frames that a kernel runs on top of.
#define OWN_FRAME __attribute__((noinline))

namespace cortex_m {
namespace {

// codegen/blob.py has the same numbers, and says what follows each.
enum Statement : uint32_t { kStep, kInvoke, kSlide, kAssign, kIfPositive, kLoop, kMove, kReset };
enum Place : uint32_t { kNull, kInteger, kInRegion, kInConstant };
enum Operation : uint32_t {
  kNumber,
  kVariable,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kShiftRight,
  kMin,
  kMax
};

constexpr int32_t kDeepestBlock = 8, kDeepestExpression = 16;
// About as long as that many simple statements take to check.
constexpr int32_t kStepsPerInvocation = 64;

// Something outside int32 if it has no value.
inline int64_t compute(uint32_t operation, int32_t a, int32_t b) {
  switch (operation) {
    case kAdd:
      return int64_t{a} + b;
    case kSubtract:
      return int64_t{a} - b;
    case kMultiply:
      return int64_t{a} * b;
    case kDivide:
      return a >= 0 && b > 0 ? a / b : INT64_MAX;
    case kShiftRight:
      return b >= 0 && b < 32 ? a >> b : INT64_MAX;
    case kMin:
      return std::min(a, b);
    case kMax:
      return std::max(a, b);
    default:
      return INT64_MAX;
  }
}

// In a dry run each region, and then the blob, has a space of addresses to itself.
int64_t address_in(uint32_t space, int64_t offset) { return (int64_t{space + 1} << 32) + offset; }

}  // namespace

template <bool kDry>
bool Interpreter<kDry>::fail(const char *what) {
  failed_ = true;
  if (kDry) checker_->fail("a statement", what);
  return false;
}

template <bool kDry>
uint32_t Interpreter<kDry>::word() {
  return !kDry || next_ < end_ ? *next_++ : fail("it is cut short");
}

template <bool kDry>
const Word *Interpreter<kDry>::end_of_next(uint32_t words) {
  if (!kDry || words <= static_cast<size_t>(end_ - next_)) return next_ + words;
  fail("it is cut short");
  return next_;
}

template <bool kDry>
bool Interpreter<kDry>::variable(int32_t *&result) {
  const uint32_t index = word();
  if (kDry && index >= schedule_.variable_count()) return fail("it names no variable");
  result = schedule_.variables_ + index;
  return true;
}

template <bool kDry>
OWN_FRAME bool Interpreter<kDry>::evaluate(int32_t &result) {
  int32_t stack[kDeepestExpression], depth = 0;
  const Word *const end = end_of_next(word());
  if (!spend(end - next_)) return false;
  stack[0] = 0;
  while (next_ < end) {
    const uint32_t operation = word();
    if (operation > kVariable) {
      depth--;
      if (kDry && depth < 1) return fail("an expression is malformed");
      const int64_t value = compute(operation, stack[depth - 1], stack[depth]);
      if (kDry && (value < INT32_MIN || value > INT32_MAX)) return fail("an expression overflows");
      stack[depth - 1] = static_cast<int32_t>(value);
      continue;
    }
    if (kDry && depth == kDeepestExpression) return fail("an expression is too deep");
    int32_t *named = nullptr;
    if (operation == kVariable && !variable(named)) return false;
    stack[depth++] = named ? *named : static_cast<int32_t>(word());
  }
  if (kDry && (depth != 1 || next_ != end)) return fail("an expression is malformed");
  result = stack[0];
  return !has_failed();
}

template <bool kDry>
inline bool Interpreter<kDry>::argument(bool is_integer, Argument &checked, intptr_t &real) {
  const uint32_t place = word();
  if (kDry && (place > kInConstant || is_integer != (place == kInteger))) {
    return fail("an argument is of the wrong kind");
  }
  checked = {};
  real = 0;
  if (place == kNull) return !has_failed();
  const uint32_t where = place == kInteger ? 0 : word();
  uint32_t bytes = place == kInConstant ? word() : 0;
  int32_t value = 0;
  if (!evaluate(value)) return false;
  if (place == kInteger) {
    checked.value = real = value;
    return true;
  }
  if (place == kInRegion) {
    if (kDry && where >= schedule_.region_count()) return fail("it names no region");
    bytes = schedule_.region_bytes(where);
  } else if (kDry && uint64_t{where} + bytes > schedule_.header_->bytes) {
    return fail("a constant lies outside the blob");
  }
  if (kDry && (value < 0 || static_cast<uint32_t>(value) > bytes))
    return fail("an address is out of range");
  if (place == kInRegion) {
    checked.value = address_in(where, value);
    checked.is_writable = true;
    if (!kDry) real = reinterpret_cast<intptr_t>(regions_[where] + value);
  } else {
    real = reinterpret_cast<intptr_t>(schedule_.blob() + where + value);
    checked.value = address_in(kMostRegions,
                               reinterpret_cast<uintptr_t>(schedule_.blob()) % 16 + where + value);
  }
  checked.room = bytes - value;
  return true;
}

template <bool kDry>
bool Interpreter<kDry>::decode(Decoder &decoder, uint32_t index, Task &task) {
  if (index >= schedule_.header_->task_count) return fail("it names no task");
  const Word *const stored = schedule_.words(schedule_.header_->tasks) + 2 * index;
  task.function = decoder.named(kFunctions, stored[0]);
  task.layer = task.function ? task.function->decode(decoder, stored[1]) : nullptr;
  if (!kDry) return true;
  if (task.function) kernel_ = decoder.name_at(stored[0]);
  if (const Problem &problem = decoder.problem(); problem.what) {
    return checker_->fail(problem.subject, problem.what);
  }
  return checker_->is_given("a task's structure", task.layer);
}

template <bool kDry>
bool Interpreter<kDry>::check_tasks() {
  for (uint32_t index = 0; index < schedule_.header_->task_count; index++) {
    Decoder decoder(schedule_.blob(), schedule_.header_->bytes);
    Task task = {};
    if (!spend(kStepsPerInvocation) || !decode(decoder, index, task) ||
        !task.function->check_layer(*checker_, task.layer)) {
      return false;
    }
    kernel_ = "";
  }
  return true;
}

template <bool kDry>
OWN_FRAME bool Interpreter<kDry>::check_invocation() {
  Decoder decoder(schedule_.blob(), schedule_.header_->bytes);
  Task task = {};
  if (!spend(kStepsPerInvocation) || !decode(decoder, word(), task)) return false;
  Argument arguments[kMostArguments];
  for (uint32_t i = 0; i < task.function->argument_count; i++) {
    intptr_t unused;
    if (!argument(task.function->integer_arguments >> i & 1, arguments[i], unused)) return false;
  }
  if (!task.function->check_arguments(*checker_, task.layer, arguments)) return false;
  kernel_ = "";
  return true;
}

template <bool kDry>
OWN_FRAME bool Interpreter<kDry>::invoke() {
  Decoder decoder(schedule_.blob(), schedule_.header_->bytes);
  Task task = {};
  if (!decode(decoder, word(), task)) return false;
  intptr_t arguments[kMostArguments];
  for (uint32_t i = 0; i < task.function->argument_count; i++) {
    Argument unused;
    argument(task.function->integer_arguments >> i & 1, unused, arguments[i]);
  }
  task.function->run(task.layer, arguments);
  return true;
}

template <bool kDry>
OWN_FRAME bool Interpreter<kDry>::slide() {
  Argument buffer;
  intptr_t start = 0;
  int32_t row_bytes = 0, dropped = 0, kept = 0;
  if (!argument(false, buffer, start) || !evaluate(row_bytes) || !evaluate(dropped) ||
      !evaluate(kept)) {
    return false;
  }
  if (row_bytes <= 0 || dropped <= 0 || kept <= 0) return true;
  if (kDry) {
    const Number bytes = (Number(dropped) + kept) * row_bytes;
    return checker_->operand("a line buffer", buffer, Use::kWritten, bytes, 1);
  }
  cm_slide(reinterpret_cast<int8_t *>(start), row_bytes, dropped, kept);
  return true;
}

template <bool kDry>
OWN_FRAME bool Interpreter<kDry>::move() {
  Argument target, source;
  intptr_t to = 0, from = 0;
  int32_t bytes = 0;
  if (!argument(false, target, to) || !argument(false, source, from) || !evaluate(bytes)) {
    return false;
  }
  if (bytes <= 0) return true;
  if (kDry) {
    return checker_->operand("a state", target, Use::kWritten, bytes, 1) &&
           checker_->operand("a state's new value", source, Use::kRead, bytes, 1);
  }
  cm_move(reinterpret_cast<int8_t *>(to), reinterpret_cast<const int8_t *>(from), bytes);
  return true;
}

// It runs in some calls only, so the variables must not tell the rest of the code whether it did.
template <bool kDry>
bool Interpreter<kDry>::reset(int32_t depth) {
  const Word *const end = end_of_next(word());
  has_state_ = true;
  if ((kDry || resets_) && !block(end, depth + 1)) return false;
  next_ = end;
  std::fill_n(schedule_.variables_, schedule_.variable_count(), 0);
  return spend(schedule_.variable_count());
}

template <bool kDry>
bool Interpreter<kDry>::loop(int32_t depth) {
  int32_t *counter = nullptr;
  if (!variable(counter)) return false;
  uint32_t value = word();
  const uint32_t step = word(), count = word();
  const Word *const end = end_of_next(word()), *const body = next_;
  for (uint32_t turn = 0; turn < count; turn++, value += step) {
    *counter = static_cast<int32_t>(value);
    next_ = body;
    if (!block(end, depth + 1)) return false;
  }
  next_ = end;
  return true;
}

template <bool kDry>
bool Interpreter<kDry>::statement(int32_t depth) {
  int32_t value = 0, *assigned = nullptr;
  switch (word()) {
    case kStep:
      std::fill_n(schedule_.variables_, schedule_.variable_count(), 0);
      return spend(schedule_.variable_count());
    case kInvoke:
      return kDry ? check_invocation() : invoke();
    case kSlide:
      return slide();
    case kAssign:
      return variable(assigned) && evaluate(*assigned);
    case kIfPositive: {
      if (!evaluate(value)) return false;
      const Word *const end = end_of_next(word());
      if (value > 0) return block(end, depth + 1);
      next_ = end;
      return true;
    }
    case kLoop:
      return loop(depth);
    case kMove:
      return move();
    case kReset:
      return reset(depth);
    default:
      return fail("it is of no known kind");
  }
}

template <bool kDry>
bool Interpreter<kDry>::block(const Word *end, int32_t depth) {
  if (depth > kDeepestBlock) return fail("it is nested too deeply");
  if (has_failed() || !spend(1)) return false;
  while (next_ < end) {
    if (!spend(1) || !statement(depth) || has_failed()) return false;
  }
  return next_ == end || fail("it runs past its block");
}

template <bool kDry>
bool Interpreter<kDry>::run() {
  std::fill_n(schedule_.variables_, schedule_.variable_count(), 0);
  next_ = schedule_.words(schedule_.header_->code);
  end_ = next_ + schedule_.header_->code_words;
  return block(end_, 0);
}

template class Interpreter<true>;
template bool Interpreter<false>::run();

}  // namespace cortex_m
