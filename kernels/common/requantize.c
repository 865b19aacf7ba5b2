/* Changes a tensor's scale and width: between a recurrent layer's 16-bit state and the rest. */
#include "../include/cm_arithmetic.h"
#include "../include/cm_kernels.h"

CM_KERNEL void cm_requantize(const cm_requantize_layer *layer, const void *input, void *output) {
  for (int32_t i = 0; i < layer->count; i++) {
    const int32_t x =
        layer->input_bytes == 1 ? ((const int8_t *)input)[i] : ((const int16_t *)input)[i];
    const int32_t y = cm_to_output(x - layer->input_zero_point, &layer->output);
    if (layer->output_bytes == 1) {
      ((int8_t *)output)[i] = (int8_t)y;
    } else {
      ((int16_t *)output)[i] = (int16_t)y;
    }
  }
}
