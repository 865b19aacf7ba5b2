/* stored, compiled by cortex_m for the cortex-m0plus. Do not edit. */
#include "stored.h"

#include "cm_kernels/include/cm_rows.h"

#if CM_ON_DEVICE && !CM_PORTABLE
#error "stored needs the portable kernels: build it with -mcpu=cortex-m0plus -mfloat-abi=soft, or compile the model again: for the cortex-m55 if the core has Helium, the cortex-m4 if it has DSP, or else the cortex-m0plus"
#endif

/* Define STORED_WEIGHTS_SECTION as a string to choose the constants' linker section. */
#ifdef STORED_WEIGHTS_SECTION
#define CONSTANT __attribute__((aligned(4), section(STORED_WEIGHTS_SECTION)))
#else
#define CONSTANT __attribute__((aligned(4)))
#endif

#ifdef STORED_PROFILE
#define LAYER_DONE(layer) stored_layer_done(layer)
#else
#define LAYER_DONE(layer) (void)0
#endif

#include "stored_constants.inc"

/* 0: graph1_tensor15 (tflite_lstm) */
static const cm_tflite_lstm_layer layer0 = {
    .batches = 1, .steps = 1, .features = 4, .units = 9, .block = 4,
    .from_input = {.weights = layer0_from_input_weights, .bias = layer0_from_input_bias,
    .multiplier = layer0_from_input_multiplier, .shift = layer0_from_input_shift, .has_bias = 1,
    .zero_point = 19}, .from_hidden = {.weights = layer0_from_hidden_weights,
    .multiplier = layer0_from_hidden_multiplier, .shift = layer0_from_hidden_shift, .has_bias = 0,
    .zero_point = 0}, .knots = layer0_knots, .kept = {.multiplier = 1073741824, .shift = -14,
    .zero_point = 0, .min = -32768, .max = 32767}, .added = {.multiplier = 1073741824, .shift = -18,
    .zero_point = 0, .min = -32768, .max = 32767}, .output = {.multiplier = 1185637044,
    .shift = -22, .zero_point = 0, .min = -128, .max = 127}, .cell_bits = 11, .cell_min = -20480,
    .cell_max = 20480,
};

/* 2: graph1_tensor18 (linear) */
static const cm_conv2d_layer layer2 = {
    .window = {.y = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .x = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .input_channels = 9, .output_channels = 5, .input_stride = 9, .output_stride = 5,
    .input_zero_point = 0}, .weights = layer2_weights, .rescale = {.bias = layer2_rescale_bias,
    .multiplier = layer2_rescale_multiplier, .shift = layer2_rescale_shift, .per_channel = 0,
    .zero_point = 32, .min = -128, .max = 127, .run = cm_thumb_rescale_across_signed},
    .tile_pixels = 1, .tile_channels = 8, .gathered_pixels = 1, .patches_offset = 32,
    .work_offset = 44, .result_offset = 44, .groups = 1, .group_inputs = 9, .group_outputs = 5,
    .depth = 12, .group_weight_bytes = 96, .gemm = cm_thumb_gemm, .gemm_pixels = 1, .pointwise = 1,
};

void *stored_input(void *arena, int index) {
  switch (index) {
    case 0: return (int8_t *)arena + 0;
    default: return NULL;
  }
}

void *stored_output(void *arena, int index) {
  switch (index) {
    case 0: return (int8_t *)arena + 44;
    default: return NULL;
  }
}

int stored_reset(void *state_memory) {
  int8_t *const state = (int8_t *)state_memory;
  if (state == NULL || (uintptr_t)state % 4 != 0) return 1;

  cm_move(state, initial0, 9);
  cm_move(state + 12, initial1, 18);
  return 0;
}

int stored_step(void *arena_memory, void *state_memory) {
  int8_t *const state = (int8_t *)state_memory;
  if (state == NULL || (uintptr_t)state % 4 != 0) return 1;
  int8_t *const arena = (int8_t *)arena_memory;
  if (arena == NULL || (uintptr_t)arena % 4 != 0) return 1;

  /* 0: graph1_tensor15 (tflite_lstm) */
  cm_tflite_lstm_s8(&layer0, arena, state, (void *)(state + 12), arena + 180, arena + 192, (void *)(arena + 160), arena + 4);
  LAYER_DONE(0);
  /* 2: graph1_tensor18 (linear) */
  cm_linear_row(&layer2, arena + 180, arena + 44, arena + 52);
  LAYER_DONE(2);
  /* The state takes its new values. */
  cm_move(state, arena + 192, 9);
  LAYER_DONE(0);
  cm_move(state + 12, arena + 160, 18);
  LAYER_DONE(0);
  return 0;
}
