/* The instructions that move the stack pointer, each with what a debugger needs to unwind it.
 * The tables go in .debug_frame, which takes no flash. cm_asm.inc includes this file. */
    .cfi_sections .debug_frame

.macro BEGIN_FRAME
    .cfi_startproc
    .set .Lframe_bytes, 0
    .set .Lsaved, 0                 /* a bit for each core register whose old value has a place */
.endm

.macro FRAME_IS bytes
    .set .Lframe_bytes, \bytes
    .cfi_def_cfa_offset .Lframe_bytes
.endm

/* Code that follows a return is taken to have the frame that was built last. */
.macro FRAME_GROWS bytes
    FRAME_IS (.Lframe_bytes + \bytes)
    .set .Lbuilt_bytes, .Lframe_bytes
.endm

/* Sets .Llisted to a bit for each register of a list, and .Lcount to their number. */
.macro READ_LIST bank, list:vararg
    .set .Llisted, 0
  .irp item, \list
    .ifc \item, lr
    .set .Llisted, .Llisted | (1 << 14)
    .endif
    .ifc \item, pc
    .set .Llisted, .Llisted | (1 << 15)
    .endif
    .irp first, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
      .ifc \item, \bank\first
    .set .Llisted, .Llisted | (1 << \first)
      .endif
      .irp last, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        .ifc \item, \bank\first-\bank\last
    .set .Llisted, .Llisted | ((2 << \last) - (1 << \first))
        .endif
      .endr
    .endr
  .endr
    .set .Lcount, 0
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    .set .Lcount, .Lcount + ((.Llisted >> \n) & 1)
  .endr
.endm

/* Says where the listed registers that are among the bits of `wanted` now lie. */
.macro NOTE_PLACES bank, size, wanted
    .set .Lplace, 0
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    .if ((.Llisted & \wanted) >> \n) & 1
    .cfi_offset \bank\n, .Lplace - .Lframe_bytes
    .endif
    .set .Lplace, .Lplace + \size * ((.Llisted >> \n) & 1)
  .endr
.endm

/* The caller's value of r4-r11 or lr is the first that is pushed. */
.macro SAVE list:vararg
    push    {\list}
    READ_LIST r, \list
    FRAME_GROWS (4 * .Lcount)
    NOTE_PLACES r, 4, (0x4FF0 & ~.Lsaved)
    .set .Lsaved, .Lsaved | .Llisted
.endm

.macro RESTORE list:vararg
    pop     {\list}
    READ_LIST r, \list
  .if .Llisted >> 15
    FRAME_IS .Lbuilt_bytes
  .else
    FRAME_IS (.Lframe_bytes - 4 * .Lcount)
  .endif
.endm

.macro SAVE_VECTORS list:vararg
    vpush   {\list}
    READ_LIST d, \list
    FRAME_GROWS (8 * .Lcount)
    NOTE_PLACES d, 8, 0xFF00
.endm

.macro RESTORE_VECTORS list:vararg
    vpop    {\list}
    READ_LIST d, \list
    FRAME_IS (.Lframe_bytes - 8 * .Lcount)
.endm

.macro RESERVE bytes
    sub     sp, sp, #\bytes
    FRAME_GROWS \bytes
.endm

.macro RELEASE bytes
    add     sp, sp, #\bytes
    FRAME_IS (.Lframe_bytes - \bytes)
.endm
