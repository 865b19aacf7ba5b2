/* stored, compiled by cortex_m for the cortex-m55. Do not edit. */
#include "stored.h"

#include "cm_kernels/include/cm_rows.h"

#if CM_ON_DEVICE && !CM_HELIUM
#error "stored needs the helium kernels: build it with -mcpu=cortex-m55 -mfloat-abi=hard, or compile the model again: for the cortex-m55 if the core has Helium, the cortex-m4 if it has DSP, or else the cortex-m0plus"
#endif

/* Define STORED_WEIGHTS_SECTION as a string to choose the constants' linker section. */
#ifdef STORED_WEIGHTS_SECTION
#define CONSTANT __attribute__((aligned(4), section(STORED_WEIGHTS_SECTION)))
#else
#define CONSTANT __attribute__((aligned(4)))
#endif
#if CM_ON_DEVICE
#define IN_ITCM __attribute__((aligned(4), section(STORED_ITCM_SECTION)))
#else
#define IN_ITCM CONSTANT
#endif
#if CM_ON_DEVICE
#define IN_FLASH __attribute__((aligned(4), section(STORED_FLASH_SECTION)))
#else
#define IN_FLASH CONSTANT
#endif

#ifdef STORED_PROFILE
#define LAYER_DONE(layer) stored_layer_done(layer)
#else
#define LAYER_DONE(layer) (void)0
#endif

#include "stored_constants.inc"

/* 1: input 0 (cat) */
static const cm_copy_layer layer1_part0 = {
    .input_offset = 0, .block = {.planes = 1, .rows = 1, .bytes = 64, .from_plane = 0,
    .from_row = 0, .to_plane = 0, .to_row = 0},
};

static const cm_fourier_stage layer4_framing_fourier_stages[] = {
    {.run = cm_fourier_radix_4, .radix = 4, .rows = 8, .columns = 1}, {.run = cm_fourier_radix_4,
    .radix = 4, .rows = 2, .columns = 4}, {.run = cm_fourier_radix_2, .radix = 2, .rows = 1,
    .columns = 16},
};

/* 4: (spectrogram) */
static const cm_spectrogram_layer layer4 = {
    .framing = {.window = {.y = {.input = 64, .output = 1, .kernel = 64, .stride = 32,
    .dilation = 1, .padding = 0}, .x = {.input = 1, .output = 1, .kernel = 1, .stride = 1,
    .dilation = 1, .padding = 0}, .input_channels = 1, .output_channels = 33, .input_stride = 2,
    .output_stride = 33, .input_zero_point = 0}, .taper = layer4_framing_taper, .taper_length = 64,
    .reflects = 0, .fourier = {.stages = layer4_framing_fourier_stages,
    .stage_tables = layer4_framing_fourier_stage_tables,
    .split_table = layer4_framing_fourier_split_table, .stage_count = 3, .length = 64, .points = 32,
    .buffer_words = 72}}, .level = {.floor = -536870912, .origin = 71518021, .sign = 1,
    .multiplier = 1699129901, .shift = -16, .bias = 0, .min = -128, .max = 127,
    .to_logarithm = layer4_level_to_logarithm, .offsets = layer4_level_offsets,
    .offset_per_band = 0, .is_power = 0, .output_bytes = 1},
};

/* 5: layers.0 (conv2d) */
static const cm_linear_units_layer layer5 = {
    .inputs = 33, .outputs = 16, .finish = {.offset = 0, .ceiling = 65280, .lift = 128,
    .multipliers = layer5_finish_multipliers, .factor = 8388608}, .per_channel = 0,
    .run = cm_helium_linear, .weights = layer5_weights,
};

/* 10: layers.2 (depthwise_conv2d) */
static const cm_depthwise_pixel_layer layer10 = {
    .weights = layer10_weights, .channels = 16, .taps = 3, .input_stride = 16,
    .rescale = {.bias = layer10_rescale_bias, .multiplier = layer10_rescale_multiplier,
    .shift = layer10_rescale_shift, .per_channel = 0, .zero_point = -128, .min = -128, .max = 127,
    .run = cm_rescale_relu}, .tile_channels = 16,
};

/* 15: (sum) */
static const cm_reduce_layer layer15 = {
    .outer = 1, .count = 5, .inner = 16, .input_zero_point = -128,
    .output = {.multiplier = 1628076472, .shift = -2, .zero_point = -128, .min = -128, .max = 127},
};

/* 16: head (linear) */
static const cm_wide_conv2d_layer layer16 = {
    .window = {.y = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .x = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .input_channels = 16, .output_channels = 3, .input_stride = 16,
    .output_stride = 6, .input_zero_point = -128}, .widths = {.input = 1, .staged = 1, .weight = 1,
    .output = 2}, .groups = 1, .group_inputs = 16, .group_outputs = 3, .weights = layer16_weights,
    .depth = 16, .group_weight_bytes = 64, .int8_gemm = cm_helium_gemv, .gemm_pixels = 1,
    .rescale = {.bias = layer16_rescale_bias, .multiplier = layer16_rescale_multiplier,
    .shift = layer16_rescale_shift, .per_channel = 0, .zero_point = 0, .min = -32768, .max = 32767,
    .run = cm_rescale_s16_signed}, .pointwise = 1, .tile_pixels = 1, .tile_channels = 8,
    .gathered_pixels = 0, .patches_offset = 32, .work_offset = 32,
};

void *stored_input(void *dtcm_ram, void *sram_ram, int index) {
  (void)sram_ram;
  switch (index) {
    case 0: return (int8_t *)dtcm_ram + 0;
    default: return NULL;
  }
}

void *stored_output(void *dtcm_ram, void *sram_ram, int index) {
  (void)sram_ram;
  switch (index) {
    case 0: return (int8_t *)dtcm_ram + 32;
    default: return NULL;
  }
}

int stored_reset(void *state_memory) {
  int8_t *const state = (int8_t *)state_memory;
  if (state == NULL || (uintptr_t)state % 4 != 0) return 1;

  for (int32_t done = 0; done <= 32; done += 32) {
    cm_move(state + done, initial0, cm_min(32, 64 - done));
  }
  cm_move(state + 128, initial1, 32);
  for (int32_t done = 0; done <= 32; done += 32) {
    cm_move(state + (176 + done), initial2, cm_min(32, 64 - done));
  }
  return 0;
}

int stored_step(void *dtcm_ram_memory, void *sram_ram_memory, void *state_memory) {
  int8_t *const state = (int8_t *)state_memory;
  if (state == NULL || (uintptr_t)state % 4 != 0) return 1;
  int8_t *const dtcm_ram = (int8_t *)dtcm_ram_memory;
  if (dtcm_ram == NULL || (uintptr_t)dtcm_ram % 4 != 0) return 1;
  int8_t *const sram_ram = (int8_t *)sram_ram_memory;
  if (sram_ram == NULL || (uintptr_t)sram_ram % 4 != 0) return 1;

  /* 1: input 0 (cat) */
  cm_copy(&layer1_part0, (void *)(dtcm_ram), (void *)(state + 64));
  LAYER_DONE(1);
  /* 4: (spectrogram) */
  cm_spectrogram(&layer4, (void *)(state), dtcm_ram, sram_ram, 0, 1);
  LAYER_DONE(4);
  /* 5: layers.0 (conv2d) */
  cm_linear_units(&layer5, dtcm_ram, state + 160);
  LAYER_DONE(5);
  /* 10: layers.2 (depthwise_conv2d) */
  cm_depthwise_pixel(&layer10, state + 128, state + 240, dtcm_ram);
  LAYER_DONE(10);
  /* 15: (sum) */
  cm_sum(&layer15, state + 176, dtcm_ram + 32);
  LAYER_DONE(15);
  /* 16: head (linear) */
  cm_conv2d_wide(&layer16, dtcm_ram + 32, (void *)(dtcm_ram + 32), dtcm_ram + 48, 0, 1);
  LAYER_DONE(16);
  /* The state takes its new values. */
  cm_move(state, state + 64, 64);
  LAYER_DONE(2);
  cm_move(state + 128, state + 144, 32);
  LAYER_DONE(8);
  cm_move(state + 176, state + 192, 64);
  LAYER_DONE(13);
  return 0;
}
