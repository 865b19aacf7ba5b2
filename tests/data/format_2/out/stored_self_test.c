/* Proves a port of stored in one call. The linker drops it when it is unused. Do not edit. */
#include "stored.h"

/* A stretch of a calibration sample, repeated to fill each input. */
static const int8_t pattern0[] = {
    -11,0,17,-15,27,-22,-14,23,-38,25,85,8,-8,17,49,0,66,15,27,78,
    46,39,14,15,-13,-12,53,3,14,34,23,9,23,62,9,71,13,-38,50,20,
    6,-4,-10,15,48,8,6,34,2,16,-36,16,17,6,-24,29,-42,36,41,-37,
    38,20,15,0,-43,2,7,21,-16,-31,-35,38,-13,-52,46,-2,40,11,8,-11,
    -27,57,3,-53,-54,26,66,14,1,-1,-28,-15,18,41,18,40,-39,13,14,39,
    43,50,-8,38,30,6,3,84};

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
  return digest == 0x9AE2AB67u ? 0 : 2;
}
