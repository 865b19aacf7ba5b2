/* Element-wise spans that stay in 8 bits. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

/* r0 parameters, r1 a, r2 b, r3 output, [sp] count */
.macro SPAN name, operation
FUNCTION \name
    ldr     r12, [sp]
    SAVE    lr
    dlstp.8 lr, r12
1:  vldrb.8 q0, [r1], #16
  .ifc \operation, lookup
    vldrb.u8    q1, [r0, q0]
  .else
    vldrb.8 q1, [r2], #16
    \operation  q1, q0, q1
  .endif
    vstrb.8 q1, [r3], #16
    letp    lr, 1b
    RESTORE pc
END_FUNCTION \name
.endm

SPAN cm_span_min, vmin.s8
SPAN cm_span_max, vmax.s8
SPAN cm_span_lookup, lookup

#endif
