#include "arguments.h"

#include <executorch/runtime/platform/log.h>

#include <algorithm>

namespace cortex_m {

bool Tensor::has_shape(std::initializer_list<int64_t> shape) const {
  return std::equal(shape.begin(), shape.end(), sizes, sizes + rank);
}

bool Arguments::require(bool holds, [[maybe_unused]] const char *what,
                        [[maybe_unused]] const char *subject,
                        [[maybe_unused]] std::string_view detail) {
  if (!holds && ok_) {
    ok_ = false;
    ET_LOG(Error, "%s: %s%s%s%s%.*s", name_, subject, *subject ? ": " : "", what,
           detail.empty() ? "" : ", ", static_cast<int>(detail.size()), detail.data());
    context_.fail(executorch::runtime::Error::InvalidArgument);
  }
  return ok_;
}

EValue &Arguments::next() {
  return require(position_ < stack_.size(), "too few arguments") ? *stack_[position_++] : missing_;
}

Tensor Arguments::to_tensor(const executorch::aten::Tensor &tensor, bool contiguous) {
  Tensor result;
  result.data = tensor.mutable_data_ptr();
  result.element_bytes = tensor.element_size();
  result.rank = tensor.dim();
  result.sizes = tensor.sizes().data();
  result.dim_order = tensor.dim_order().data();
  int64_t count = 1;
  for (int32_t i = 0, previous = -1; i < result.rank && ok_; i++) {
    count *= result.sizes[i];
    require(count > 0 && count <= kMostElements, "a tensor is empty or too large");
    if (result.size(result.dim_order[i]) == 1) continue;
    require(!contiguous || result.dim_order[i] > previous, "a tensor is not contiguous");
    previous = result.dim_order[i];
  }
  result.count = static_cast<int32_t>(count);
  require(result.data && reinterpret_cast<uintptr_t>(result.data) % result.element_bytes == 0,
          "a tensor has no memory, or is not aligned");
  if (!ok_) return {};
  allow(result.data, result.bytes());
  return result;
}

Tensor Arguments::tensor(ScalarType type, bool contiguous) {
  EValue &value = next();
  const bool matches = value.isTensor() && value.toTensor().scalar_type() == type;
  if (!require(matches, "a tensor is missing, or has the wrong type")) return {};
  return to_tensor(value.toTensor(), contiguous);
}

Tensor Arguments::optional_tensor(ScalarType type) {
  if (position_ >= stack_.size() || !stack_[position_]->isNone()) return tensor(type);
  position_++;
  return {};
}

Tensor Arguments::integer_tensor() {
  const bool wide = position_ < stack_.size() && stack_[position_]->isTensor() &&
                    stack_[position_]->toTensor().scalar_type() == ScalarType::Short;
  return tensor(wide ? ScalarType::Short : ScalarType::Char);
}

int64_t Arguments::wide_integer() {
  EValue &value = next();
  return require(value.isInt(), "an integer is missing") ? value.toInt() : 0;
}

int32_t Arguments::integer(int32_t min, int32_t max) {
  const int64_t value = wide_integer();
  return require(value >= min && value <= max, "an integer is out of range") ? value : min;
}

float Arguments::real() {
  EValue &value = next();
  return require(value.isDouble(), "a number is missing") ? value.toDouble() : 1;
}

std::string_view Arguments::text() {
  EValue &value = next();
  return require(value.isString(), "a string is missing") ? value.toString() : "";
}

int32_t Arguments::integers(int32_t *into, int32_t most, int32_t min, int32_t max) {
  EValue &value = next();
  if (!require(value.isIntList(), "a list is missing")) return 0;
  int32_t count = 0;
  for (const int64_t item : value.toIntList()) {
    if (!require(count < most && item >= min && item <= max, "a list is out of range")) break;
    into[count++] = static_cast<int32_t>(item);
  }
  return count;
}

cm_scaling Arguments::scaling() {
  const auto v = integers<5>();
  return {v[0], v[1], v[2], v[3], v[4]};
}

cm_add_parameters to_add(const int32_t *v) {
  return {v[0],
          v[1],
          v[2],
          v[3],
          {v[4], v[5], v[6], v[7]},
          {v[8], v[9], v[10], v[11]},
          {v[12], v[13], v[14], v[15], v[16]}};
}

cm_rescale_fn *Arguments::to_rescale(int32_t kind) {
  cm_rescale_fn *const kinds[] = {cm_rescale_any, cm_rescale_clamped, cm_rescale_signed,
                                  cm_rescale_relu};
  return require(kind >= 0 && kind < 4, "unknown rescaling") ? kinds[kind] : nullptr;
}

void Arguments::allow(const void *array, size_t bytes) {
  if (array_count_ < std::size(arrays_)) arrays_[array_count_++] = {array, bytes};
}

void Arguments::call(std::string_view kernel, const void *layer,
                     std::initializer_list<Operand> operands, std::string_view detail) {
  if (!ok_) return;
  const Function &function = *find(kFunctions, id_of(kernel.data(), kernel.size()));
  Argument checked[kMostArguments];
  intptr_t values[kMostArguments];
  std::copy(operands.begin(), operands.end(), checked);
  for (size_t i = 0; i < operands.size(); i++) values[i] = static_cast<intptr_t>(checked[i].value);
  Checker checker(arrays_, array_count_);
  if (function.check_layer(checker, layer) && function.check_arguments(checker, layer, checked)) {
    function.run(layer, values);
  } else {
    require(false, checker.problem().what, checker.problem().subject, detail);
  }
}

}  // namespace cortex_m
