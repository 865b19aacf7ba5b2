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

/* 0: narrow.conv (conv2d) */
static const cm_conv2d_layer layer0 = {
    .window = {.y = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .x = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .input_channels = 3, .output_channels = 4, .input_stride = 3, .output_stride = 4,
    .input_zero_point = 5}, .weights = layer0_weights, .rescale = {.bias = layer0_rescale_bias,
    .multiplier = layer0_rescale_multiplier, .shift = layer0_rescale_shift, .per_channel = 0,
    .zero_point = -128, .min = -128, .max = 127, .run = cm_rescale_relu}, .tile_pixels = 12,
    .tile_channels = 8, .gathered_pixels = 12, .patches_offset = 384, .work_offset = 768,
    .result_offset = 768, .groups = 1, .group_inputs = 3, .group_outputs = 4, .depth = 32,
    .group_weight_bytes = 128, .gemm = cm_helium_gemm_k32, .gemm_pixels = 3, .pointwise = 0,
};

/* 1: narrow.dw (depthwise_conv2d) */
static const cm_depthwise_layer layer1 = {
    .window = {.y = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .x = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .input_channels = 4, .output_channels = 4, .input_stride = 4, .output_stride = 4,
    .input_zero_point = -128}, .weights = layer1_weights, .rescale = {.bias = layer1_rescale_bias,
    .multiplier = layer1_rescale_multiplier, .shift = layer1_rescale_shift, .per_channel = 0,
    .zero_point = 24, .min = -128, .max = 127, .run = cm_rescale_signed}, .tile_pixels = 6,
    .tile_channels = 8, .pitch = 64, .staged_offset = 288, .taps_offset = 0, .depth_multiplier = 1,
    .taps = 16, .filter = cm_helium_filter_3x3_s1,
};

static const cm_prelu_parameters layer2_parameters = {
    .slopes = layer2_parameters_slopes, .positive_slope = 3482698, .shift = 21,
    .input_zero_point = 24, .output_zero_point = -52,
};

/* 2: narrow.act (prelu) */
static const cm_elementwise_layer layer2 = {
    .walk = {.width = 6, .channels = 4, .a_stride = 4, .b_stride = 4, .output_stride = 4,
    .b_row_stride = 24}, .span = cm_span_prelu, .parameters = &layer2_parameters, .per_pixel = 1,
};

static const cm_add_parameters layer3_add = {
    .a_factor = 3592314, .b_factor = 6883136, .offset = 211817472, .shift = 23,
    .a = {.zero_point = 24, .sign = 1, .multiplier = 1120773465, .shift = -1},
    .b = {.zero_point = -128, .sign = 1, .multiplier = 1073741824, .shift = 0},
    .output = {.multiplier = 1762082797, .shift = -19, .zero_point = -70, .min = -128, .max = 127},
};

/* 3: narrow.pw (conv2d) */
static const cm_conv2d_layer layer3 = {
    .window = {.y = {.input = 6, .output = 6, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .x = {.input = 6, .output = 6, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .input_channels = 4, .output_channels = 4, .input_stride = 4, .output_stride = 4,
    .input_zero_point = -52}, .weights = layer3_weights, .rescale = {.bias = layer3_rescale_bias,
    .multiplier = layer3_rescale_multiplier, .shift = layer1_rescale_shift, .per_channel = 0,
    .zero_point = 24, .min = -128, .max = 127, .run = cm_rescale_signed}, .tile_pixels = 18,
    .tile_channels = 8, .gathered_pixels = 3, .patches_offset = 576, .work_offset = 624,
    .result_offset = 624, .groups = 1, .group_inputs = 4, .group_outputs = 4, .depth = 16,
    .group_weight_bytes = 64, .gemm = cm_helium_gemm_k16, .gemm_pixels = 3, .pointwise = 1,
    .add = &layer3_add, .add_span = cm_span_add_short, .residual_stride = 4,
};

/* 5: narrow (sum) */
static const cm_reduce_layer layer5 = {
    .outer = 1, .count = 36, .inner = 4, .input_zero_point = -70,
    .output = {.multiplier = 1470345169, .shift = -3, .zero_point = -44, .min = -128, .max = 127},
};

/* 6: narrow (lookup) */
static const cm_elementwise_layer layer6 = {
    .walk = {.width = 1, .channels = 4, .a_stride = 4, .b_stride = 4, .output_stride = 4,
    .b_row_stride = 4}, .span = cm_span_lookup, .parameters = layer6_parameters, .per_pixel = 0,
};

static const cm_mul_parameters layer9_parameters = {
    .a_zero_point = -70, .b_zero_point = -128, .output = {.multiplier = 1321105382, .shift = -7,
    .zero_point = -85, .min = -128, .max = 127},
};

/* 9: narrow (mul) */
static const cm_elementwise_layer layer9 = {
    .walk = {.width = 36, .channels = 4, .a_stride = 4, .b_stride = 0, .output_stride = 4,
    .b_row_stride = 0}, .span = cm_span_mul, .parameters = &layer9_parameters, .per_pixel = 0,
};

/* 11: narrow (max_pool2d) */
static const cm_pool_layer layer11 = {
    .window = {.y = {.input = 6, .output = 3, .kernel = 2, .stride = 2, .dilation = 1,
    .padding = 0}, .x = {.input = 6, .output = 3, .kernel = 2, .stride = 2, .dilation = 1,
    .padding = 0}, .input_channels = 4, .output_channels = 4, .input_stride = 4, .output_stride = 4,
    .input_zero_point = 0}, .counted_bottom = -1, .counted_right = -1, .divisor = 0,
};

/* 12: narrow (resize_bilinear) */
static const cm_resize_layer layer12 = {
    .row_taps = layer12_row_taps, .column_taps = layer12_row_taps, .batches = 1, .input_height = 3,
    .input_width = 3, .output_height = 6, .output_width = 6, .channels = 4,
};

/* 13: narrow (maximum) */
static const cm_elementwise_layer layer13 = {
    .walk = {.width = 6, .channels = 4, .a_stride = 4, .b_stride = 4, .output_stride = 8,
    .b_row_stride = 24}, .span = cm_span_max, .per_pixel = 0,
};

/* 14: narrow (minimum) */
static const cm_elementwise_layer layer14 = {
    .walk = {.width = 6, .channels = 4, .a_stride = 4, .b_stride = 4, .output_stride = 8,
    .b_row_stride = 24}, .span = cm_span_min, .per_pixel = 0,
};

/* 16: narrow (avg_pool2d) */
static const cm_pool_layer layer16 = {
    .window = {.y = {.input = 6, .output = 2, .kernel = 3, .stride = 3, .dilation = 1,
    .padding = 0}, .x = {.input = 6, .output = 2, .kernel = 3, .stride = 3, .dilation = 1,
    .padding = 0}, .input_channels = 8, .output_channels = 8, .input_stride = 8, .output_stride = 8,
    .input_zero_point = -85}, .counted_bottom = 0, .counted_right = 0, .divisor = 0,
};

/* 17: narrow (lookup) */
static const cm_elementwise_layer layer17 = {
    .walk = {.width = 2, .channels = 8, .a_stride = 8, .b_stride = 8, .output_stride = 8,
    .b_row_stride = 16}, .span = cm_span_lookup, .parameters = layer17_parameters, .per_pixel = 0,
};

/* 19: narrow.lstm (lstm) */
static const cm_recurrent_layer layer19 = {
    .batches = 1, .steps = 4, .features = 8, .hidden = 4, .reverse = 0, .input_zero_point = -71,
    .from_input = {.weights = layer19_from_input_weights, .bias = layer19_from_input_bias,
    .multiplier = layer19_from_input_multiplier, .shift = layer19_from_input_shift,
    .per_channel = 0}, .from_hidden = {.weights = layer19_from_hidden_weights,
    .bias = layer19_from_hidden_bias, .multiplier = layer19_from_hidden_multiplier,
    .shift = layer0_rescale_shift, .per_channel = 0}, .sigmoid = layer19_sigmoid,
    .output = {.multiplier = 1261048527, .shift = -2, .zero_point = 127, .min = -128, .max = 127},
};

/* 20: narrow.gru (gru) */
static const cm_recurrent_layer layer20 = {
    .batches = 1, .steps = 4, .features = 4, .hidden = 4, .reverse = 0, .input_zero_point = 127,
    .from_input = {.weights = layer20_from_input_weights, .bias = layer20_from_input_bias,
    .multiplier = layer20_from_input_multiplier, .shift = layer20_from_input_shift,
    .per_channel = 0}, .from_hidden = {.weights = layer20_from_hidden_weights,
    .bias = layer20_from_hidden_bias, .multiplier = layer20_from_hidden_multiplier,
    .shift = layer0_rescale_shift, .per_channel = 0}, .sigmoid = layer19_sigmoid,
    .output = {.multiplier = 1386667176, .shift = -3, .zero_point = -24, .min = -128, .max = 127},
};

/* 22: narrow.norm (layer_norm) */
static const cm_layer_norm_layer layer22 = {
    .gain = layer22_gain, .offset = layer22_offset, .epsilon = 4477, .shift = 8,
    .output_zero_point = 40, .output_min = -128, .output_max = 127, .rows = 4, .length = 4,
};

/* 25: narrow (matmul) */
static const cm_matmul_layer layer25 = {
    .batches = 1, .rows = 4, .columns = 4, .depth = 4, .a_zero_point = 40, .b_zero_point = 40,
    .rescale = {.multiplier = layer25_rescale_multiplier, .shift = layer0_rescale_shift,
    .zero_point = -128, .min = -128, .max = 127, .run = cm_rescale_relu},
};

/* 26: narrow (softmax) */
static const cm_softmax_layer layer26 = {
    .exponentials = layer26_exponentials, .exponential_count = 256, .rows = 4, .length = 4,
};

/* 27: narrow (rearrange) */
static const cm_copy_layer layer27 = {
    .input_offset = 0, .block = {.planes = 4, .rows = 4, .bytes = 1, .from_plane = 1, .from_row = 4,
    .to_plane = 4, .to_row = 1},
};

/* 28: narrow (matmul) */
static const cm_matmul_layer layer28 = {
    .batches = 1, .rows = 4, .columns = 4, .depth = 4, .a_zero_point = -128, .b_zero_point = 40,
    .rescale = {.multiplier = layer28_rescale_multiplier, .shift = layer0_rescale_shift,
    .zero_point = 46, .min = -128, .max = 127, .run = cm_rescale_signed},
};

static const cm_add_parameters layer30_parameters = {
    .a_factor = 4109124, .b_factor = 4298231, .offset = 3955434, .shift = 23,
    .a = {.zero_point = 46, .sign = 1, .multiplier = 2053002059, .shift = -1},
    .b = {.zero_point = 40, .sign = 1, .multiplier = 1073741824, .shift = 0},
    .output = {.multiplier = 1100347023, .shift = -19, .zero_point = 43, .min = -128, .max = 127},
};

/* 30: narrow (add) */
static const cm_elementwise_layer layer30 = {
    .walk = {.width = 4, .channels = 4, .a_stride = 4, .b_stride = 4, .output_stride = 4,
    .b_row_stride = 16}, .span = cm_span_add_short, .parameters = &layer30_parameters,
    .per_pixel = 0,
};

/* 32: narrow.fc (linear) */
static const cm_conv2d_layer layer32 = {
    .window = {.y = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .x = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .input_channels = 16, .output_channels = 4, .input_stride = 16,
    .output_stride = 4, .input_zero_point = 43}, .weights = layer32_weights,
    .rescale = {.bias = layer32_rescale_bias, .multiplier = layer32_rescale_multiplier,
    .shift = layer0_rescale_shift, .per_channel = 0, .zero_point = -119, .min = -128, .max = 127,
    .run = cm_rescale_signed}, .tile_pixels = 1, .tile_channels = 8, .gathered_pixels = 0,
    .patches_offset = 32, .work_offset = 32, .result_offset = 32, .groups = 1, .group_inputs = 16,
    .group_outputs = 4, .depth = 16, .group_weight_bytes = 64, .gemm = cm_helium_gemv,
    .gemm_pixels = 1, .pointwise = 1,
};

/* 33: narrow (log_softmax) */
static const cm_softmax_layer layer33 = {
    .exponentials = layer33_exponentials, .exponential_count = 256, .rows = 1, .length = 4,
    .input_step = 48643, .octave_step = 4754174, .output_zero_point = 127,
};

/* 35: narrow (sum_of_squares) */
static const cm_sum_of_squares_layer layer35 = {
    .columns = 32, .inner = 1, .input_bytes = 1, .input_zero_point = -71, .input_stride = 32,
    .output_stride = 1, .bands = {.run_counts = layer35_bands_run_counts,
    .runs = layer35_bands_runs, .exponents = layer35_bands_exponents, .count = 1, .run_count = 1,
    .weighted = 0}, .level = {.floor = -536870912, .origin = 18048961, .sign = 1,
    .multiplier = 1442934120, .shift = -13, .bias = 0, .min = -128, .max = 127,
    .to_logarithm = layer35_level_to_logarithm, .offsets = layer35_level_offsets,
    .offset_per_band = 0, .is_power = 0, .output_bytes = 1},
};

/* 36: narrow (rearrange) */
static const cm_copy_layer layer36 = {
    .input_offset = 0, .block = {.planes = 1, .rows = 4, .bytes = 1, .from_plane = 0, .from_row = 0,
    .to_plane = 0, .to_row = 1},
};

static const cm_add_parameters layer37_parameters = {
    .a_factor = 6111204, .b_factor = 5154604, .offset = 265347748, .shift = 23,
    .a = {.zero_point = 127, .sign = 1, .multiplier = 1073741824, .shift = 0},
    .b = {.zero_point = -128, .sign = 1, .multiplier = 1811333303, .shift = -1},
    .output = {.multiplier = 1564468250, .shift = -19, .zero_point = 45, .min = -128, .max = 127},
};

/* 37: narrow (add) */
static const cm_elementwise_layer layer37 = {
    .walk = {.width = 1, .channels = 4, .a_stride = 4, .b_stride = 4, .output_stride = 4,
    .b_row_stride = 4}, .span = cm_span_add_short, .parameters = &layer37_parameters,
    .per_pixel = 0,
};

/* 38: wide.conv (conv2d) */
static const cm_wide_conv2d_layer layer38 = {
    .window = {.y = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .x = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .input_channels = 3, .output_channels = 4, .input_stride = 3, .output_stride = 8,
    .input_zero_point = 5}, .widths = {.input = 1, .staged = 1, .weight = 1, .output = 2},
    .groups = 1, .group_inputs = 3, .group_outputs = 4, .weights = layer38_weights, .depth = 32,
    .group_weight_bytes = 128, .int8_gemm = cm_helium_gemm_k32, .gemm_pixels = 3,
    .rescale = {.bias = layer38_rescale_bias, .multiplier = layer38_rescale_multiplier,
    .shift = layer38_rescale_shift, .per_channel = 0, .zero_point = 0, .min = 0, .max = 32767,
    .run = cm_rescale_s16_relu}, .pointwise = 0, .tile_pixels = 12, .tile_channels = 8,
    .gathered_pixels = 12, .patches_offset = 384, .work_offset = 768,
};

/* 39: wide.dw (depthwise_conv2d) */
static const cm_wide_depthwise_layer layer39 = {
    .window = {.y = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .x = {.input = 6, .output = 6, .kernel = 3, .stride = 1, .dilation = 1,
    .padding = 1}, .input_channels = 4, .output_channels = 4, .input_stride = 8, .output_stride = 8,
    .input_zero_point = 0}, .widths = {.input = 2, .staged = 2, .weight = 2, .output = 2},
    .depth_multiplier = 1, .weights = layer39_weights, .taps = 9,
    .filter = cm_helium_depthwise_x16w16, .rescale = {.bias = layer39_rescale_bias,
    .multiplier = layer39_rescale_multiplier, .shift = layer0_rescale_shift, .per_channel = 0,
    .zero_point = 0, .min = -32768, .max = 32767, .run = cm_rescale_s16_signed}, .tile_pixels = 6,
    .tile_channels = 8, .pitch = 128, .staged_offset = 192, .taps_offset = 576,
};

static const cm_wide_prelu_parameters layer40_parameters = {
    .negative_factors = layer40_parameters_negative_factors, .positive_factor = 316249874,
    .input_zero_point = 0, .output = {.offset = 2048, .shift = 12, .min = -32768, .max = 32767},
};

/* 40: wide.act (wide_prelu) */
static const cm_wide_elementwise_layer layer40 = {
    .walk = {.width = 6, .channels = 4, .a_stride = 8, .b_stride = 8, .output_stride = 8,
    .b_row_stride = 48}, .span = cm_wide_span_prelu_s16_s16, .parameters = &layer40_parameters,
    .per_pixel = 1, .a_bytes = 2, .b_bytes = 0, .output_bytes = 2,
};

/* 41: wide.pw (conv2d) */
static const cm_wide_conv2d_layer layer41 = {
    .window = {.y = {.input = 6, .output = 6, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .x = {.input = 6, .output = 6, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .input_channels = 4, .output_channels = 4, .input_stride = 8, .output_stride = 8,
    .input_zero_point = 0}, .widths = {.input = 2, .staged = 2, .weight = 1, .output = 2},
    .groups = 1, .group_inputs = 4, .group_outputs = 4, .weights = layer41_weights, .depth = 8,
    .group_weight_bytes = 32, .gemm = cm_helium_gemm_x16w8, .gemm_pixels = 3,
    .rescale = {.bias = layer41_rescale_bias, .multiplier = layer41_rescale_multiplier,
    .shift = layer0_rescale_shift, .per_channel = 0, .zero_point = 0, .min = -32768, .max = 32767,
    .run = cm_rescale_s16_signed}, .pointwise = 1, .tile_pixels = 18, .tile_channels = 8,
    .gathered_pixels = 3, .patches_offset = 576, .work_offset = 624,
};

static const cm_wide_add_parameters layer42_parameters = {
    .a_factor = 120882973, .b_factor = 504690426, .output = {.offset = 4096, .shift = 13,
    .min = -32768, .max = 32767},
};

/* 42: wide (wide_add) */
static const cm_wide_elementwise_layer layer42 = {
    .walk = {.width = 6, .channels = 4, .a_stride = 8, .b_stride = 8, .output_stride = 8,
    .b_row_stride = 48}, .span = cm_wide_span_add_s16_s16_s16, .parameters = &layer42_parameters,
    .per_pixel = 0, .a_bytes = 2, .b_bytes = 2, .output_bytes = 2,
};

/* 44: wide (sum) */
static const cm_wide_sum_layer layer44 = {
    .reduce = {.outer = 1, .count = 36, .inner = 4, .input_zero_point = 0,
    .output = {.multiplier = 1783110659, .shift = -3, .zero_point = 0, .min = -32768,
    .max = 32767}}, .output_bytes = 2, .dropped_bits = 0,
};

static const cm_segments layer45_parameters = {
    .pages = layer45_parameters_pages, .knots = layer45_parameters_knots, .page_count = 8,
    .knot_count = 113,
};

/* 45: wide (interpolate) */
static const cm_wide_elementwise_layer layer45 = {
    .walk = {.width = 1, .channels = 4, .a_stride = 8, .b_stride = 8, .output_stride = 8,
    .b_row_stride = 8}, .span = cm_wide_span_interpolate_s16_s16, .parameters = &layer45_parameters,
    .per_pixel = 0, .a_bytes = 2, .b_bytes = 0, .output_bytes = 2,
};

static const cm_mul_parameters layer48_parameters = {
    .a_zero_point = 0, .b_zero_point = 0, .output = {.multiplier = 1148173169, .shift = -13,
    .zero_point = 0, .min = -32768, .max = 32767},
};

/* 48: wide (mul) */
static const cm_wide_elementwise_layer layer48 = {
    .walk = {.width = 36, .channels = 4, .a_stride = 8, .b_stride = 0, .output_stride = 8,
    .b_row_stride = 0}, .span = cm_wide_span_mul_s16_s16_s16, .parameters = &layer48_parameters,
    .per_pixel = 0, .a_bytes = 2, .b_bytes = 2, .output_bytes = 2,
};

/* 50: wide (max_pool2d) */
static const cm_pool_layer layer50 = {
    .window = {.y = {.input = 6, .output = 3, .kernel = 2, .stride = 2, .dilation = 1,
    .padding = 0}, .x = {.input = 6, .output = 3, .kernel = 2, .stride = 2, .dilation = 1,
    .padding = 0}, .input_channels = 4, .output_channels = 4, .input_stride = 8, .output_stride = 8,
    .input_zero_point = 0}, .counted_bottom = -1, .counted_right = -1, .divisor = 0,
};

/* 51: wide (resize_bilinear) */
static const cm_wide_resize_layer layer51 = {
    .row_taps = layer51_row_taps, .column_taps = layer51_row_taps, .batches = 1, .input_height = 3,
    .input_width = 3, .output_height = 6, .output_width = 6, .channels = 4,
};

/* 52: wide (maximum) */
static const cm_wide_elementwise_layer layer52 = {
    .walk = {.width = 6, .channels = 4, .a_stride = 8, .b_stride = 8, .output_stride = 16,
    .b_row_stride = 48}, .span = cm_wide_span_max_s16_s16_s16, .per_pixel = 0, .a_bytes = 2,
    .b_bytes = 2, .output_bytes = 2,
};

/* 53: wide (minimum) */
static const cm_wide_elementwise_layer layer53 = {
    .walk = {.width = 6, .channels = 4, .a_stride = 8, .b_stride = 8, .output_stride = 16,
    .b_row_stride = 48}, .span = cm_wide_span_min_s16_s16_s16, .per_pixel = 0, .a_bytes = 2,
    .b_bytes = 2, .output_bytes = 2,
};

/* 55: wide (avg_pool2d) */
static const cm_pool_layer layer55 = {
    .window = {.y = {.input = 6, .output = 2, .kernel = 3, .stride = 3, .dilation = 1,
    .padding = 0}, .x = {.input = 6, .output = 2, .kernel = 3, .stride = 3, .dilation = 1,
    .padding = 0}, .input_channels = 8, .output_channels = 8, .input_stride = 16,
    .output_stride = 16, .input_zero_point = 0}, .counted_bottom = 0, .counted_right = 0,
    .divisor = 0,
};

static const cm_segments layer56_parameters = {
    .pages = layer56_parameters_pages, .knots = layer56_parameters_knots, .page_count = 8,
    .knot_count = 353,
};

/* 56: wide (interpolate) */
static const cm_wide_elementwise_layer layer56 = {
    .walk = {.width = 2, .channels = 8, .a_stride = 16, .b_stride = 16, .output_stride = 16,
    .b_row_stride = 32}, .span = cm_wide_span_interpolate_s16_s16,
    .parameters = &layer56_parameters, .per_pixel = 0, .a_bytes = 2, .b_bytes = 0,
    .output_bytes = 2,
};

/* 58: wide.lstm (lstm) */
static const cm_wide_recurrent_layer layer58 = {
    .recurrent = {.batches = 1, .steps = 4, .features = 8, .hidden = 4, .reverse = 0,
    .input_zero_point = 0, .from_input = {.weights = layer58_recurrent_from_input_weights,
    .bias = layer58_recurrent_from_input_bias,
    .multiplier = layer58_recurrent_from_input_multiplier,
    .shift = layer58_recurrent_from_input_shift, .per_channel = 0},
    .from_hidden = {.weights = layer58_recurrent_from_hidden_weights,
    .bias = layer58_recurrent_from_hidden_bias,
    .multiplier = layer58_recurrent_from_hidden_multiplier, .shift = layer0_rescale_shift,
    .per_channel = 0}, .sigmoid = layer19_sigmoid, .output = {.multiplier = 1449161687, .shift = 5,
    .zero_point = 0, .min = -32768, .max = 32767}}, .input_bytes = 2, .output_bytes = 2,
};

/* 59: wide.gru (gru) */
static const cm_wide_recurrent_layer layer59 = {
    .recurrent = {.batches = 1, .steps = 4, .features = 4, .hidden = 4, .reverse = 0,
    .input_zero_point = 0, .from_input = {.weights = layer59_recurrent_from_input_weights,
    .bias = layer59_recurrent_from_input_bias,
    .multiplier = layer59_recurrent_from_input_multiplier,
    .shift = layer59_recurrent_from_input_shift, .per_channel = 0},
    .from_hidden = {.weights = layer59_recurrent_from_hidden_weights,
    .bias = layer59_recurrent_from_hidden_bias,
    .multiplier = layer59_recurrent_from_hidden_multiplier, .shift = layer0_rescale_shift,
    .per_channel = 0}, .sigmoid = layer19_sigmoid, .output = {.multiplier = 1698396601, .shift = 4,
    .zero_point = 0, .min = -32768, .max = 32767}}, .input_bytes = 2, .output_bytes = 2,
};

/* 61: wide.norm (wide_layer_norm) */
static const cm_wide_layer_norm_layer layer61 = {
    .gain = layer61_gain, .offset = layer22_offset, .epsilon = 429832, .shift = 6,
    .output_zero_point = 0, .output_min = -32768, .output_max = 32767, .rows = 4, .length = 4,
};

/* 64: wide (matmul) */
static const cm_wide_matmul_layer layer64 = {
    .batches = 1, .rows = 4, .columns = 4, .depth = 4, .a_bytes = 2, .b_bytes = 2,
    .output_bytes = 2, .a_zero_point = 0, .b_zero_point = 0, .dropped_bits = 1,
    .output = {.multiplier = 1605560652, .shift = -13, .zero_point = 0, .min = -32768,
    .max = 32767},
};

/* 65: wide (wide_softmax) */
static const cm_wide_softmax_layer layer65 = {
    .decay = {.furthest = 65535, .shift = 13, .multiplier = 1548057114}, .rows = 4, .length = 4,
};

/* 66: wide (rearrange) */
static const cm_copy_layer layer66 = {
    .input_offset = 0, .block = {.planes = 4, .rows = 4, .bytes = 2, .from_plane = 2, .from_row = 8,
    .to_plane = 8, .to_row = 2},
};

/* 67: wide (matmul) */
static const cm_wide_matmul_layer layer67 = {
    .batches = 1, .rows = 4, .columns = 4, .depth = 4, .a_bytes = 2, .b_bytes = 2,
    .output_bytes = 2, .a_zero_point = 0, .b_zero_point = 0, .dropped_bits = 1,
    .output = {.multiplier = 1087863604, .shift = -13, .zero_point = 0, .min = -32768,
    .max = 32767},
};

static const cm_wide_add_parameters layer69_parameters = {
    .a_factor = 266721271, .b_factor = 270229171, .output = {.offset = 4096, .shift = 13,
    .min = -32768, .max = 32767},
};

/* 69: wide (wide_add) */
static const cm_wide_elementwise_layer layer69 = {
    .walk = {.width = 4, .channels = 4, .a_stride = 8, .b_stride = 8, .output_stride = 8,
    .b_row_stride = 32}, .span = cm_wide_span_add_s16_s16_s16, .parameters = &layer69_parameters,
    .per_pixel = 0, .a_bytes = 2, .b_bytes = 2, .output_bytes = 2,
};

/* 71: wide.fc (linear) */
static const cm_wide_conv2d_layer layer71 = {
    .window = {.y = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .x = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1,
    .padding = 0}, .input_channels = 16, .output_channels = 4, .input_stride = 32,
    .output_stride = 8, .input_zero_point = 0}, .widths = {.input = 2, .staged = 2, .weight = 1,
    .output = 2}, .groups = 1, .group_inputs = 16, .group_outputs = 4, .weights = layer71_weights,
    .depth = 16, .group_weight_bytes = 64, .gemm = cm_helium_gemv_x16w8, .gemm_pixels = 1,
    .rescale = {.bias = layer71_rescale_bias, .multiplier = layer71_rescale_multiplier,
    .shift = layer1_rescale_shift, .per_channel = 0, .zero_point = 0, .min = -32768, .max = 32767,
    .run = cm_rescale_s16_signed}, .pointwise = 1, .tile_pixels = 1, .tile_channels = 8,
    .gathered_pixels = 0, .patches_offset = 32, .work_offset = 32,
};

/* 72: wide (wide_log_softmax) */
static const cm_wide_log_softmax_layer layer72 = {
    .decay = {.furthest = 65535, .shift = 12, .multiplier = 2126424461}, .factor = 312760958,
    .octave_step = 19741150, .output = {.offset = 4096, .shift = 13, .min = -32768, .max = 32767},
    .rows = 1, .length = 4,
};

/* 74: wide (sum_of_squares) */
static const cm_sum_of_squares_layer layer74 = {
    .columns = 32, .inner = 1, .input_bytes = 2, .input_zero_point = 0, .input_stride = 64,
    .output_stride = 2, .bands = {.run_counts = layer35_bands_run_counts,
    .runs = layer35_bands_runs, .exponents = layer35_bands_exponents, .count = 1, .run_count = 1,
    .weighted = 0}, .level = {.floor = -536870912, .origin = 29860334, .sign = 1,
    .multiplier = 1606894232, .shift = -7, .bias = 0, .min = -32768, .max = 32767,
    .to_logarithm = layer35_level_to_logarithm, .offsets = layer74_level_offsets,
    .offset_per_band = 0, .is_power = 0, .output_bytes = 2},
};

/* 75: wide (rearrange) */
static const cm_copy_layer layer75 = {
    .input_offset = 0, .block = {.planes = 1, .rows = 4, .bytes = 2, .from_plane = 0, .from_row = 0,
    .to_plane = 0, .to_row = 2},
};

static const cm_wide_add_parameters layer76_parameters = {
    .a_factor = 377637697, .b_factor = 148460352, .output = {.offset = 2048, .shift = 12,
    .min = -32768, .max = 32767},
};

/* 76: wide (wide_add) */
static const cm_wide_elementwise_layer layer76 = {
    .walk = {.width = 1, .channels = 4, .a_stride = 8, .b_stride = 8, .output_stride = 8,
    .b_row_stride = 8}, .span = cm_wide_span_add_s16_s16_s16, .parameters = &layer76_parameters,
    .per_pixel = 0, .a_bytes = 2, .b_bytes = 2, .output_bytes = 2,
};

static const cm_wide_add_parameters layer77_parameters = {
    .a_factor = 139138918, .b_factor = -277633978, .output = {.offset = -6723982, .shift = 19,
    .min = -128, .max = 127},
};

/* 77: (wide_add) */
static const cm_wide_elementwise_layer layer77 = {
    .walk = {.width = 1, .channels = 4, .a_stride = 4, .b_stride = 8, .output_stride = 4,
    .b_row_stride = 8}, .span = cm_wide_span_add_s8_s16_s8, .parameters = &layer77_parameters,
    .per_pixel = 0, .a_bytes = 1, .b_bytes = 2, .output_bytes = 1,
};

/* 78: (softmax) */
static const cm_softmax_layer layer78 = {
    .exponentials = layer78_exponentials, .exponential_count = 256, .rows = 1, .length = 4,
};

static const cm_affine_parameters layer79_parameters = {
    .factor = 334807488, .output = {.offset = 20185088, .shift = 19, .min = -128, .max = 127},
};

/* 79: (affine) */
static const cm_wide_elementwise_layer layer79 = {
    .walk = {.width = 1, .channels = 4, .a_stride = 8, .b_stride = 8, .output_stride = 4,
    .b_row_stride = 8}, .span = cm_wide_span_affine_s16_s8, .parameters = &layer79_parameters,
    .per_pixel = 0, .a_bytes = 2, .b_bytes = 0, .output_bytes = 1,
};

void *stored_input(void *arena, int index) {
  switch (index) {
    case 0: return (int8_t *)arena + 768;
    default: return NULL;
  }
}

void *stored_output(void *arena, int index) {
  switch (index) {
    case 0: return (int8_t *)arena + 1200;
    case 1: return (int8_t *)arena + 8;
    case 2: return (int8_t *)arena + 12;
    default: return NULL;
  }
}

int stored_run(void *memory) {
  int8_t *const arena = (int8_t *)memory;
  if (arena == NULL || (uintptr_t)arena % 4 != 0) return 1;

  /* 0: narrow.conv (conv2d) */
  cm_conv2d(&layer0, arena + 768, NULL, arena + 1020, arena, 0, 6);
  LAYER_DONE(0);
  /* 1: narrow.dw (depthwise_conv2d) */
  cm_depthwise_conv2d(&layer1, arena + 1020, arena + 480, arena, 0, 6);
  LAYER_DONE(1);
  /* 2: narrow.act (prelu) */
  cm_elementwise(&layer2, arena + 480, NULL, arena + 876, 6);
  LAYER_DONE(2);
  /* 3: narrow.pw (conv2d) */
  cm_conv2d(&layer3, arena + 876, arena + 1020, arena + 876, arena, 0, 6);
  LAYER_DONE(3);
  /* 5: narrow (sum) */
  cm_sum(&layer5, arena + 876, arena);
  LAYER_DONE(5);
  /* 6: narrow (lookup) */
  cm_elementwise(&layer6, arena, NULL, arena, 1);
  LAYER_DONE(6);
  /* 9: narrow (mul) */
  cm_elementwise(&layer9, arena + 876, arena, arena + 432, 1);
  LAYER_DONE(9);
  /* 11: narrow (max_pool2d) */
  cm_max_pool2d(&layer11, arena + 432, arena, 0, 3);
  LAYER_DONE(11);
  /* 12: narrow (resize_bilinear) */
  cm_resize_bilinear(&layer12, arena, arena + 288);
  LAYER_DONE(12);
  /* 13: narrow (maximum) */
  cm_elementwise(&layer13, arena + 288, arena + 432, arena, 6);
  LAYER_DONE(13);
  /* 14: narrow (minimum) */
  cm_elementwise(&layer14, arena + 288, arena + 432, arena + 4, 6);
  LAYER_DONE(14);
  /* 16: narrow (avg_pool2d) */
  cm_avg_pool2d(&layer16, arena, arena + 288, 0, 2);
  LAYER_DONE(16);
  /* 17: narrow (lookup) */
  cm_elementwise(&layer17, arena + 288, NULL, arena + 144, 2);
  LAYER_DONE(17);
  /* 19: narrow.lstm (lstm) */
  cm_lstm(&layer19, arena + 144, NULL, NULL, arena + 176, (void *)(arena + 192), (void *)(arena + 200), arena + 208);
  LAYER_DONE(19);
  /* 20: narrow.gru (gru) */
  cm_gru(&layer20, arena + 176, NULL, arena + 104, (void *)(arena + 120), arena + 192);
  LAYER_DONE(20);
  /* 22: narrow.norm (layer_norm) */
  cm_layer_norm(&layer22, arena + 104, arena + 120);
  LAYER_DONE(22);
  /* 25: narrow (matmul) */
  cm_matmul(&layer25, arena + 120, arena + 120, arena + 72, arena + 176);
  LAYER_DONE(25);
  /* 26: narrow (softmax) */
  cm_softmax(&layer26, arena + 72, arena + 104);
  LAYER_DONE(26);
  /* 27: narrow (rearrange) */
  cm_copy(&layer27, arena + 120, arena + 88);
  LAYER_DONE(27);
  /* 28: narrow (matmul) */
  cm_matmul(&layer28, arena + 104, arena + 88, arena + 72, arena + 176);
  LAYER_DONE(28);
  /* 30: narrow (add) */
  cm_elementwise(&layer30, arena + 72, arena + 120, arena + 32, 1);
  LAYER_DONE(30);
  /* 32: narrow.fc (linear) */
  cm_linear_row(&layer32, arena + 32, arena + 32, arena + 176);
  LAYER_DONE(32);
  /* 33: narrow (log_softmax) */
  cm_log_softmax(&layer33, arena + 32, arena + 4);
  LAYER_DONE(33);
  /* 35: narrow (sum_of_squares) */
  cm_sum_of_squares(&layer35, arena + 144, arena + 8, 1);
  LAYER_DONE(35);
  /* 36: narrow (rearrange) */
  cm_copy(&layer36, arena + 8, arena);
  LAYER_DONE(36);
  /* 37: narrow (add) */
  cm_elementwise(&layer37, arena + 4, arena, arena + 1200, 1);
  LAYER_DONE(37);
  /* 38: wide.conv (conv2d) */
  cm_conv2d_wide(&layer38, arena + 768, (void *)(arena + 912), arena, 0, 6);
  LAYER_DONE(38);
  /* 39: wide.dw (depthwise_conv2d) */
  cm_depthwise_conv2d_wide(&layer39, (void *)(arena + 912), (void *)(arena + 624), arena, 0, 6);
  LAYER_DONE(39);
  /* 40: wide.act (wide_prelu) */
  cm_elementwise_wide(&layer40, (void *)(arena + 624), NULL, (void *)(arena + 624), 6);
  LAYER_DONE(40);
  /* 41: wide.pw (conv2d) */
  cm_conv2d_wide(&layer41, (void *)(arena + 624), (void *)(arena + 624), arena, 0, 6);
  LAYER_DONE(41);
  /* 42: wide (wide_add) */
  cm_elementwise_wide(&layer42, (void *)(arena + 624), (void *)(arena + 912), (void *)(arena), 6);
  LAYER_DONE(42);
  /* 44: wide (sum) */
  cm_sum_s16(&layer44, (void *)(arena), (void *)(arena + 288));
  LAYER_DONE(44);
  /* 45: wide (interpolate) */
  cm_elementwise_wide(&layer45, (void *)(arena + 288), NULL, (void *)(arena + 288), 1);
  LAYER_DONE(45);
  /* 48: wide (mul) */
  cm_elementwise_wide(&layer48, (void *)(arena), (void *)(arena + 288), (void *)(arena + 864), 1);
  LAYER_DONE(48);
  /* 50: wide (max_pool2d) */
  cm_max_pool2d_s16(&layer50, (void *)(arena + 864), (void *)(arena), 0, 3);
  LAYER_DONE(50);
  /* 51: wide (resize_bilinear) */
  cm_resize_bilinear_s16(&layer51, (void *)(arena), (void *)(arena + 576));
  LAYER_DONE(51);
  /* 52: wide (maximum) */
  cm_elementwise_wide(&layer52, (void *)(arena + 576), (void *)(arena + 864), (void *)(arena), 6);
  LAYER_DONE(52);
  /* 53: wide (minimum) */
  cm_elementwise_wide(&layer53, (void *)(arena + 576), (void *)(arena + 864), (void *)(arena + 8), 6);
  LAYER_DONE(53);
  /* 55: wide (avg_pool2d) */
  cm_avg_pool2d_s16(&layer55, (void *)(arena), (void *)(arena + 576), 0, 2);
  LAYER_DONE(55);
  /* 56: wide (interpolate) */
  cm_elementwise_wide(&layer56, (void *)(arena + 576), NULL, (void *)(arena + 144), 2);
  LAYER_DONE(56);
  /* 58: wide.lstm (lstm) */
  cm_lstm_wide(&layer58, (void *)(arena + 144), NULL, NULL, (void *)(arena + 240), (void *)(arena + 208), (void *)(arena + 216), arena + 272);
  LAYER_DONE(58);
  /* 59: wide.gru (gru) */
  cm_gru_wide(&layer59, (void *)(arena + 240), NULL, (void *)(arena + 208), (void *)(arena + 104), arena + 272);
  LAYER_DONE(59);
  /* 61: wide.norm (wide_layer_norm) */
  cm_layer_norm_s16_s16(&layer61, (void *)(arena + 208), (void *)(arena + 96));
  LAYER_DONE(61);
  /* 64: wide (matmul) */
  cm_matmul_wide(&layer64, (void *)(arena + 96), (void *)(arena + 96), (void *)(arena), arena + 208);
  LAYER_DONE(64);
  /* 65: wide (wide_softmax) */
  cm_softmax_s16_s16(&layer65, (void *)(arena), (void *)(arena + 64));
  LAYER_DONE(65);
  /* 66: wide (rearrange) */
  cm_copy(&layer66, (void *)(arena + 96), (void *)(arena + 32));
  LAYER_DONE(66);
  /* 67: wide (matmul) */
  cm_matmul_wide(&layer67, (void *)(arena + 64), (void *)(arena + 32), (void *)(arena), arena + 208);
  LAYER_DONE(67);
  /* 69: wide (wide_add) */
  cm_elementwise_wide(&layer69, (void *)(arena), (void *)(arena + 96), (void *)(arena + 32), 1);
  LAYER_DONE(69);
  /* 71: wide.fc (linear) */
  cm_conv2d_wide(&layer71, (void *)(arena + 32), (void *)(arena + 32), arena + 208, 0, 1);
  LAYER_DONE(71);
  /* 72: wide (wide_log_softmax) */
  cm_log_softmax_s16_s16(&layer72, (void *)(arena + 32), (void *)(arena + 8));
  LAYER_DONE(72);
  /* 74: wide (sum_of_squares) */
  cm_sum_of_squares(&layer74, (void *)(arena + 144), (void *)(arena + 16), 1);
  LAYER_DONE(74);
  /* 75: wide (rearrange) */
  cm_copy(&layer75, (void *)(arena + 16), (void *)(arena));
  LAYER_DONE(75);
  /* 76: wide (wide_add) */
  cm_elementwise_wide(&layer76, (void *)(arena + 8), (void *)(arena), (void *)(arena), 1);
  LAYER_DONE(76);
  /* 77: (wide_add) */
  cm_elementwise_wide(&layer77, arena + 1200, (void *)(arena), arena + 8, 1);
  LAYER_DONE(77);
  /* 78: (softmax) */
  cm_softmax(&layer78, arena + 8, arena + 12);
  LAYER_DONE(78);
  /* 79: (affine) */
  cm_elementwise_wide(&layer79, (void *)(arena), NULL, arena + 8, 1);
  LAYER_DONE(79);
  return 0;
}
