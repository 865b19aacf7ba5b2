/* Off Helium, helium/softmax_helium.S is the C that it rewrites. */
#include "../include/cm_kernels.h"

#if !CM_HELIUM

CM_KERNEL void cm_helium_softmax(const cm_softmax_layer *layer, const int8_t *input,
                                 int8_t *output) {
  cm_softmax(layer, input, output);
}

#endif
