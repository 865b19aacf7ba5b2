# west build -b BOARD -t run . -- -DEXTRA_ZEPHYR_MODULES=/path/to/out
cmake_minimum_required(VERSION 3.20)
find_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})
project(firmware)

target_sources(app PRIVATE ../cmake/main.c)
