// Reads a cm:: operator's arguments in schema order. The operator checks their types and shapes and
// fills in its kernel's structure, which `call` then holds to the kernel's description.
#pragma once

#include <executorch/runtime/core/evalue.h>
#include <executorch/runtime/kernel/kernel_runtime_context.h>
#include <executorch/runtime/kernel/operator_registry.h>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "kernel_table.h"

namespace cortex_m {

using executorch::aten::ScalarType;
using executorch::runtime::EValue;
using executorch::runtime::KernelRuntimeContext;
using executorch::runtime::Span;

// Kernels index with 32 bits, and multiply offsets by small factors.
constexpr int64_t kMostElements = 1 << 28;

// An argument that failed its check reads as this: empty, and never given to a kernel.
struct Tensor {
  void *data = nullptr;
  int32_t count = 0, element_bytes = 1, rank = 0;
  const int32_t *sizes = nullptr;
  const uint8_t *dim_order = nullptr;

  int32_t size(int32_t axis) const {
    if (axis < 0) axis += rank;
    return axis >= 0 && axis < rank ? sizes[axis] : 1;
  }
  int32_t bytes() const { return count * element_bytes; }
  bool has_shape(std::initializer_list<int64_t> shape) const;
  template <typename T = int8_t>
  T *as() const {
    return static_cast<T *>(data);
  }
};

// A kernel's argument. An empty tensor is NULL.
struct Operand : Argument {
  Operand(int32_t integer) { value = integer; }
  Operand(const Tensor &tensor) {
    value = reinterpret_cast<uintptr_t>(tensor.data);
    room = tensor.bytes();
    is_writable = true;
  }
};

class Arguments {
 public:
  Arguments(KernelRuntimeContext &context, Span<EValue *> stack, const char *name)
      : context_(context), stack_(stack), name_(name) {}

  // Records the first failure, and returns whether there has been none.
  bool require(bool holds, const char *what, const char *subject = "",
               std::string_view detail = "");
  bool ok() const { return ok_; }

  EValue &next();
  Tensor to_tensor(const executorch::aten::Tensor &tensor, bool contiguous = true);
  Tensor tensor(ScalarType type = ScalarType::Char, bool contiguous = true);
  Tensor optional_tensor(ScalarType type = ScalarType::Char);
  Tensor integer_tensor();  // int8 or int16
  Tensor scratch() { return tensor(ScalarType::Byte); }

  int32_t integer(int32_t min = INT32_MIN, int32_t max = INT32_MAX);
  int64_t wide_integer();
  float real();
  std::string_view text();
  // Returns how many there were.
  int32_t integers(int32_t *into, int32_t most, int32_t min = INT32_MIN, int32_t max = INT32_MAX);
  template <size_t N>
  std::array<int32_t, N> integers(int32_t min = INT32_MIN, int32_t max = INT32_MAX) {
    std::array<int32_t, N> values{};
    require(integers(values.data(), N, min, max) == N, "a list has the wrong length");
    return values;
  }

  cm_scaling scaling();
  cm_rescale_fn *to_rescale(int32_t kind);

  // Lets a structure point here, as it may to the tensors that have been read.
  void allow(const void *array, size_t bytes);
  // Runs the kernel, unless something is wrong. `detail` goes after the message if so.
  void call(std::string_view kernel, const void *layer, std::initializer_list<Operand> operands,
            std::string_view detail = "");

 private:
  KernelRuntimeContext &context_;
  Span<EValue *> stack_;
  const char *name_;
  size_t position_ = 0;
  bool ok_ = true;
  EValue missing_;
  Memory arrays_[16];
  size_t array_count_ = 0;
};

// From the 17 numbers of its fields.
cm_add_parameters to_add(const int32_t *values);

inline cm_span_fn *add_span(const cm_add_parameters &add) {
  return add.shift ? cm_span_add_short : cm_span_add_long;
}

// Defines and registers the out variant of cm::name. Its body gets `Arguments &a`.
#define CM_OPERATOR(name)                                                                \
  static void run_##name(Arguments &a);                                                  \
  static const auto registered_##name =                                                  \
      executorch::runtime::register_kernel(executorch::runtime::Kernel(                  \
          "cm::" #name ".out", [](KernelRuntimeContext &context, Span<EValue *> stack) { \
            Arguments a(context, stack, "cm::" #name);                                   \
            run_##name(a);                                                               \
          }));                                                                           \
  static void run_##name(Arguments &a)

}  // namespace cortex_m
