/* Off Helium, helium/resize_helium.S is the C that it rewrites. */
#include "../include/cm_kernels.h"

#if !CM_HELIUM

CM_KERNEL void cm_helium_resize_bilinear(const cm_resize_layer *layer, const int8_t *input,
                                         int8_t *output) {
  cm_resize_bilinear(layer, input, output);
}

CM_KERNEL void cm_helium_resize_bilinear_ties_away(const cm_resize_layer *layer,
                                                   const int8_t *input, int8_t *output) {
  cm_resize_bilinear_ties_away(layer, input, output);
}

#endif
