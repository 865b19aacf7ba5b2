// Runs the schedule in the file `blob` on a simulated board, on the file `inputs`. Writes its
// outputs, and then the ticks that loading and running took, and the run's bytes of stack.
#include "../ops/runtime/schedule.h"

extern "C" {
#include "board.h"
}

namespace {

constexpr uint32_t kUntouched = 0xC5A3E19B;

alignas(16) uint8_t blob[BLOB_BYTES], arena[ARENA_BYTES];
int32_t variables[cortex_m::kMostVariables];

void require(const cortex_m::Failure &failure) {
  if (!failure) return;
  for (const char *part : {failure.kernel, ": ", failure.problem.subject, ": "}) board_print(part);
  board_fail(failure.problem.what);
}

uint32_t ticks() { return *reinterpret_cast<volatile uint32_t *>(BOARD_COUNTER); }

}  // namespace

int main() {
  const int inputs = board_open("inputs", 0), outputs = board_open("outputs", 1);
  if (!board_read(board_open("blob", 0), blob, sizeof blob)) return 1;
  uint8_t *const regions[] = {arena};
  cortex_m::Schedule schedule;
  uint32_t counts[3] = {ticks()};
  require(schedule.open(blob, sizeof blob));
  require(schedule.check(variables));
  require(schedule.check_regions(regions));
  counts[0] = ticks() - counts[0];

  const uint32_t ports = schedule.input_count() + schedule.output_count();
  for (uint32_t i = 0; i < schedule.input_count(); i++) {
    const cortex_m::Port port = schedule.port(i);
    if (!board_read(inputs, arena + port.offset, port.count * size_of(port.type))) return 1;
  }
  uint32_t *stack;
  __asm__ volatile("mov %0, sp" : "=r"(stack));
  volatile uint32_t *word = board_stack_bottom;
  while (word < stack) *word++ = kUntouched;
  counts[1] = ticks();
  schedule.run(regions);
  counts[1] = ticks() - counts[1];
  for (word = board_stack_bottom; *word == kUntouched;) word++;
  counts[2] = 4 * (stack - word);

  for (uint32_t i = schedule.input_count(); i < ports; i++) {
    const cortex_m::Port port = schedule.port(i);
    board_write(outputs, arena + port.offset, port.count * size_of(port.type));
  }
  board_write(outputs, counts, sizeof counts);
  return 0;
}
