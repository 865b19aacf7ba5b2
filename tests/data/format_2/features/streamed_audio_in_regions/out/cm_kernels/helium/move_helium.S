/* Moving bytes down. Each vector is read before any of it is written over. */
#include "../include/cm_asm.inc"

#if CM_HELIUM

FUNCTION cm_move
    KEEP_LR_IN r12
    dlstp.8 lr, r2
1:  vldrb.8 q0, [r1], #16
    vstrb.8 q0, [r0], #16
    letp    lr, 1b
    RETURN_THROUGH r12
END_FUNCTION cm_move

#endif
