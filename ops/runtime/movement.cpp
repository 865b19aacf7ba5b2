// Data movement.
#include "arguments.h"

namespace cortex_m {
namespace {

// The output's own shape is the one that counts.
Tensor input_and_shape(Arguments &a) {
  const Tensor input = a.integer_tensor();
  a.next();
  return input;
}

Tensor output_like(Arguments &a, const Tensor &input) {
  return a.tensor(input.element_bytes == 2 ? ScalarType::Short : ScalarType::Char);
}

}  // namespace

CM_OPERATOR(reshape) {
  const Tensor input = input_and_shape(a), output = output_like(a, input);
  const cm_block block = {1, 1, input.bytes(), 0, 0, 0, 0};
  if (a.require(input.count == output.count, "the output has the wrong size")) {
    cm_copy_block(output.as(), input.as(), &block);
  }
}

CM_OPERATOR(rearrange) {
  const Tensor input = input_and_shape(a);
  const int32_t offset = a.integer(0, kMostElements), width = input.element_bytes;
  int32_t sizes[CM_MAX_LOOPS], strides[CM_MAX_LOOPS];
  int32_t depth = a.integers(sizes, CM_MAX_LOOPS, 1, kMostElements);
  a.require(a.integers(strides, CM_MAX_LOOPS, -kMostElements, kMostElements) == depth,
            "sizes and strides differ in number");
  const Tensor output = output_like(a, input);

  cm_loop loops[CM_MAX_LOOPS];
  int64_t count = 1;
  for (int32_t i = depth - 1; i >= 0 && a.require(count <= output.count, "too many elements");
       i--) {
    loops[i] = {sizes[i], strides[i] * width, static_cast<int32_t>(count) * width};
    count *= sizes[i];
  }
  if (!a.require(count == output.count, "the loops do not fill the output")) {
    return;
  }
  cm_block block = {1, 1, width, 0, 0, 0, 0};
  if (depth > 0 && loops[depth - 1].input_stride == width) block.bytes *= loops[--depth].count;
  if (depth > 0) {
    const cm_loop &rows = loops[--depth];
    block.rows = rows.count, block.from_row = rows.input_stride, block.to_row = rows.output_stride;
  }
  const cm_copy_layer layer = {loops, depth, offset * width, block};
  a.call("cm_copy", &layer, {input, output});
}

CM_OPERATOR(gather) {
  const Tensor input = input_and_shape(a), runs = a.tensor(ScalarType::Int);
  const int32_t fill = a.integer(), repeats = a.integer(1, kMostElements);
  const int32_t stride = a.integer(), width = input.element_bytes;
  const Tensor output = output_like(a, input);
  const int32_t *run = runs.as<int32_t>();
  Number length = 0;
  a.require(runs.has_shape({runs.size(0), 2}), "runs must have two columns");
  for (int32_t i = 1; i < runs.count; i += 2) length = length + run[i];
  a.require((length * repeats == output.count).holds(), "the runs do not fill the output");
  const cm_gather_layer layer = {run, runs.size(0), width, fill, repeats, stride};
  a.call("cm_gather", &layer, {input, output});
}

CM_OPERATOR(cat) {
  EValue &parts = a.next();
  const int32_t dim = a.integer(0);
  const Tensor output = a.integer_tensor();
  if (!a.require(parts.isTensorList() && dim < output.rank, "it needs tensors and an axis")) return;
  int32_t outer = 1, done = 0;
  for (int32_t axis = 0; axis < dim; axis++) outer *= output.size(axis);
  const int32_t row = output.bytes() / outer;
  for (const auto &item : parts.toTensorList()) {
    const Tensor part = a.to_tensor(item);
    const int32_t run = part.bytes() / outer;
    if (!a.require(part.element_bytes == output.element_bytes && part.count % outer == 0 &&
                       run <= row - done,
                   "the parts do not match the output")) {
      return;
    }
    const cm_block block = {1, outer, run, 0, run, 0, row};
    cm_copy_block(output.as() + done, part.as(), &block);
    done += run;
  }
  a.require(done == row, "the parts do not fill the output");
}

}  // namespace cortex_m
