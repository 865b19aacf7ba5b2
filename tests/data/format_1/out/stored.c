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
    .padding = 1}, .input_channels = 3, .output_channels = 4, .input_stride = 3, .output_stride = 4,
    .input_zero_point = 7}, .weights = layer0_weights, .rescale = {.bias = layer0_rescale_bias,
    .multiplier = layer0_rescale_multiplier, .shift = layer0_rescale_shift, .per_channel = 0,
    .zero_point = -128, .min = -128, .max = 127, .run = cm_rescale_relu}, .tile_pixels = 36,
    .tile_channels = 8, .gathered_pixels = 36, .patches_offset = 1152, .work_offset = 2304,
    .result_offset = 2304, .groups = 1, .group_inputs = 3, .group_outputs = 4, .depth = 32,
    .group_weight_bytes = 128, .gemm = cm_helium_gemm_k32, .gemm_pixels = 3, .pointwise = 0,
};

/* 1: depth (depthwise_conv2d) */
static const cm_depthwise_layer layer1 = {
    .window = {.y = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .x = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .input_channels = 4, .output_channels = 4, .input_stride = 4, .output_stride = 4,
    .input_zero_point = -128}, .weights = layer1_weights, .rescale = {.bias = layer1_rescale_bias,
    .multiplier = layer1_rescale_multiplier, .shift = layer1_rescale_shift, .per_channel = 1,
    .zero_point = 3, .min = -128, .max = 127, .run = cm_rescale_signed}, .tile_pixels = 6,
    .tile_channels = 8, .pitch = 64, .staged_offset = 288, .taps_offset = 0, .depth_multiplier = 1,
    .taps = 16, .filter = cm_helium_filter_3x3_s1,
};

static const cm_prelu_parameters layer2_parameters = {
    .slopes = layer2_parameters_slopes, .positive_slope = 3307404, .shift = 21,
    .input_zero_point = 3, .output_zero_point = -80,
};

/* 2: prelu (prelu) */
static const cm_elementwise_layer layer2 = {
    .walk = {.width = 6, .channels = 4, .a_stride = 4, .b_stride = 4, .output_stride = 4,
    .b_row_stride = 24}, .span = cm_span_prelu, .parameters = &layer2_parameters, .per_pixel = 1,
};

static const cm_add_parameters layer3_add = {
    .a_factor = 3885781, .b_factor = 6966498, .offset = 133226252, .shift = 23,
    .a = {.zero_point = 43, .sign = 1, .multiplier = 1197825692, .shift = -1},
    .b = {.zero_point = -128, .sign = 1, .multiplier = 1073741824, .shift = 0},
    .output = {.multiplier = 1783423556, .shift = -19, .zero_point = -71, .min = -128, .max = 127},
};

/* 3: point (conv2d) */
static const cm_conv2d_layer layer3 = {
    .window = {.y = {.input = 6, .output = 6, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .x = {.input = 6, .output = 6, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .input_channels = 4, .output_channels = 4, .input_stride = 4, .output_stride = 4,
    .input_zero_point = -80}, .weights = layer3_weights, .rescale = {.bias = layer3_rescale_bias,
    .multiplier = layer3_rescale_multiplier, .shift = layer0_rescale_shift, .per_channel = 0,
    .zero_point = 43, .min = -128, .max = 127, .run = cm_rescale_signed}, .tile_pixels = 36,
    .tile_channels = 8, .gathered_pixels = 3, .patches_offset = 1152, .work_offset = 1200,
    .result_offset = 1200, .add = &layer3_add, .add_span = cm_span_add_short, .residual_stride = 4,
    .groups = 1, .group_inputs = 4, .group_outputs = 4, .depth = 16, .group_weight_bytes = 64,
    .gemm = cm_helium_gemm_k16, .gemm_pixels = 3, .pointwise = 1,
};

/* 5: (sum) */
static const cm_reduce_layer layer5 = {
    .outer = 1, .count = 36, .inner = 4, .input_zero_point = -71,
    .output = {.multiplier = 1215817742, .shift = -3, .zero_point = -36, .min = -128, .max = 127},
};

/* 6: (lookup) */
static const cm_elementwise_layer layer6 = {
    .walk = {.width = 1, .channels = 4, .a_stride = 4, .b_stride = 4, .output_stride = 4,
    .b_row_stride = 4}, .span = cm_span_lookup, .parameters = layer6_parameters, .per_pixel = 0,
};

static const cm_mul_parameters layer9_parameters = {
    .a_zero_point = -71, .b_zero_point = -128, .output = {.multiplier = 1434624399, .shift = -7,
    .zero_point = -85, .min = -128, .max = 127},
};

/* 9: (mul) */
static const cm_elementwise_layer layer9 = {
    .walk = {.width = 36, .channels = 4, .a_stride = 4, .b_stride = 0, .output_stride = 4,
    .b_row_stride = 0}, .span = cm_span_mul, .parameters = &layer9_parameters, .per_pixel = 0,
};

/* 11: (max_pool2d) */
static const cm_pool_layer layer11 = {
    .window = {.y = {.input = 6, .output = 3, .kernel = 2, .stride = 2, .dilation = 1,
    .padding = 0}, .x = {.input = 6, .output = 3, .kernel = 2, .stride = 2, .dilation = 1,
    .padding = 0}, .input_channels = 4, .output_channels = 4, .input_stride = 4, .output_stride = 4,
    .input_zero_point = 0}, .counted_bottom = -1, .counted_right = -1, .divisor = 0,
};

/* 12: (resize_bilinear) */
static const cm_resize_layer layer12 = {
    .row_taps = layer12_row_taps, .column_taps = layer12_row_taps, .batches = 1, .input_height = 3,
    .input_width = 3, .channels = 4, .output_height = 6, .output_width = 6,
};

/* 13: (maximum) */
static const cm_elementwise_layer layer13 = {
    .walk = {.width = 6, .channels = 4, .a_stride = 4, .b_stride = 4, .output_stride = 8,
    .b_row_stride = 24}, .span = cm_span_max, .parameters = NULL, .per_pixel = 0,
};

/* 14: (minimum) */
static const cm_elementwise_layer layer14 = {
    .walk = {.width = 6, .channels = 4, .a_stride = 4, .b_stride = 4, .output_stride = 8,
    .b_row_stride = 24}, .span = cm_span_min, .parameters = NULL, .per_pixel = 0,
};

/* 16: (gather) */
static const cm_gather_layer layer16 = {
    .runs = layer16_runs, .run_count = 24, .element_bytes = 1, .fill = 0, .repeats = 1,
    .repeat_stride = 0,
};

/* 17: (avg_pool2d) */
static const cm_pool_layer layer17 = {
    .window = {.y = {.input = 8, .output = 2, .kernel = 4, .stride = 4, .dilation = 1,
    .padding = 0}, .x = {.input = 8, .output = 2, .kernel = 4, .stride = 4, .dilation = 1,
    .padding = 0}, .input_channels = 8, .output_channels = 8, .input_stride = 8, .output_stride = 8,
    .input_zero_point = -85}, .counted_bottom = 0, .counted_right = 0, .divisor = 0,
};

/* 18: (lookup) */
static const cm_elementwise_layer layer18 = {
    .walk = {.width = 2, .channels = 8, .a_stride = 8, .b_stride = 8, .output_stride = 8,
    .b_row_stride = 16}, .span = cm_span_lookup, .parameters = layer18_parameters, .per_pixel = 0,
};

/* 20: lstm (lstm) */
static const cm_recurrent_layer layer20 = {
    .batches = 1, .steps = 4, .features = 8, .hidden = 4, .reverse = 0, .input_zero_point = -87,
    .from_input = {.weights = layer20_from_input_weights, .bias = layer20_from_input_bias,
    .multiplier = layer20_from_input_multiplier, .shift = layer20_from_input_shift,
    .per_channel = 0}, .from_hidden = {.weights = layer20_from_hidden_weights,
    .bias = layer20_from_hidden_bias, .multiplier = layer20_from_hidden_multiplier,
    .shift = layer0_rescale_shift, .per_channel = 0}, .sigmoid = layer20_sigmoid,
    .output = {.multiplier = 1784563767, .shift = -4, .zero_point = 45, .min = -128, .max = 127},
};

/* 21: gru (gru) */
static const cm_recurrent_layer layer21 = {
    .batches = 1, .steps = 4, .features = 4, .hidden = 8, .reverse = 0, .input_zero_point = 45,
    .from_input = {.weights = layer21_from_input_weights, .bias = layer21_from_input_bias,
    .multiplier = layer21_from_input_multiplier, .shift = layer21_from_input_shift,
    .per_channel = 0}, .from_hidden = {.weights = layer21_from_hidden_weights,
    .bias = layer21_from_hidden_bias, .multiplier = layer21_from_hidden_multiplier,
    .shift = layer21_from_hidden_shift, .per_channel = 0}, .sigmoid = layer20_sigmoid,
    .output = {.multiplier = 1457853163, .shift = -3, .zero_point = -25, .min = -128, .max = 127},
};

/* 23: norm (layer_norm) */
static const cm_layer_norm_layer layer23 = {
    .gain = layer23_gain, .offset = layer23_offset, .epsilon = 19794, .shift = 8,
    .output_zero_point = -28, .rows = 4, .length = 8, .output_min = -128, .output_max = 127,
};

/* 26: (matmul) */
static const cm_matmul_layer layer26 = {
    .batches = 1, .rows = 4, .columns = 4, .depth = 8, .a_zero_point = -28, .b_zero_point = -28,
    .rescale = {.multiplier = layer26_rescale_multiplier, .shift = layer0_rescale_shift,
    .zero_point = -128, .min = -128, .max = 127, .run = cm_rescale_relu},
};

static const cm_add_parameters layer27_parameters = {
    .a_factor = 1742858, .b_factor = 8421504, .offset = -221493998, .shift = 23,
    .a = {.zero_point = -128, .sign = 1, .multiplier = 1777715153, .shift = -3},
    .b = {.zero_point = 127, .sign = 1, .multiplier = 1073741824, .shift = 0},
    .output = {.multiplier = 1077952528, .shift = -18, .zero_point = 74, .min = -128, .max = 127},
};

/* 27: (add) */
static const cm_elementwise_layer layer27 = {
    .walk = {.width = 4, .channels = 4, .a_stride = 4, .b_stride = 4, .output_stride = 4,
    .b_row_stride = 16}, .span = cm_span_add_short, .parameters = &layer27_parameters,
    .per_pixel = 0,
};

/* 28: (softmax) */
static const cm_softmax_layer layer28 = {
    .exponentials = layer28_exponentials, .exponential_count = 256, .rows = 4, .length = 4,
};

/* 29: (rearrange) */
static const cm_copy_layer layer29 = {
    .input_offset = 0, .block = {.planes = 4, .rows = 8, .bytes = 1, .from_plane = 8, .from_row = 1,
    .to_plane = 1, .to_row = 4},
};

/* 30: (matmul) */
static const cm_matmul_layer layer30 = {
    .batches = 1, .rows = 4, .columns = 8, .depth = 4, .a_zero_point = -128, .b_zero_point = -28,
    .rescale = {.multiplier = layer30_rescale_multiplier, .shift = layer0_rescale_shift,
    .zero_point = -42, .min = -128, .max = 127, .run = cm_rescale_signed},
};

/* 32: head (linear) */
static const cm_conv2d_layer layer32 = {
    .window = {.y = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .x = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .input_channels = 16, .output_channels = 4, .input_stride = 16,
    .output_stride = 4, .input_zero_point = -42}, .weights = layer32_weights,
    .rescale = {.bias = layer32_rescale_bias, .multiplier = layer32_rescale_multiplier,
    .shift = layer21_from_hidden_shift, .per_channel = 0, .zero_point = 13, .min = -128, .max = 127,
    .run = cm_rescale_signed}, .tile_pixels = 1, .tile_channels = 8, .gathered_pixels = 0,
    .patches_offset = 32, .work_offset = 32, .result_offset = 32, .groups = 1, .group_inputs = 16,
    .group_outputs = 4, .depth = 16, .group_weight_bytes = 64, .gemm = cm_helium_gemv,
    .gemm_pixels = 1, .pointwise = 1,
};

/* 33: (softmax) */
static const cm_softmax_layer layer33 = {
    .exponentials = layer33_exponentials, .exponential_count = 256, .rows = 1, .length = 4,
};

/* 35: (log_softmax) */
static const cm_softmax_layer layer35 = {
    .exponentials = layer35_exponentials, .exponential_count = 256, .input_step = 63438,
    .octave_step = 2873862, .output_zero_point = 127, .rows = 4, .length = 8,
};

/* 37: (argmax) */
static const cm_reduce_layer layer37 = {
    .outer = 4, .count = 8, .inner = 1,
};

void *stored_input(void *arena, int index) {
  switch (index) {
    case 0: return (int8_t *)arena + 2360;
    default: return NULL;
  }
}

void *stored_output(void *arena, int index) {
  switch (index) {
    case 0: return (int8_t *)arena + 40;
    case 1: return (int8_t *)arena + 0;
    case 2: return (int8_t *)arena + 32;
    default: return NULL;
  }
}

int stored_run(void *arena) {
  int8_t *const memory = (int8_t *)arena;
  if (memory == NULL || (uintptr_t)memory % 4 != 0) return 1;

  /* 0: stem (conv2d) */
  cm_conv2d(&layer0, memory + 2360, NULL, memory + 2304, memory + 0, 0, 6);
  LAYER_DONE(0);
  /* 1: depth (depthwise_conv2d) */
  cm_depthwise_conv2d(&layer1, memory + 2304, memory + 480, memory + 624, 0, 6);
  LAYER_DONE(1);
  /* 2: prelu (prelu) */
  cm_elementwise(&layer2, memory + 480, NULL, memory + 1488, 6);
  LAYER_DONE(2);
  /* 3: point (conv2d) */
  cm_conv2d(&layer3, memory + 1488, memory + 2304, memory + 1488, memory + 0, 0, 6);
  LAYER_DONE(3);
  /* 5: (sum) */
  cm_sum(&layer5, memory + 1488, memory + 0);
  LAYER_DONE(5);
  /* 6: (lookup) */
  cm_elementwise(&layer6, memory + 0, NULL, memory + 0, 1);
  LAYER_DONE(6);
  /* 9: (mul) */
  cm_elementwise(&layer9, memory + 1488, memory + 0, memory + 144, 1);
  LAYER_DONE(9);
  /* 11: (max_pool2d) */
  cm_max_pool2d(&layer11, memory + 144, memory + 288, 0, 3);
  LAYER_DONE(11);
  /* 12: (resize_bilinear) */
  cm_resize_bilinear(&layer12, memory + 288, memory + 0);
  LAYER_DONE(12);
  /* 13: (maximum) */
  cm_elementwise(&layer13, memory + 144, memory + 0, memory + 512, 6);
  LAYER_DONE(13);
  /* 14: (minimum) */
  cm_elementwise(&layer14, memory + 144, memory + 0, memory + 516, 6);
  LAYER_DONE(14);
  /* 16: (gather) */
  cm_gather(&layer16, memory + 512, memory + 0);
  LAYER_DONE(16);
  /* 17: (avg_pool2d) */
  cm_avg_pool2d(&layer17, memory + 0, memory + 512, 0, 2);
  LAYER_DONE(17);
  /* 18: (lookup) */
  cm_elementwise(&layer18, memory + 512, NULL, memory + 144, 2);
  LAYER_DONE(18);
  /* 20: lstm (lstm) */
  cm_lstm(&layer20, memory + 144, NULL, NULL, memory + 248, (void *)(memory + 176), (void *)(memory + 184), memory + 264);
  LAYER_DONE(20);
  /* 21: gru (gru) */
  cm_gru(&layer21, memory + 248, NULL, memory + 200, (void *)(memory + 232), memory + 264);
  LAYER_DONE(21);
  /* 23: norm (layer_norm) */
  cm_layer_norm(&layer23, memory + 200, memory + 136);
  LAYER_DONE(23);
  /* 26: (matmul) */
  cm_matmul(&layer26, memory + 136, memory + 136, memory + 80, memory + 168);
  LAYER_DONE(26);
  /* 27: (add) */
  cm_elementwise(&layer27, memory + 80, layer27_operand1, memory + 0, 1);
  LAYER_DONE(27);
  /* 28: (softmax) */
  cm_softmax(&layer28, memory + 0, memory + 168);
  LAYER_DONE(28);
  /* 29: (rearrange) */
  cm_copy(&layer29, memory + 136, memory + 104);
  LAYER_DONE(29);
  /* 30: (matmul) */
  cm_matmul(&layer30, memory + 168, memory + 104, memory + 72, memory + 184);
  LAYER_DONE(30);
  /* 32: head (linear) */
  cm_linear_row(&layer32, memory + 88, memory + 32, memory + 168);
  LAYER_DONE(32);
  /* 33: (softmax) */
  cm_softmax(&layer33, memory + 32, memory + 40);
  LAYER_DONE(33);
  /* 35: (log_softmax) */
  cm_log_softmax(&layer35, memory + 136, memory + 0);
  LAYER_DONE(35);
  /* 37: (argmax) */
  cm_argmax(&layer37, memory + 136, (void *)(memory + 32));
  LAYER_DONE(37);
  return 0;
}
