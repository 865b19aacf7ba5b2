/* stored, compiled by cortex_m for the cortex-m55. Do not edit. */
#include "stored.h"

#include "cm_kernels/include/cm_rows.h"

#if CM_ON_DEVICE && !CM_HELIUM
#error "stored needs the helium kernels: build it with -mcpu=cortex-m55 -mfloat-abi=hard, or compile the model again for this core"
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

/* 0: stem (conv2d) */
static const cm_conv2d_layer layer0 = {
    .window = {.y = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .x = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .input_channels = 3, .output_channels = 8, .input_stride = 3, .output_stride = 8,
    .input_zero_point = -23}, .weights = layer0_weights, .rescale = {.bias = layer0_rescale_bias,
    .multiplier = layer0_rescale_multiplier, .shift = layer0_rescale_shift, .per_channel = 0,
    .zero_point = -128, .min = -128, .max = 127, .run = cm_rescale_relu}, .tile_pixels = 18,
    .tile_channels = 8, .gathered_pixels = 18, .patches_offset = 576, .work_offset = 1152,
    .result_offset = 1152, .groups = 1, .group_inputs = 3, .group_outputs = 8, .depth = 32,
    .group_weight_bytes = 256, .gemm = cm_helium_gemm_k32, .gemm_pixels = 3, .pointwise = 0,
};

/* 1: depth (depthwise_conv2d) */
static const cm_depthwise_layer layer1 = {
    .window = {.y = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .x = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .input_channels = 8, .output_channels = 8, .input_stride = 8, .output_stride = 8,
    .input_zero_point = -128}, .weights = layer1_weights, .rescale = {.bias = layer1_rescale_bias,
    .multiplier = layer1_rescale_multiplier, .shift = layer0_rescale_shift, .per_channel = 0,
    .zero_point = 26, .min = -128, .max = 127, .run = cm_rescale_signed}, .tile_pixels = 6,
    .tile_channels = 8, .pitch = 64, .staged_offset = 288, .taps_offset = 0, .depth_multiplier = 1,
    .taps = 16, .filter = cm_helium_filter_3x3_s1,
};

static const cm_prelu_parameters layer2_parameters = {
    .slopes = layer2_parameters_slopes, .positive_slope = 3762434, .shift = 21,
    .input_zero_point = 26, .output_zero_point = -63,
};

/* 2: prelu (prelu) */
static const cm_elementwise_layer layer2 = {
    .walk = {.width = 6, .channels = 8, .a_stride = 8, .b_stride = 8, .output_stride = 8,
    .b_row_stride = 48}, .span = cm_span_prelu, .parameters = &layer2_parameters, .per_pixel = 1,
};

static const cm_add_parameters layer3_add = {
    .a_factor = 1736751, .b_factor = 4985261, .offset = 316233145, .shift = 22,
    .a = {.zero_point = 3, .sign = 1, .multiplier = 1496268495, .shift = -2},
    .b = {.zero_point = -128, .sign = 1, .multiplier = 1073741824, .shift = 0},
    .output = {.multiplier = 1276226801, .shift = -18, .zero_point = -76, .min = -128, .max = 127},
};

/* 3: point (conv2d) */
static const cm_conv2d_layer layer3 = {
    .window = {.y = {.input = 6, .output = 6, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .x = {.input = 6, .output = 6, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .input_channels = 8, .output_channels = 8, .input_stride = 8, .output_stride = 8,
    .input_zero_point = -63}, .weights = layer3_weights, .rescale = {.bias = layer3_rescale_bias,
    .multiplier = layer3_rescale_multiplier, .shift = layer3_rescale_shift, .per_channel = 0,
    .zero_point = 3, .min = -128, .max = 127, .run = cm_rescale_signed}, .tile_pixels = 12,
    .tile_channels = 8, .gathered_pixels = 3, .patches_offset = 384, .work_offset = 432,
    .result_offset = 432, .add = &layer3_add, .add_span = cm_span_add_short, .residual_stride = 8,
    .groups = 1, .group_inputs = 8, .group_outputs = 8, .depth = 16, .group_weight_bytes = 128,
    .gemm = cm_helium_gemm_k16, .gemm_pixels = 3, .pointwise = 1,
};

/* 5: (sum) */
static const cm_reduce_layer layer5 = {
    .outer = 1, .count = 36, .inner = 8, .input_zero_point = -76,
    .output = {.multiplier = 1429826637, .shift = -3, .zero_point = -34, .min = -128, .max = 127},
};

/* 6: (lookup) */
static const cm_elementwise_layer layer6 = {
    .walk = {.width = 1, .channels = 8, .a_stride = 8, .b_stride = 8, .output_stride = 8,
    .b_row_stride = 8}, .span = cm_span_lookup, .parameters = layer6_parameters, .per_pixel = 0,
};

static const cm_mul_parameters layer9_parameters = {
    .a_zero_point = -76, .b_zero_point = -128, .output = {.multiplier = 1298523195, .shift = -7,
    .zero_point = -87, .min = -128, .max = 127},
};

/* 9: (mul) */
static const cm_elementwise_layer layer9 = {
    .walk = {.width = 36, .channels = 8, .a_stride = 8, .b_stride = 0, .output_stride = 16,
    .b_row_stride = 0}, .span = cm_span_mul, .parameters = &layer9_parameters, .per_pixel = 0,
};

/* 11: (max_pool2d) */
static const cm_pool_layer layer11 = {
    .window = {.y = {.input = 6, .output = 3, .kernel = 2, .stride = 2, .dilation = 1,
    .padding = 0}, .x = {.input = 6, .output = 3, .kernel = 2, .stride = 2, .dilation = 1,
    .padding = 0}, .input_channels = 8, .output_channels = 8, .input_stride = 16,
    .output_stride = 8, .input_zero_point = 0}, .counted_bottom = -1, .counted_right = -1,
    .divisor = 0,
};

/* 12: (resize_bilinear) */
static const cm_resize_layer layer12 = {
    .row_taps = layer12_row_taps, .column_taps = layer12_row_taps, .batches = 1, .input_height = 3,
    .input_width = 3, .channels = 8, .output_height = 6, .output_width = 6,
};

/* 13: (maximum) */
static const cm_elementwise_layer layer13 = {
    .walk = {.width = 6, .channels = 8, .a_stride = 16, .b_stride = 8, .output_stride = 16,
    .b_row_stride = 48}, .span = cm_span_max, .parameters = NULL, .per_pixel = 0,
};

/* 15: (gather) */
static const cm_gather_layer layer15 = {
    .runs = layer15_runs, .run_count = 24, .element_bytes = 1, .fill = 0, .repeats = 1,
    .repeat_stride = 0,
};

/* 16: (avg_pool2d) */
static const cm_pool_layer layer16 = {
    .window = {.y = {.input = 8, .output = 2, .kernel = 4, .stride = 4, .dilation = 1,
    .padding = 0}, .x = {.input = 8, .output = 2, .kernel = 4, .stride = 4, .dilation = 1,
    .padding = 0}, .input_channels = 16, .output_channels = 16, .input_stride = 16,
    .output_stride = 16, .input_zero_point = -87}, .counted_bottom = 0, .counted_right = 0,
    .divisor = 0,
};

/* 18: lstm (lstm) */
static const cm_recurrent_layer layer18 = {
    .batches = 1, .steps = 4, .features = 16, .hidden = 6, .reverse = 0, .input_zero_point = -87,
    .from_input = {.weights = layer18_from_input_weights, .bias = layer18_from_input_bias,
    .multiplier = layer18_from_input_multiplier, .shift = layer18_from_input_shift,
    .per_channel = 0}, .from_hidden = {.weights = layer18_from_hidden_weights,
    .bias = layer18_from_hidden_bias, .multiplier = layer18_from_hidden_multiplier,
    .shift = layer3_rescale_shift, .per_channel = 0}, .sigmoid = layer18_sigmoid,
    .output = {.multiplier = 1214984876, .shift = -2, .zero_point = 9, .min = -128, .max = 127},
};

/* 19: gru (gru) */
static const cm_recurrent_layer layer19 = {
    .batches = 1, .steps = 4, .features = 6, .hidden = 8, .reverse = 0, .input_zero_point = 9,
    .from_input = {.weights = layer19_from_input_weights, .bias = layer19_from_input_bias,
    .multiplier = layer19_from_input_multiplier, .shift = layer19_from_input_shift,
    .per_channel = 0}, .from_hidden = {.weights = layer19_from_hidden_weights,
    .bias = layer19_from_hidden_bias, .multiplier = layer19_from_hidden_multiplier,
    .shift = layer3_rescale_shift, .per_channel = 0}, .sigmoid = layer18_sigmoid,
    .output = {.multiplier = 1577641608, .shift = -3, .zero_point = 46, .min = -128, .max = 127},
};

/* 21: norm (layer_norm) */
static const cm_layer_norm_layer layer21 = {
    .gain = layer21_gain, .offset = layer21_offset, .epsilon = 23180, .shift = 8,
    .output_zero_point = 16, .rows = 4, .length = 8, .output_min = -128, .output_max = 127,
};

/* 24: (matmul) */
static const cm_matmul_layer layer24 = {
    .batches = 1, .rows = 4, .columns = 4, .depth = 8, .a_zero_point = 16, .b_zero_point = 16,
    .rescale = {.multiplier = layer24_rescale_multiplier, .shift = layer0_rescale_shift,
    .zero_point = -128, .min = -128, .max = 127, .run = cm_rescale_relu},
};

/* 26: head (linear) */
static const cm_conv2d_layer layer26 = {
    .window = {.y = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .x = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .input_channels = 16, .output_channels = 4, .input_stride = 16,
    .output_stride = 4, .input_zero_point = -128}, .weights = layer26_weights,
    .rescale = {.bias = layer26_rescale_bias, .multiplier = layer26_rescale_multiplier,
    .shift = layer26_rescale_shift, .per_channel = 0, .zero_point = -100, .min = -128, .max = 127,
    .run = cm_rescale_signed}, .tile_pixels = 1, .tile_channels = 8, .gathered_pixels = 0,
    .patches_offset = 32, .work_offset = 32, .result_offset = 32, .groups = 1, .group_inputs = 16,
    .group_outputs = 4, .depth = 16, .group_weight_bytes = 64, .gemm = cm_helium_gemv,
    .gemm_pixels = 1, .pointwise = 1,
};

/* 27: (softmax) */
static const cm_softmax_layer layer27 = {
    .exponentials = layer27_exponentials, .exponential_count = 256, .rows = 1, .length = 4,
};

/* 29: (log_softmax) */
static const cm_softmax_layer layer29 = {
    .exponentials = layer29_exponentials, .exponential_count = 256, .input_step = 51104,
    .octave_step = 2602756, .output_zero_point = 127, .rows = 4, .length = 8,
};

void *stored_input(void *arena, int index) {
  switch (index) {
    case 0: return (int8_t *)arena + 1348;
    default: return NULL;
  }
}

void *stored_output(void *arena, int index) {
  switch (index) {
    case 0: return (int8_t *)arena + 32;
    case 1: return (int8_t *)arena + 0;
    default: return NULL;
  }
}

int stored_run(void *arena) {
  int8_t *const memory = (int8_t *)arena;
  if (memory == NULL || (uintptr_t)memory % 4 != 0) return 1;

  /* 0: stem (conv2d) */
  cm_conv2d(&layer0, memory + 1348, NULL, memory + 1152, memory + 0, 0, 6);
  LAYER_DONE(0);
  /* 1: depth (depthwise_conv2d) */
  cm_depthwise_conv2d(&layer1, memory + 1152, memory + 528, memory + 0, 0, 6);
  LAYER_DONE(1);
  /* 2: prelu (prelu) */
  cm_elementwise(&layer2, memory + 528, NULL, memory + 528, 6);
  LAYER_DONE(2);
  /* 3: point (conv2d) */
  cm_conv2d(&layer3, memory + 528, memory + 1152, memory + 528, memory + 0, 0, 6);
  LAYER_DONE(3);
  /* 5: (sum) */
  cm_sum(&layer5, memory + 528, memory + 0);
  LAYER_DONE(5);
  /* 6: (lookup) */
  cm_elementwise(&layer6, memory + 0, NULL, memory + 0, 1);
  LAYER_DONE(6);
  /* 9: (mul) */
  cm_elementwise(&layer9, memory + 528, memory + 0, memory + 1032, 1);
  LAYER_DONE(9);
  /* 11: (max_pool2d) */
  cm_max_pool2d(&layer11, memory + 1032, memory + 288, 0, 3);
  LAYER_DONE(11);
  /* 12: (resize_bilinear) */
  cm_resize_bilinear(&layer12, memory + 288, memory + 0);
  LAYER_DONE(12);
  /* 13: (maximum) */
  cm_elementwise(&layer13, memory + 1032, memory + 0, memory + 1024, 6);
  LAYER_DONE(13);
  /* 15: (gather) */
  cm_gather(&layer15, memory + 1024, memory + 0);
  LAYER_DONE(15);
  /* 16: (avg_pool2d) */
  cm_avg_pool2d(&layer16, memory + 0, memory + 1024, 0, 2);
  LAYER_DONE(16);
  /* 18: lstm (lstm) */
  cm_lstm(&layer18, memory + 1024, NULL, NULL, memory + 236, (void *)(memory + 224), (void *)(memory + 260), memory + 272);
  LAYER_DONE(18);
  /* 19: gru (gru) */
  cm_gru(&layer19, memory + 236, NULL, memory + 204, (void *)(memory + 260), memory + 276);
  LAYER_DONE(19);
  /* 21: norm (layer_norm) */
  cm_layer_norm(&layer21, memory + 204, memory + 80);
  LAYER_DONE(21);
  /* 24: (matmul) */
  cm_matmul(&layer24, memory + 80, memory + 80, memory + 112, memory + 128);
  LAYER_DONE(24);
  /* 26: head (linear) */
  cm_linear_row(&layer26, memory + 112, memory + 36, memory + 128);
  LAYER_DONE(26);
  /* 27: (softmax) */
  cm_softmax(&layer27, memory + 36, memory + 32);
  LAYER_DONE(27);
  /* 29: (log_softmax) */
  cm_log_softmax(&layer29, memory + 80, memory + 0);
  LAYER_DONE(29);
  return 0;
}
