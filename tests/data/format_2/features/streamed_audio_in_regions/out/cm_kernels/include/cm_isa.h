/* Which kernels the compiler's flags select. C and assembly both include this file. */
#ifndef CM_ISA_H
#define CM_ISA_H

#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
#define CM_ON_DEVICE 1
#else
#define CM_ON_DEVICE 0
#endif

#if CM_ON_DEVICE && defined(__ARM_FEATURE_MVE)
#define CM_HELIUM 1
#else
#define CM_HELIUM 0
#endif

#if CM_ON_DEVICE && defined(__ARM_FEATURE_DSP) && !CM_HELIUM
#define CM_DSP 1
#else
#define CM_DSP 0
#endif

#define CM_PORTABLE (!CM_HELIUM && !CM_DSP)

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "cortex_m packs weights for little-endian cores"
#endif

#endif
