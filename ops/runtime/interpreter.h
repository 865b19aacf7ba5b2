// Walks a schedule's statements. A dry run and a real one take the same path through the same code,
// since no expression depends on the model's data: so what the first proves holds for the second.
#pragma once

#include "schedule.h"

namespace cortex_m {

template <bool kDry>
class Interpreter {
 public:
  // A dry one needs the `checker`, and a real one the `regions` and whether it `resets` the state.
  Interpreter(const Schedule &schedule, Checker *checker, uint8_t *const *regions, bool resets)
      : schedule_(schedule), checker_(checker), regions_(regions), resets_(resets) {}

  bool check_tasks();
  bool run();
  // The kernel that was being checked when that failed, or "".
  const char *kernel() const { return kernel_; }
  bool has_state() const { return has_state_; }

 private:
  struct Task {
    const Function *function;
    const void *layer;
  };

  bool fail(const char *what);
  bool spend(int32_t steps) { return !kDry || checker_->spend(steps); }
  bool has_failed() const { return kDry && failed_; }
  uint32_t word();
  const Word *end_of_next(uint32_t words);
  bool evaluate(int32_t &result);
  bool variable(int32_t *&result);
  bool argument(bool is_integer, Argument &checked, intptr_t &real);
  bool decode(Decoder &decoder, uint32_t index, Task &task);

  bool block(const Word *end, int32_t depth);
  bool statement(int32_t depth);
  bool loop(int32_t depth);
  bool reset(int32_t depth);
  bool slide();
  bool move();
  bool check_invocation();
  bool invoke();

  const Schedule &schedule_;
  Checker *const checker_;
  uint8_t *const *const regions_;
  const bool resets_;
  const Word *next_ = nullptr, *end_ = nullptr;
  bool failed_ = false, has_state_ = false;
  const char *kernel_ = "";
};

}  // namespace cortex_m
