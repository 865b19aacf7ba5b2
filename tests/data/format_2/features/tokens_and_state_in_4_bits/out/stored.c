/* stored, compiled by cortex_m for the cortex-m4. Do not edit. */
#include "stored.h"

#include "cm_kernels/include/cm_rows.h"

#if CM_ON_DEVICE && !CM_DSP
#error "stored needs the dsp kernels: build it with -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16, or compile the model again: for the cortex-m55 if the core has Helium, the cortex-m4 if it has DSP, or else the cortex-m0plus"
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

/* 1: words (take) */
static const cm_take_layer layer1 = {
    .outer = 1, .count = 20, .picks = 1, .row_bytes = 16,
};

/* 2: cell (gru) */
static const cm_paired_recurrent_layer layer2 = {
    .wide = {.recurrent = {.batches = 1, .steps = 1, .features = 16, .hidden = 16, .reverse = 0,
    .input_zero_point = 1, .from_input = {.weights = layer2_wide_recurrent_from_input_weights,
    .bias = layer2_wide_recurrent_from_input_bias,
    .multiplier = layer2_wide_recurrent_from_input_multiplier,
    .shift = layer2_wide_recurrent_from_input_shift, .per_channel = 0},
    .from_hidden = {.weights = layer2_wide_recurrent_from_hidden_weights,
    .bias = layer2_wide_recurrent_from_hidden_bias,
    .multiplier = layer2_wide_recurrent_from_hidden_multiplier,
    .shift = layer2_wide_recurrent_from_hidden_shift, .per_channel = 0},
    .sigmoid = layer2_wide_recurrent_sigmoid, .output = {.multiplier = 1073741824, .shift = -4,
    .zero_point = 0, .min = -128, .max = 127}}, .input_bytes = 1, .output_bytes = 1},
    .project = cm_project_paired,
};

/* 3: (requantize) */
static const cm_requantize_layer layer3 = {
    .count = 16, .input_bytes = 2, .output_bytes = 1, .input_zero_point = 0,
    .output = {.multiplier = 2039526876, .shift = -5, .zero_point = -11, .min = -128, .max = 127},
};

/* 4: (requantize) */
static const cm_requantize_layer layer4 = {
    .count = 16, .input_bytes = 2, .output_bytes = 1, .input_zero_point = 0,
    .output = {.multiplier = 2039526876, .shift = -5, .zero_point = -11, .min = -128, .max = 127},
};

/* 5: (lookup) */
static const cm_elementwise_layer layer5 = {
    .walk = {.width = 1, .channels = 16, .a_stride = 16, .b_stride = 16, .output_stride = 16,
    .b_row_stride = 16}, .span = cm_span_lookup, .parameters = layer5_parameters, .per_pixel = 0,
};

/* 9: (put) */
static const cm_put_layer layer9 = {
    .outer = 1, .count = 4, .picks = 1, .row_bytes = 16, .input_stride = 16, .output_stride = 16,
    .positions_stride = 0,
};

/* 11: (sum_of_squares) */
static const cm_sum_of_squares_layer layer11 = {
    .columns = 16, .inner = 1, .input_bytes = 1, .input_zero_point = -11, .input_stride = 16,
    .output_stride = 16, .bands = {.run_counts = layer11_bands_run_counts,
    .runs = layer11_bands_runs, .exponents = layer11_bands_exponents, .count = 16, .run_count = 16,
    .weighted = 0}, .level = {.floor = -69075058, .origin = 28092288, .sign = -1,
    .multiplier = 1073741824, .shift = 0, .bias = -128, .min = -128, .max = 127,
    .to_logarithm = layer11_level_to_logarithm, .from_logarithm = layer11_level_from_logarithm,
    .offsets = layer11_level_offsets, .offset_per_band = 0, .is_power = 1, .output_bytes = 1},
};

static const cm_fused_mul_parameters layer12_parameters = {
    .a_offsets = 720907, .b_offsets = 8388736, .multiplier = 1704657906, .rounding = -1440,
    .shift = 5,
};

/* 12: (mul) */
static const cm_elementwise_layer layer12 = {
    .walk = {.width = 1, .channels = 16, .a_stride = 16, .b_stride = 16, .output_stride = 16,
    .b_row_stride = 16}, .span = cm_span_mul_fused, .parameters = &layer12_parameters,
    .per_pixel = 0,
};

/* 13: (sum) */
static const cm_reduce_layer layer13 = {
    .outer = 1, .count = 4, .inner = 16, .input_zero_point = -10,
    .output = {.multiplier = 1332526258, .shift = -1, .zero_point = -23, .min = -128, .max = 127},
};

/* 15: head (linear) */
static const cm_conv2d_layer layer15 = {
    .window = {.y = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .x = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .input_channels = 32, .output_channels = 8, .input_stride = 32,
    .output_stride = 8, .input_zero_point = -23}, .weights = layer15_weights,
    .rescale = {.bias = layer15_rescale_bias, .multiplier = layer15_rescale_multiplier,
    .shift = layer15_rescale_shift, .per_channel = 1, .zero_point = 5, .min = -128, .max = 127,
    .run = cm_rescale_signed}, .tile_pixels = 1, .tile_channels = 8, .gathered_pixels = 0,
    .patches_offset = 32, .work_offset = 32, .result_offset = 32, .groups = 1, .group_inputs = 32,
    .group_outputs = 8, .depth = 32, .group_weight_bytes = 128, .gemm = cm_dsp_gemv_w4,
    .gemm_pixels = 1, .pointwise = 1,
};

static const cm_affine_parameters layer16_parameters = {
    .factor = 134217728, .output = {.offset = 1024, .shift = 13, .min = -8192, .max = 8191},
};

/* 16: (affine) */
static const cm_wide_elementwise_layer layer16 = {
    .walk = {.width = 1, .channels = 1, .a_stride = 2, .b_stride = 2, .output_stride = 2,
    .b_row_stride = 2}, .span = cm_wide_span_affine_s16_s16, .parameters = &layer16_parameters,
    .per_pixel = 0, .a_bytes = 2, .b_bytes = 0, .output_bytes = 2,
};

static const cm_wide_add_parameters layer17_parameters = {
    .a_factor = 67108864, .b_factor = -268435456, .output = {.offset = 512, .shift = 10,
    .min = -32768, .max = 32767},
};

/* 17: (wide_add) */
static const cm_wide_elementwise_layer layer17 = {
    .walk = {.width = 1, .channels = 1, .a_stride = 2, .b_stride = 2, .output_stride = 2,
    .b_row_stride = 2}, .span = cm_wide_span_add_s16_s16_s16, .parameters = &layer17_parameters,
    .per_pixel = 0, .a_bytes = 2, .b_bytes = 2, .output_bytes = 2,
};

static const cm_segments layer18_parameters = {
    .pages = layer18_parameters_pages, .knots = layer18_parameters_knots, .page_count = 128,
    .knot_count = 640,
};

/* 18: (interpolate) */
static const cm_wide_elementwise_layer layer18 = {
    .walk = {.width = 1, .channels = 1, .a_stride = 2, .b_stride = 2, .output_stride = 2,
    .b_row_stride = 2}, .span = cm_wide_span_interpolate_s16_s16, .parameters = &layer18_parameters,
    .per_pixel = 0, .a_bytes = 2, .b_bytes = 0, .output_bytes = 2,
};

void *stored_input(void *arena, int index) {
  switch (index) {
    case 0: return (int8_t *)arena + 0;
    default: return NULL;
  }
}

void *stored_output(void *arena, int index) {
  switch (index) {
    case 0: return (int8_t *)arena + 32;
    default: return NULL;
  }
}

int stored_reset(void *state_memory) {
  int8_t *const state = (int8_t *)state_memory;
  if (state == NULL || (uintptr_t)state % 4 != 0) return 1;

  cm_move(state, initial1, 32);
  for (int32_t done = 0; done <= 32; done += 32) {
    cm_move(state + (32 + done), initial2, cm_min(32, 64 - done));
  }
  cm_move(state + 96, initial3, 2);
  return 0;
}

int stored_step(void *arena_memory, void *state_memory) {
  int8_t *const state = (int8_t *)state_memory;
  if (state == NULL || (uintptr_t)state % 4 != 0) return 1;
  int8_t *const arena = (int8_t *)arena_memory;
  if (arena == NULL || (uintptr_t)arena % 4 != 0) return 1;

  /* 1: words (take) */
  cm_take(&layer1, (const int8_t *)layer1_operand0, (void *)(arena), arena + 464);
  LAYER_DONE(1);
  /* 2: cell (gru) */
  cm_gru_paired(&layer2, arena + 464, (void *)(state), arena + 448, (void *)(arena + 416), arena);
  LAYER_DONE(2);
  /* 3: (requantize) */
  cm_requantize(&layer3, (void *)(arena + 416), arena + 16);
  LAYER_DONE(3);
  /* 4: (requantize) */
  cm_requantize(&layer4, (void *)(arena + 416), arena);
  LAYER_DONE(4);
  /* 5: (lookup) */
  cm_elementwise(&layer5, arena, NULL, arena, 1);
  LAYER_DONE(5);
  /* 9: (put) */
  cm_put(&layer9, state + 32, (void *)(state + 96), arena, state + 32);
  LAYER_DONE(9);
  /* 11: (sum_of_squares) */
  cm_sum_of_squares(&layer11, arena + 16, arena, 1);
  LAYER_DONE(11);
  /* 12: (mul) */
  cm_elementwise(&layer12, arena + 16, arena, arena + 32, 1);
  LAYER_DONE(12);
  /* 13: (sum) */
  cm_sum(&layer13, state + 32, arena + 48);
  LAYER_DONE(13);
  /* 15: head (linear) */
  cm_linear_row_w4(&layer15, arena + 32, arena + 32, arena + 64);
  LAYER_DONE(15);
  /* 16: (affine) */
  cm_elementwise_wide(&layer16, (void *)(state + 96), NULL, (void *)(arena), 1);
  LAYER_DONE(16);
  /* 17: (wide_add) */
  cm_elementwise_wide(&layer17, (void *)(state + 96), (void *)(arena), (void *)(arena), 1);
  LAYER_DONE(17);
  /* 18: (interpolate) */
  cm_elementwise_wide(&layer18, (void *)(arena), NULL, (void *)(state + 96), 1);
  LAYER_DONE(18);
  /* The state takes its new values. */
  cm_move(state, arena + 416, 32);
  LAYER_DONE(2);
  return 0;
}
