/* The board's regions come from the command line. Sections named .board are not the model's. */
MEMORY {
  CODE (rx) : ORIGIN = code_start, LENGTH = code_size
  CONSTANTS (r) : ORIGIN = constants_start, LENGTH = constants_size
  RAM (rw) : ORIGIN = ram_start, LENGTH = ram_size
}

ENTRY(board_reset)

SECTIONS {
  .board : {
    KEEP(*(.vectors))
    *board_start.c.o(.text* .rodata*)
    *board_harness.c.o(.text* .rodata*)
  } > CODE
  .text : { *(.text*) } > CODE
  .ARM.exidx : { *(.ARM.exidx*) } > CODE
  .rodata : { *(.rodata*) } > CONSTANTS

  /* The stack comes first, so that overflowing it faults instead of spoiling data. */
  .stack (NOLOAD) : {
    board_stack_bottom = .;
    . += 16K;
    board_stack_top = .;
  } > RAM
  /* QEMU loads data in place, and starts with RAM cleared. */
  .data : { *(.data*) } > RAM
  .bss (NOLOAD) : { *(.bss*) *(COMMON) } > RAM
}
