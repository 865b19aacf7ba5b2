/* Changes a tensor's scale and width: between a recurrent layer's 16-bit state and the rest. */
#include "../include/cm_kernels.h"
#include "../include/cm_wide_lanes.h"

CM_KERNEL void cm_requantize(const cm_requantize_layer *layer, const void *input, void *output) {
  CM_FOR_LANES(i, active, layer->count) {
    const cm_lanes x = cm_load_at(input, i, layer->input_bytes, active) - layer->input_zero_point;
    cm_store_at(output, i, layer->output_bytes, cm_lanes_to_output(x, &layer->output), active);
  }
}
