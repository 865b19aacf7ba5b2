/* Proves a port of stored in one call. The linker drops it when it is unused. Do not edit. */
#include "stored.h"

/* A stretch of a calibration sample, repeated to fill each input. */
static const int8_t pattern0[] = {
    2,-47,2,13,9,5,31,-4,-41,-48,-14,-59,-10,-5,-36,-1,-29,-80,-12,-13,
    -24,-49,-10,-12,-58,-23,-14,-38,-23,39,-47,-45,-15,-27,-29,-16,-68,-31,-75,-23,
    -49,13,18,-55,33,-39,-15,-71,-26,-49,-115,-9,5,2,-2,-16,25,-47,-18,-44,
    -21,36,17,-34,-13,-8,-15,18,-39,-18,-22,-20,13,-8,-78,-19,-9,-12,-9,-49,
    -58,-24,-71,-47,-25,54,-17,14,-25,7,36,10,-39,25,-44,29,-52,92,15,-27,
    31,-33,-26,-46,-53,-119,-19,-11};

static void fill(void *input, uint32_t bytes, const int8_t *pattern, uint32_t length) {
  for (uint32_t i = 0, at = 0; i < bytes; i++, at = at + 1 < length ? at + 1 : 0) {
    ((int8_t *)input)[i] = pattern[at];
  }
}

/* FNV-1a */
static uint32_t digest_of(const void *output, uint32_t bytes, uint32_t digest) {
  for (uint32_t i = 0; i < bytes; i++) digest = (digest ^ ((const uint8_t *)output)[i]) * 0x01000193u;
  return digest;
}

int stored_self_test(void *arena) {
  uint32_t digest = 0x811C9DC5u;
  if (!arena) return 1;
  fill(stored_input(arena, 0), STORED_INPUT0_BYTES, pattern0, sizeof pattern0);
  if (stored_run(arena) != 0) return 1;
  digest = digest_of(stored_output(arena, 0), STORED_OUTPUT0_BYTES, digest);
  digest = digest_of(stored_output(arena, 1), STORED_OUTPUT1_BYTES, digest);
  return digest == 0xDC528BD8u ? 0 : 2;
}
