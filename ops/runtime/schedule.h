// Runs the schedule that a blob holds. This knows nothing of ExecuTorch.
// codegen/blob.py writes blobs, and describes their format.
#pragma once

#include "decoder.h"

namespace cortex_m {

constexpr uint32_t kMostRegions = 8, kMostAxes = 16, kMostVariables = 4096;

// These are ExecuTorch's numbers for them.
enum class Type : uint32_t { kUint8, kInt8, kInt16, kInt32, kInt64, kFloat = 6 };

constexpr int32_t size_of(Type type) {
  return type == Type::kInt64 ? 8 : type >= Type::kInt32 ? 4 : type == Type::kInt16 ? 2 : 1;
}

// An input or an output, where the schedule keeps it.
struct Port {
  uint32_t region, offset;
  Type type;
  bool is_index;
  float scale;
  int32_t zero_point;
  uint32_t rank;
  const Word *shape, *dim_order;  // in PyTorch's terms
  int32_t count;
};

// `kernel` is the one whose call is wrong, or empty.
struct Failure {
  const char *kernel = "";
  Problem problem;

  explicit operator bool() const { return problem.what != nullptr; }
};

// To use one, `open` a blob and `check` it, once. If neither fails it may `run`, any number of
// times, and will stay within the blob and its regions. The blob is read in place throughout.
class Schedule {
 public:
  Failure open(const void *blob, size_t bytes);
  // `variables` is room for `variable_count()` of them, which each run then uses too.
  Failure check(int32_t *variables);
  // Whether these can serve as its regions, given that each has its `region_bytes`.
  Failure check_regions(uint8_t *const *regions) const;
  // The first run resets the state, if it `has_state`. Later ones need the regions that it left.
  void run(uint8_t *const *regions);
  bool has_state() const { return has_state_; }

  uint32_t variable_count() const { return header_->variable_count; }
  uint32_t region_count() const { return header_->region_count; }
  uint32_t region_bytes(uint32_t region) const { return words(header_->regions)[region]; }
  uint32_t region_alignment() const { return alignment_; }
  uint32_t input_count() const { return header_->input_count; }
  uint32_t output_count() const { return header_->output_count; }
  // The inputs come first.
  Port port(uint32_t index) const;
  bool overlaps(const void *start, size_t bytes) const;

 private:
  template <bool>
  friend class Interpreter;

  struct Header {
    Word magic, version, bytes, checksum;
    Word region_count, regions;
    Word input_count, output_count, ports;
    Word task_count, tasks;
    Word variable_count, code_words, code;
  };

  const uint8_t *blob() const { return reinterpret_cast<const uint8_t *>(header_); }
  const Word *words(uint32_t offset) const {
    return reinterpret_cast<const Word *>(blob() + offset);
  }
  bool holds(uint32_t offset, uint64_t count) const;
  bool is_valid_port(uint32_t index) const;

  const Header *header_ = nullptr;
  int32_t *variables_ = nullptr;
  uint32_t alignment_ = 4;
  bool has_state_ = false, has_run_ = false;
};

}  // namespace cortex_m
