/* Proves a port of stored in one call. The linker drops it when it is unused. Do not edit. */
#include "stored.h"

#include "cm_kernels/include/cm_core.h"

const char *stored_check_core(void) {
  const char *hazard = cm_core_hazard();
  return hazard ? hazard : cm_core_slowdown();
}

/* A stretch of a calibration sample, repeated to fill each input. */
static const int8_t pattern0[] = {
    -7,-1,-77,-1,-2,-1,-1,-1,30,0,11,0,-29,-1,-2,-1,-20,-1,-15,-1,
    61,0,-13,-1,4,0,37,0,29,0,44,0,-28,-1,-13,-1,-25,-1,18,0,
    19,0,15,0,62,0,-34,-1,-2,-1,4,0,-19,-1,-39,-1,-3,-1,-33,-1,
    -10,-1,8,0};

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

int stored_self_test(void *dtcm_ram, void *sram_ram, void *state) {
  if (cm_core_hazard()) return 3;
  uint32_t digest = 0x811C9DC5u;
  if (!dtcm_ram || !sram_ram || stored_reset(state) != 0) return 1;
  for (int step = 0; step < 4; step++) {
    fill(stored_input(dtcm_ram, sram_ram, 0), STORED_INPUT0_BYTES, pattern0, sizeof pattern0);
    if (stored_step(dtcm_ram, sram_ram, state) != 0) return 1;
    digest = digest_of(stored_output(dtcm_ram, sram_ram, 0), STORED_OUTPUT0_BYTES, digest);
  }
  stored_reset(state);
  return digest == 0x133ACCB9u ? 0 : 2;
}
