#include "ports.h"

namespace cortex_m {
namespace {

constexpr int32_t kFloatsAtOnce = 32;

// Gives the places in a tensor of a port's elements, in their stored order.
class Places {
 public:
  Places(const Port &port, const CallerTensor &tensor) : port_(port), tensor_(tensor) {}

  int64_t next() {
    const int64_t place = place_;
    for (uint32_t i = port_.rank; i-- > 0;) {
      const uint32_t axis = port_.dim_order[i];
      if (++index_[i] < tensor_.sizes[axis]) {
        place_ += tensor_.strides[axis];
        break;
      }
      place_ -= int64_t{index_[i] - 1} * tensor_.strides[axis];
      index_[i] = 0;
    }
    return place;
  }

 private:
  const Port &port_;
  const CallerTensor &tensor_;
  int32_t index_[kMostAxes] = {};
  int64_t place_ = 0;
};

bool has_shape_of(const Port &port, const CallerTensor &tensor) {
  Number last = 0;
  for (uint32_t axis = 0; axis < port.rank && tensor.rank == port.rank; axis++) {
    const int64_t size = tensor.sizes[axis], stride = tensor.strides[axis];
    if (size != port.shape[axis] || stride < 0) return false;
    last = last + (size - 1) * stride;
  }
  return tensor.rank == port.rank && (last < port.count).holds();
}

cm_quantize_layer scaling_of(const Port &port, int32_t done) {
  return {std::min(kFloatsAtOnce, port.count - done), size_of(port.type), port.scale,
          port.zero_point};
}

}  // namespace

const char *mismatch(const Schedule &schedule, uint32_t index, const CallerTensor &tensor) {
  const Port port = schedule.port(index);
  if (tensor.type == port.type) {
    Number count = 1;
    for (uint32_t axis = 0; axis < tensor.rank; axis++) count = count * tensor.sizes[axis];
    if (!(count == port.count).holds()) return "it has the wrong size";
  } else {
    const bool is_signed = port.type == Type::kInt8 || port.type == Type::kInt16;
    const bool is_index = port.is_index && index >= schedule.input_count();
    if (!is_signed || tensor.type != (is_index ? Type::kInt64 : Type::kFloat)) {
      return "it has the wrong type";
    }
    if (!has_shape_of(port, tensor)) return "it has the wrong shape";
  }
  const size_t size = size_of(tensor.type);
  if (!tensor.data || reinterpret_cast<uintptr_t>(tensor.data) % size) {
    return "it has no memory, or is not aligned";
  }
  return schedule.overlaps(tensor.data, size * port.count) ? "it overlaps the blob" : nullptr;
}

void write_input(const Port &port, uint8_t *const *regions, const CallerTensor &tensor) {
  uint8_t *const stored = regions[port.region] + port.offset;
  const int32_t size = size_of(port.type);
  if (tensor.type == port.type) {
    if (tensor.data != stored) memmove(stored, tensor.data, port.count * size);
    return;
  }
  Places places(port, tensor);
  float floats[kFloatsAtOnce];
  for (int32_t done = 0; done < port.count; done += kFloatsAtOnce) {
    const cm_quantize_layer part = scaling_of(port, done);
    for (int32_t i = 0; i < part.count; i++) {
      floats[i] = static_cast<const float *>(tensor.data)[places.next()];
    }
    cm_quantize(&part, floats, stored + done * size);
  }
}

void read_output(const Port &port, uint8_t *const *regions, const CallerTensor &tensor) {
  const uint8_t *const stored = regions[port.region] + port.offset;
  const int32_t size = size_of(port.type);
  if (tensor.type == port.type) {
    if (tensor.data != stored) memmove(tensor.data, stored, port.count * size);
    return;
  }
  Places places(port, tensor);
  if (tensor.type == Type::kInt64) {
    for (int32_t i = 0; i < port.count; i++) {
      static_cast<int64_t *>(tensor.data)[places.next()] =
          size == 1 ? reinterpret_cast<const int8_t *>(stored)[i]
                    : reinterpret_cast<const int16_t *>(stored)[i];
    }
    return;
  }
  float floats[kFloatsAtOnce];
  for (int32_t done = 0; done < port.count; done += kFloatsAtOnce) {
    const cm_quantize_layer part = scaling_of(port, done);
    cm_dequantize(&part, stored + done * size, floats);
    for (int32_t i = 0; i < part.count; i++) {
      static_cast<float *>(tensor.data)[places.next()] = floats[i];
    }
  }
}

}  // namespace cortex_m
