/* What a program on the simulated board can ask of the host, through semihosting. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

extern uint32_t board_stack_bottom[], board_stack_top[];

int board_open(const char *name, int writing);
/* Whether all the bytes were there. */
int board_read(int file, void *bytes, uint32_t count);
void board_write(int file, const void *bytes, uint32_t count);
void board_print(const char *text);
void board_print_hex(uint32_t value);
__attribute__((noreturn)) void board_exit(int status);
__attribute__((noreturn)) void board_fail(const char *cause);

#endif
