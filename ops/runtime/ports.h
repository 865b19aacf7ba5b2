// Moves a caller's tensors into and out of a schedule's ports.
#pragma once

#include "schedule.h"

namespace cortex_m {

// Strides are in elements.
struct CallerTensor {
  void *data;
  Type type;
  uint32_t rank;
  const int32_t *sizes, *strides;
};

// A tensor of the port's own type holds its elements as they are stored. A float one has PyTorch's
// shape, in any dim order, and so has an int64 one, which only an index output can fill.
// Returns what is wrong, or NULL.
const char *mismatch(const Schedule &schedule, uint32_t port, const CallerTensor &tensor);

// For a tensor with no mismatch.
void write_input(const Port &port, uint8_t *const *regions, const CallerTensor &tensor);
void read_output(const Port &port, uint8_t *const *regions, const CallerTensor &tensor);

}  // namespace cortex_m
