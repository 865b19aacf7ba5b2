/* Proves a port of stored in one call. The linker drops it when it is unused. Do not edit. */
#include "stored.h"

/* A stretch of a calibration sample, repeated to fill each input. */
static const int8_t pattern0[] = {
    -30,0,7,-14,-10,3,1,2,10,0,34,-3,-14,26,-13,46,-14,4,-75,5,
    41,3,-33,12,-16,-28,-15,-1,23,15,66,-17,10,21,-22,76,-18,-27,-26,62,
    2,35,-40,23,-4,-12,59,5,-14,14,-1,-46,27,5,-24,-28,22,-10,-3,-18,
    -60,5,-29,-18,44,-31,26,-22,54,-14,18,-6,17,-15,13,38,6,-22,8,-19,
    38,48,9,-9,-54,93,-51,4,-15,18,-36,-24,9,22,-13,-17,-22,29,-1,18,
    45,19,-4,17,33,-9,-21,44};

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
  digest = digest_of(stored_output(arena, 2), STORED_OUTPUT2_BYTES, digest);
  return digest == 0xA9AF5E83u ? 0 : 2;
}
