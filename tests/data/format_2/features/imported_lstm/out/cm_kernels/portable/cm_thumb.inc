/* Shared by the Thumb-1 kernels, which serve every core that has neither DSP nor Helium.
 *
 * Their time depends on the data. Built with CM_WORST_CASE they give the same answers, but always
 * in about their longest time, so that it can be measured.
 */
#if CM_ON_DEVICE && CM_PORTABLE

#ifdef CM_WORST_CASE
    .equ WORST_CASE, 1
#else
    .equ WORST_CASE, 0
#endif

/* Past work that would add nothing. */
.macro SKIP_IF_ZERO label
  .if WORST_CASE
    nop
  .else
    beq     \label
  .endif
.endm

/* Keeps r0 to r3. A frame of an odd number of words keeps the stack aligned to 8 bytes. */
.macro SAVE_REGISTERS frame
    SAVE    r4-r7, lr
    mov     r4, r8
    mov     r5, r9
    mov     r6, r10
    mov     r7, r11
    SAVE    r4-r7
  .irp n, 8, 9, 10, 11
    .cfi_rel_offset r\n, 4 * (\n - 8)
  .endr
    RESERVE (\frame)
.endm

.macro RESTORE_AND_RETURN frame
    RELEASE (\frame)
    RESTORE r4-r7
    mov     r8, r4
    mov     r9, r5
    mov     r10, r6
    mov     r11, r7
    RESTORE r4-r7, pc
.endm

#endif
