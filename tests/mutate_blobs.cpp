// Changes words of the blobs in the file `blobs`, repairs their checksums, and runs those that the
// runtime accepts. It is meant for AddressSanitizer. Prints how many ran and how many were refused.
//
// The file has, for each blob: its words, the number of mutants, whether its regions may be
// resized, the number of words that may change, those words' indices, and the blob.
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "../ops/runtime/ports.h"

namespace {

using cortex_m::Schedule;
using Blob = std::vector<uint32_t>;

constexpr size_t kChecksum = 3, kRegionCount = 4, kRegions = 5;
constexpr uint32_t kLargestRegion = 1 << 15;

std::mt19937 generator(1);

uint32_t below(uint32_t end) { return generator() % end; }

__attribute__((no_sanitize("address"))) void repair_checksum(Blob &blob) {
  static uint32_t table[256];
  for (uint32_t i = 1; !table[255]; i++) {
    table[i] = i;
    for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xEDB88320;
  }
  const uint8_t *const bytes = reinterpret_cast<const uint8_t *>(blob.data());
  uint32_t sum = ~0u;
  for (size_t i = 16, end = 4 * blob.size(); i < end; i++) {
    sum = sum >> 8 ^ table[(sum ^ bytes[i]) & 255];
  }
  blob[kChecksum] = ~sum;
}

struct Loaded {
  explicit Loaded(Blob &blob) {
    repair_checksum(blob);
    if (schedule.open(blob.data(), 4 * blob.size())) return;
    variables.resize(schedule.variable_count());
    is_accepted = !schedule.check(variables.data());
  }

  Schedule schedule;
  std::vector<int32_t> variables;
  bool is_accepted = false;
};

// From a blob that is accepted, moves one word towards `target` for as long as it still is.
void push(Blob &blob, size_t index, int64_t target, int64_t step) {
  const int64_t start = static_cast<int32_t>(blob[index]), sign = target < start ? -step : step;
  const auto accepts = [&](int64_t steps) {
    blob[index] = start + sign * steps;
    return Loaded(blob).is_accepted;
  };
  int64_t good = 0, bad = std::abs(target - start) / step + 1;
  if (bad > 1 && !accepts(1)) bad = 1;
  while (bad - good > 1) {
    const int64_t middle = (good + bad) / 2;
    (accepts(middle) ? good : bad) = middle;
  }
  blob[index] = start + sign * good;
}

void mutate(Blob &blob, const Blob &places) {
  const size_t index = places[below(places.size())];
  const uint32_t extremes[] = {0, 1, ~0u, 1u << 16, 1u << 28, (1u << 31) - 1, 1u << 31};
  switch (below(8)) {
    case 0:
      blob[index] = extremes[below(7)];
      break;
    case 1:
      blob[index] ^= 1u << below(32);
      break;
    case 2:
      blob[index] = blob[places[below(places.size())]];
      break;
    case 3:
      push(blob, index, below(2) ? 4 * blob.size() : -64, below(2) ? 4 : 1);
      break;
    case 4:
      push(blob, index, below(2) ? INT32_MAX : 0, below(2) ? 8 : 1);
      break;
    default:
      blob[index] += (below(9) - 4) * (below(3) ? 1 : 4);
  }
}

// Each region comes from malloc, with exactly its size.
void run(Schedule &schedule) {
  uint8_t *regions[cortex_m::kMostRegions];
  for (uint32_t i = 0; i < schedule.region_count(); i++) {
    if (schedule.region_bytes(i) > kLargestRegion) return;
  }
  for (uint32_t i = 0; i < schedule.region_count(); i++) {
    regions[i] = static_cast<uint8_t *>(malloc(schedule.region_bytes(i)));
    uint32_t noise = generator();
    for (uint32_t at = 0, end = schedule.region_bytes(i); at < end; at++) {
      regions[i][at] = (noise = noise * 1664525 + 1013904223) >> 24;
    }
  }
  if (schedule.check_regions(regions)) abort();
  schedule.run(regions);
  for (uint32_t i = 0; i < schedule.input_count() + schedule.output_count(); i++) {
    const cortex_m::Port port = schedule.port(i);
    std::vector<int32_t> sizes(port.shape, port.shape + port.rank), strides(port.rank, 1);
    for (uint32_t axis = port.rank; axis-- > 1;) strides[axis - 1] = strides[axis] * sizes[axis];
    std::vector<float> floats(port.count);
    const cortex_m::CallerTensor tensor = {floats.data(), cortex_m::Type::kFloat, port.rank,
                                           sizes.data(), strides.data()};
    if (cortex_m::mismatch(schedule, i, tensor)) continue;
    cortex_m::read_output(port, regions, tensor);
    cortex_m::write_input(port, regions, tensor);
  }
  for (uint32_t i = 0; i < schedule.region_count(); i++) free(regions[i]);
}

Blob read_words(FILE *file, size_t count) {
  Blob words(count);
  words.resize(fread(words.data(), 4, count, file));
  return words;
}

}  // namespace

int main() {
  FILE *const file = fopen("blobs", "rb");
  int ran = 0, refused = 0;
  for (Blob counts; (counts = read_words(file, 4)).size() == 4;) {
    const uint32_t words = counts[0], mutants = counts[1], is_resized = counts[2];
    const Blob places = read_words(file, counts[3]);
    Blob original = read_words(file, words);
    if (!Loaded(original).is_accepted) return fputs("a sound blob was refused\n", stderr), 1;
    const size_t first = original[kRegions] / 4, end = first + original[kRegionCount] * is_resized;
    for (uint32_t mutant = 0; mutant < mutants; mutant++) {
      // Regions start with room to spare, and then shrink to the least that is accepted.
      Blob blob = original;
      for (size_t region = first; region < end; region++) blob[region] = kLargestRegion;
      for (int changes = 1 + below(3); changes > 0; changes--) mutate(blob, places);
      if (!Loaded(blob).is_accepted) {
        refused++;
        continue;
      }
      for (size_t region = first; region < end; region++) {
        blob[region] = original[region];
        if (!Loaded(blob).is_accepted) blob[region] = kLargestRegion;
        push(blob, region, 0, 1);
      }
      if (Loaded loaded(blob); loaded.is_accepted) run(loaded.schedule), ran++;
    }
  }
  printf("%d %d\n", ran, refused);
}
