// Convolution, depthwise convolution and linear layers.
#include "arguments.h"

namespace cortex_m {
namespace {

constexpr int32_t kFormatVersion = 1;

// The row of the micro-kernel that weights were packed for. All zero if it cannot run here.
template <typename Row, size_t N>
const Row &packed_for(Arguments &a, const Row (&rows)[N], std::string_view name) {
  const Row &row = or_zero(find(rows, id_of(name.data(), name.size(), id_of("cm_", 3))));
  a.require(row.run, "its weights are packed for another core", "", name);
  return row;
}

// On overflow it is negative, which no description allows.
int32_t round_up(Number value, int32_t multiple) {
  return ((value + multiple - 1) / multiple * multiple).value;
}

// The arguments that the three operators start with.
struct Weighted {
  explicit Weighted(Arguments &a)
      : input(a.tensor()),
        weight(a.tensor()),
        bias(a.tensor(ScalarType::Int)),
        multiplier(a.tensor(ScalarType::Int)),
        shift(a.tensor()),
        channels(a.integer(1, kMostElements)),
        input_zero_point(a.integer()),
        output_zero_point(a.integer()),
        clamp(a.integers<2>()),
        kernel(a.text()) {
    a.integers(plan, 9, 0, kMostElements);
    a.require(plan[0] == kFormatVersion, "its weights are packed in a later format");
  }

  cm_rescale rescale(Arguments &a) const {
    a.require(multiplier.count == shift.count, "there must be a shift for each multiplier");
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
    }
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
    add = to_add(values);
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
  const auto &gemm = packed_for(a, cm_gemm_fn_rows, w.kernel);
  cm_conv2d_layer layer = {};
  layer.window = window;
  layer.groups = groups;
  layer.group_inputs = window.input_channels / groups;
  layer.group_outputs = w.channels / groups;
  layer.weights = w.weight.as();
  layer.depth =
      round_up(Number(window.y.kernel) * window.x.kernel * layer.group_inputs, gemm.depth_multiple);
  layer.group_weight_bytes = w.weight.count / groups;
  layer.gemm = gemm.run;
  layer.gemm_pixels = gemm.pixels;
  layer.rescale = w.rescale(a);
  if (residual.tensor.data) {
    a.require(residual.tensor.count == output.count, "the residual has the wrong size");
    layer.add = &residual.add;
    layer.add_span = add_span(residual.add);
    layer.residual_stride = w.channels;
  }
  layer.pointwise = is_identity(window.y) && is_identity(window.x);
  layer.tile_pixels = w.plan[3];
  layer.tile_channels = w.plan[4];
  layer.gathered_pixels = w.plan[5];
  layer.patches_offset = w.plan[6];
  layer.work_offset = w.plan[7];
  layer.result_offset = w.plan[8];

  const Tensor scratch = a.scratch();
  if (output.count == w.channels && layer.pointwise && gemm.pixels == 1 && groups == 1 &&
      !layer.add) {
    a.call("cm_linear_row", &layer, {w.input, output, scratch}, w.kernel);
  } else if (a.ok()) {
    const int32_t rows = output.count / w.channels / window.x.output;
    a.call("cm_conv2d", &layer, {w.input, residual.tensor, output, scratch, 0, rows}, w.kernel);
  }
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
  const auto &filter = packed_for(a, cm_filter_fn_rows, w.kernel);
  layer.depth_multiplier = w.channels / window.input_channels;
  layer.weights = w.weight.as();
  layer.taps = round_up(Number(window.y.kernel) * window.x.kernel, filter.tap_multiple);
  layer.filter = filter.run;
  layer.rescale = w.rescale(a);
  layer.tile_pixels = w.plan[3];
  layer.tile_channels = w.plan[4];
  layer.pitch = w.plan[5];
  layer.staged_offset = w.plan[6];
  layer.taps_offset = w.plan[7];
  const int32_t rows = output.size(0) * output.size(1);
  a.call("cm_depthwise_conv2d", &layer, {w.input, output, a.scratch(), 0, rows}, w.kernel);
}

}  // namespace cortex_m
