/* Proves a port of stored in one call. The linker drops it when it is unused. Do not edit. */
#include "stored.h"

#include "cm_kernels/include/cm_core.h"

const char *stored_check_core(void) {
  const char *hazard = cm_core_hazard();
  return hazard ? hazard : cm_core_slowdown();
}

/* A stretch of a calibration sample, repeated to fill each input. */
static const int8_t pattern0[] = {
    2,0};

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

int stored_self_test(void *arena, void *state) {
  if (cm_core_hazard()) return 3;
  uint32_t digest = 0x811C9DC5u;
  if (!arena || stored_reset(state) != 0) return 1;
  for (int step = 0; step < 4; step++) {
    fill(stored_input(arena, 0), STORED_INPUT0_BYTES, pattern0, sizeof pattern0);
    if (stored_step(arena, state) != 0) return 1;
    digest = digest_of(stored_output(arena, 0), STORED_OUTPUT0_BYTES, digest);
  }
  stored_reset(state);
  return digest == 0xD5036421u ? 0 : 2;
}
