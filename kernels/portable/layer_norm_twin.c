/* Off Helium, helium/layer_norm_helium.S is the C that it rewrites. */
#include "../include/cm_kernels.h"

#if !CM_HELIUM

CM_KERNEL void cm_helium_layer_norm(const cm_layer_norm_layer *layer, const int8_t *input,
                                    int8_t *output) {
  cm_layer_norm(layer, input, output);
}

#endif
