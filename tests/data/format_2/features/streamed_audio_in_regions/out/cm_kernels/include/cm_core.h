/* What start-up code must set for the kernels, as far as the caller is allowed to see it.
 * Each function returns what is wrong, or NULL. */
#ifndef CM_CORE_H
#define CM_CORE_H

#include <stddef.h>
#include <stdint.h>

#include "cm_isa.h"

#if CM_ON_DEVICE && (defined(__ARM_FEATURE_UNALIGNED) || !CM_PORTABLE)

#define CM_CPUID (*(const volatile uint32_t *)0xE000ED00)
#define CM_CCR (*(const volatile uint32_t *)0xE000ED14)
#define CM_CPACR (*(const volatile uint32_t *)0xE000ED88)
#define CM_FPCCR (*(const volatile uint32_t *)0xE000EF34)

#define CM_CCR_UNALIGN_TRP (1u << 3)
#define CM_CCR_BP (1u << 18)
#define CM_CCR_LOB (1u << 19)
#define CM_CPACR_CP10_PRIVILEGED (1u << 20)
#define CM_FPCCR_ASPEN (1u << 31)
#define CM_CONTROL_NPRIV (1u << 0)
#define CM_CONTROL_FPCA (1u << 2)
#define CM_PART_M85 0xD23u

static inline uint32_t cm_control(void) {
  uint32_t control;
  __asm__ volatile("mrs %0, control" : "=r"(control));
  return control;
}

/* Reading the registers above faults in an unprivileged thread. A handler is always privileged. */
static inline int cm_is_privileged(void) {
  uint32_t exception;
  __asm__ volatile("mrs %0, ipsr" : "=r"(exception));
  return exception != 0 || !(cm_control() & CM_CONTROL_NPRIV);
}

#if CM_HELIUM
static inline int cm_interrupts_save_helium(void) {
  if (cm_is_privileged()) return (CM_FPCCR & CM_FPCCR_ASPEN) != 0;
  /* With ASPEN, any use of the FPU sets FPCA, which every thread may read. */
  uint32_t unused;
  __asm__ volatile("vmrs %0, fpscr\n\tisb" : "=r"(unused));
  return (cm_control() & CM_CONTROL_FPCA) != 0;
}
#endif

/* A setting under which a run can fault. */
static inline const char *cm_core_hazard(void) {
#if CM_HELIUM
  if (cm_is_privileged() && !(CM_CPACR & CM_CPACR_CP10_PRIVILEGED))
    return "enable the FPU in CPACR";
  if (!cm_interrupts_save_helium()) return "set FPCCR.ASPEN";
#else
  if (cm_is_privileged() && (CM_CCR & CM_CCR_UNALIGN_TRP)) return "clear CCR.UNALIGN_TRP";
#endif
  return NULL;
}

/* A setting that only costs time. */
static inline const char *cm_core_slowdown(void) {
  if (!CM_HELIUM || !cm_is_privileged()) return NULL;
  if (!(CM_CCR & CM_CCR_LOB)) return "set CCR.LOB";
  return (CM_CPUID >> 4 & 0xFFF) == CM_PART_M85 && !(CM_CCR & CM_CCR_BP) ? "set CCR.BP" : NULL;
}

#else
static inline const char *cm_core_hazard(void) { return NULL; }
static inline const char *cm_core_slowdown(void) { return NULL; }
#endif
#endif
