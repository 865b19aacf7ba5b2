// Convolution, depthwise convolution and linear layers.
#include "arguments.h"

namespace cortex_m {
namespace {

constexpr int32_t kFormatVersion = 1;

struct Gemm {
  std::string_view name;
  cm_gemm_fn *run;
  int32_t pixels, channels, depth_multiple, only_depth, work_per_depth, least_depth;
};

struct Filter {
  std::string_view name;
  cm_filter_fn *run;
  int32_t pixels, tap_multiple, only_3x3_stride, interleaves, channels;
};

// A host has every micro-kernel, and a core its own.
#define ROW(name, ...) {#name, cm_##name, __VA_ARGS__},
constexpr Gemm kGemms[] = {
#if CM_PORTABLE
    CM_PORTABLE_GEMMS(ROW)
#endif
#if CM_DSP || !CM_ON_DEVICE
        CM_DSP_GEMMS(ROW)
#endif
#if CM_HELIUM || !CM_ON_DEVICE
            CM_HELIUM_GEMMS(ROW)
#endif
};

constexpr Filter kFilters[] = {CM_COMMON_FILTERS(ROW)
#if CM_DSP || !CM_ON_DEVICE
                                   CM_DSP_FILTERS(ROW)
#endif
#if CM_HELIUM || !CM_ON_DEVICE
                                       CM_HELIUM_FILTERS(ROW)
#endif
};

template <typename Kernel, size_t N>
const Kernel &find(Arguments &a, const Kernel (&kernels)[N], std::string_view name) {
  for (const Kernel &kernel : kernels) {
    if (kernel.name == name) return kernel;
  }
  a.require(false, "this .pte was compiled for another core; its weights are packed for ", name);
  return kernels[0];
}

int64_t round_up(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// The arguments that the three operators start with.
struct Weighted {
  explicit Weighted(Arguments &a)
      : input(a.tensor()),
        weight(a.packed_weights()),
        bias(a.tensor(ScalarType::Int)),
        multiplier(a.tensor(ScalarType::Int)),
        shift(a.tensor()),
        channels(a.integer(1, kMostElements)),
        input_zero_point(a.zero_point()),
        output_zero_point(a.zero_point()),
        clamp(a.integers<2>(INT8_MIN, INT8_MAX)),
        kernel(a.text()) {
    a.integers(plan, 9, 0, kMostElements);
    a.require(plan[0] == kFormatVersion, "its weights are packed in a later format");
  }

  cm_rescale rescale(Arguments &a, int64_t padded_channels) const {
    a.require(bias.count == padded_channels, "the bias has the wrong size");
    a.check_scales(multiplier, shift, padded_channels);
    return {bias.as<int32_t>(), multiplier.as<int32_t>(), shift.as(),
            shift.count > 1,    output_zero_point,        clamp[0],
            clamp[1],           a.to_rescale(plan[1])};
  }

  cm_window window(cm_axis y, cm_axis x) const {
    return {y, x, input.size(-1), channels, input.size(-1), channels, input_zero_point};
  }

  cm_window sliding_window(Arguments &a) const {
    const auto size = a.integers<2>(1, kMostElements), stride = a.integers<2>(1, kMostElements);
    const auto padding = a.integers<4>(0, kMostElements);
    const auto dilation = a.integers<2>(1, kMostElements);
    cm_axis axes[2] = {};
    for (int i = 0; i < 2 && a.require(input.rank == 4, "the input must be NHWC"); i++) {
      const int64_t slack = int64_t{input.size(1 + i)} + padding[i] + padding[2 + i] -
                            int64_t{size[i] - 1} * dilation[i] - 1;
      const int32_t output = slack < 0 ? 0 : slack / stride[i] + 1;
      axes[i] = {input.size(1 + i), output, size[i], stride[i], dilation[i], padding[i]};
      a.check_axis(axes[i]);
    }
    a.require(int64_t{size[0]} * size[1] <= kMostElements, "the kernel is too large");
    return window(axes[0], axes[1]);
  }

  Tensor input, weight, bias, multiplier, shift;
  int32_t channels, input_zero_point, output_zero_point;
  std::array<int32_t, 2> clamp;
  std::string_view kernel;
  int32_t plan[9] = {};
};

struct Residual {
  explicit Residual(Arguments &a) : tensor(a.optional_tensor()) {
    int32_t values[17] = {};
    a.require(a.integers(values, 17) == (tensor.data ? 17 : 0), "a residual needs add's scales");
    add = a.to_add(values);
  }

  Tensor tensor;
  cm_add_parameters add;
};

bool is_identity(const cm_axis &axis) {
  return axis.kernel == 1 && axis.padding == 0 && axis.output == axis.input &&
         (axis.stride == 1 || axis.input == 1);
}

void multiply(Arguments &a, const Weighted &w, const Residual &residual, const cm_window &window,
              int32_t groups, const Tensor &output) {
  const Gemm &gemm = find(a, kGemms, w.kernel);
  if (!a.require(window.input_channels % groups == 0 && w.channels % groups == 0,
                 "groups must divide the channels")) {
    return;
  }
  cm_conv2d_layer layer = {};
  layer.window = window;
  layer.groups = groups;
  layer.group_inputs = window.input_channels / groups;
  layer.group_outputs = w.channels / groups;
  const int64_t products = int64_t{window.y.kernel} * window.x.kernel * layer.group_inputs;
  const int64_t depth = round_up(products, gemm.depth_multiple);
  const bool depth_suits =
      gemm.only_depth ? depth == gemm.only_depth : depth >= 32 || gemm.name != "helium_gemm";
  if (!a.require(
          depth <= w.weight.count && depth_suits &&
              w.weight.count == groups * round_up(layer.group_outputs, gemm.channels) * depth,
          "the weights do not match their packing, ", w.kernel)) {
    return;
  }
  layer.weights = w.weight.as();
  layer.depth = depth;
  layer.group_weight_bytes = w.weight.count / groups;
  layer.gemm = gemm.run;
  layer.gemm_pixels = gemm.pixels;
  layer.rescale = w.rescale(a, groups * round_up(layer.group_outputs, 8));
  if (residual.tensor.data) {
    a.require(residual.tensor.count == output.count, "the residual has the wrong size");
    layer.add = &residual.add;
    layer.add_span = add_span(residual.add);
    layer.residual_stride = w.channels;
  }
  layer.pointwise = is_identity(window.y) && is_identity(window.x);
  const int64_t pixels = layer.tile_pixels = w.plan[3];
  const int64_t channels = layer.tile_channels = w.plan[4];
  const int64_t gathered = layer.gathered_pixels = w.plan[5];
  layer.patches_offset = w.plan[6];
  layer.work_offset = w.plan[7];
  layer.result_offset = w.plan[8];

  const bool reads_all_in_place = layer.pointwise && gemm.pixels == 1 && depth == products;
  a.require(pixels > 0 && pixels % gemm.pixels == 0 && channels > 0 && channels % 8 == 0 &&
                gathered % gemm.pixels == 0 && gathered <= pixels &&
                (gathered > 0 || reads_all_in_place) &&
                layer.patches_offset >= 4 * pixels * channels &&
                layer.work_offset >= layer.patches_offset + gathered * depth &&
                layer.work_offset % 4 == 0 &&
                layer.result_offset >= layer.work_offset + gemm.work_per_depth * depth,
            "the tiles do not fit their scratch");
  const Tensor scratch = a.scratch(layer.result_offset + (layer.add ? pixels * channels : 0));
  if (!a.ok()) return;
  if (output.count == w.channels && layer.pointwise && gemm.pixels * groups == 1 && !layer.add) {
    cm_linear_row(&layer, w.input.as(), output.as(), scratch.data);
    return;
  }
  cm_conv2d(&layer, w.input.as(), residual.tensor.as(), output.as(), scratch.data, 0,
            output.count / w.channels / window.x.output);
}

Tensor image_output(Arguments &a, const Weighted &w, const cm_window &window) {
  const Tensor output = a.tensor();
  a.require(output.has_shape({w.input.size(0), window.y.output, window.x.output, w.channels}),
            "the output has the wrong shape");
  return output;
}

}  // namespace

CM_OPERATOR(conv2d) {
  const Weighted w(a);
  const Residual residual(a);
  const cm_window window = w.sliding_window(a);
  const int32_t groups = a.integer(1);
  multiply(a, w, residual, window, groups, image_output(a, w, window));
}

CM_OPERATOR(linear) {
  const Weighted w(a);
  const Residual residual(a);
  const int32_t rows = w.input.size(0);
  const Tensor output = a.tensor();
  a.require(w.input.rank == 2 && output.has_shape({rows, w.channels}), "the shapes do not match");
  multiply(a, w, residual, w.window({rows, rows, 1, 1, 1, 0}, {1, 1, 1, 1, 1, 0}), 1, output);
}

CM_OPERATOR(depthwise_conv2d) {
  const Weighted w(a);
  cm_depthwise_layer layer = {};
  const cm_window &window = layer.window = w.sliding_window(a);
  const Tensor output = image_output(a, w, window);
  const Filter &filter = find(a, kFilters, w.kernel);
  if (!a.require(w.channels % window.input_channels == 0, "the channels do not divide")) return;

  const cm_axis &x = window.x;
  layer.depth_multiplier = w.channels / window.input_channels;
  layer.weights = w.weight.as();
  layer.taps = round_up(window.y.kernel * x.kernel, filter.tap_multiple);
  layer.filter = filter.run;
  layer.rescale = w.rescale(a, round_up(w.channels, 8));
  const int32_t block = filter.interleaves ? 2 : filter.only_3x3_stride ? 1 : 4 * filter.pixels;
  const bool is_3x3 = window.y.kernel == 3 && x.kernel == 3 && x.dilation == 1;
  a.require(w.weight.count == round_up(w.channels, block) * layer.taps + 4 * filter.interleaves &&
                (!filter.only_3x3_stride || (is_3x3 && x.stride == filter.only_3x3_stride)),
            "the weights do not match their packing, ", w.kernel);

  const int64_t pixels = layer.tile_pixels = w.plan[3];
  const int64_t channels = layer.tile_channels = w.plan[4];
  const int64_t pitch = layer.pitch = w.plan[5];
  layer.staged_offset = w.plan[6];
  layer.taps_offset = w.plan[7];
  const int64_t columns = (pixels - 1) * x.stride + int64_t{x.kernel - 1} * x.dilation + 1;
  const int64_t sums = filter.interleaves ? pitch + channels : pixels * channels;
  const int64_t staged_end = layer.staged_offset + window.y.kernel * pitch;
  a.require(pixels > 0 && pixels % filter.pixels == 0 && channels > 0 && channels % 8 == 0 &&
                columns <= pitch / channels && pitch % 16 == 0 && layer.staged_offset >= 4 * sums &&
                layer.taps_offset % 4 == 0 &&
                (filter.only_3x3_stride ? layer.taps_offset == 0 : layer.taps_offset >= staged_end),
            "the tiles do not fit their scratch");
  const Tensor scratch =
      a.scratch(layer.taps_offset ? layer.taps_offset + int64_t{4} * layer.taps : staged_end);
  if (!a.ok()) return;
  cm_depthwise_conv2d(&layer, w.input.as(), output.as(), scratch.data, 0,
                      output.size(0) * output.size(1));
}

}  // namespace cortex_m
