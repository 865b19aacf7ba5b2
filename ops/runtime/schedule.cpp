#include "schedule.h"

#include "interpreter.h"

namespace cortex_m {
namespace {

constexpr uint32_t kMagic = 'C' | 'M' << 8 | 'S' << 16 | 'B' << 24;
constexpr uint32_t kVersion = 1;
constexpr uint32_t kUnsummedBytes = 16, kMostPorts = 1 << 16;

struct StoredPort {
  Word region, offset, type, is_index, scale, zero_point, rank, shape, dim_order;
};

// zlib's CRC-32, four bits at a time.
uint32_t checksum(const uint8_t *bytes, size_t count) {
  struct Table {
    constexpr Table() {
      for (uint32_t i = 0; i < 16; i++) {
        rows[i] = i;
        for (int bit = 0; bit < 4; bit++) rows[i] = rows[i] >> 1 ^ (rows[i] & 1) * 0xEDB88320;
      }
    }
    uint32_t rows[16] = {};
  };
  static constexpr Table kTable;
  uint32_t sum = ~0u;
  for (size_t i = 0; i < count; i++) {
    sum ^= bytes[i];
    sum = sum >> 4 ^ kTable.rows[sum & 15];
    sum = sum >> 4 ^ kTable.rows[sum & 15];
  }
  return ~sum;
}

Failure bad_blob(const char *what) { return {"", {"the blob", what}}; }

bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(a), second = reinterpret_cast<uintptr_t>(b);
  return first < second ? second - first < a_bytes && b_bytes : first - second < b_bytes && a_bytes;
}

}  // namespace

bool Schedule::holds(uint32_t offset, uint64_t count) const {
  return offset % 4 == 0 && offset + 4 * count <= header_->bytes;
}

Port Schedule::port(uint32_t index) const {
  const StoredPort &stored = reinterpret_cast<const StoredPort *>(words(header_->ports))[index];
  Port port = {stored.region,
               stored.offset,
               static_cast<Type>(stored.type),
               stored.is_index != 0,
               Decoder::real(stored.scale),
               static_cast<int32_t>(stored.zero_point),
               stored.rank,
               words(stored.shape),
               words(stored.dim_order),
               1};
  for (uint32_t axis = 0; axis < port.rank; axis++) port.count *= port.shape[axis];
  return port;
}

bool Schedule::is_valid_port(uint32_t index) const {
  const StoredPort &port = reinterpret_cast<const StoredPort *>(words(header_->ports))[index];
  const auto type = static_cast<Type>(port.type);
  const auto zero_point = static_cast<int32_t>(port.zero_point);
  if (port.region >= region_count() || type > Type::kInt32 || port.offset % size_of(type) ||
      zero_point < INT16_MIN || zero_point > INT16_MAX || port.rank > kMostAxes ||
      !holds(port.shape, port.rank) || !holds(port.dim_order, port.rank)) {
    return false;
  }
  Number bytes = size_of(type);
  uint32_t axes_seen = 0;
  for (uint32_t i = 0; i < port.rank; i++) {
    const uint32_t axis = words(port.dim_order)[i];
    if (axis >= port.rank || axes_seen >> axis & 1) return false;
    axes_seen |= 1u << axis;
    bytes = bytes * words(port.shape)[axis];
  }
  return (bytes > 0 && bytes + port.offset <= region_bytes(port.region)).holds();
}

Failure Schedule::open(const void *blob, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(blob) % 4) {
    return bad_blob("it is not aligned; align the .pte itself to 16 bytes");
  }
  const Header &header = *(header_ = static_cast<const Header *>(blob));
  if (bytes < sizeof header || header.magic != kMagic) return bad_blob("it is damaged");
  if (header.version != kVersion) return bad_blob("a later cortex_m wrote it; upgrade the runtime");
  if (header.bytes < sizeof header || header.bytes > bytes || header.bytes > kMostBytes ||
      header.checksum != checksum(this->blob() + kUnsummedBytes, header.bytes - kUnsummedBytes)) {
    return bad_blob("it is truncated or damaged");
  }
  const uint64_t ports = uint64_t{header.input_count} + header.output_count;
  if (header.region_count > kMostRegions || !holds(header.regions, header.region_count) ||
      ports > kMostPorts || !holds(header.ports, ports * sizeof(StoredPort) / 4) ||
      !holds(header.tasks, uint64_t{2} * header.task_count) ||
      header.variable_count > kMostVariables || !holds(header.code, header.code_words)) {
    return bad_blob("a table is out of range");
  }
  for (uint32_t region = 0; region < region_count(); region++) {
    if (region_bytes(region) > kMostBytes) return bad_blob("a region is too large");
  }
  for (uint32_t index = 0; index < ports; index++) {
    if (!is_valid_port(index)) return bad_blob("an input or an output is out of range");
  }
  return {};
}

Failure Schedule::check(int32_t *variables) {
  variables_ = variables;
  const Memory constants = {blob(), header_->bytes};
  Checker checker(&constants, 1);
  Interpreter<true> interpreter(*this, &checker, nullptr, false);
  if (!interpreter.check_tasks() || !interpreter.run()) {
    return {interpreter.kernel(), checker.problem()};
  }
  has_state_ = interpreter.has_state();
  alignment_ = checker.strictest_alignment();
  return {};
}

bool Schedule::overlaps(const void *start, size_t bytes) const {
  return overlap(start, bytes, blob(), header_->bytes);
}

Failure Schedule::check_regions(uint8_t *const *regions) const {
  for (uint32_t i = 0; i < region_count(); i++) {
    const uint32_t bytes = region_bytes(i);
    if (bytes && (!regions[i] || reinterpret_cast<uintptr_t>(regions[i]) % alignment_)) {
      return {"", {"the arena", "it has no memory, or is not aligned to 16 bytes"}};
    }
    bool is_apart = !overlaps(regions[i], bytes);
    for (uint32_t j = 0; j < i; j++) {
      is_apart &= !overlap(regions[i], bytes, regions[j], region_bytes(j));
    }
    if (!is_apart) return {"", {"the arena", "it overlaps the blob, or another region"}};
  }
  return {};
}

void Schedule::run(uint8_t *const *regions) {
  Interpreter<false>(*this, nullptr, regions, !has_run_).run();
  has_run_ = true;
}

}  // namespace cortex_m
