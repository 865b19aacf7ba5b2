# cmake -S . -B build -DMODEL=path/to/out [--toolchain cortex_m55.cmake]
cmake_minimum_required(VERSION 3.20)
project(firmware C)

add_subdirectory(${MODEL} model)
add_executable(firmware main.c)
target_link_libraries(firmware PRIVATE model)

if(CMAKE_CROSSCOMPILING)
  # Your vendor's start-up code and linker script go here. These suit QEMU's mps3-an547.
  target_sources(firmware PRIVATE startup.c)
  target_link_options(firmware PRIVATE
    -nostartfiles -T${CMAKE_CURRENT_SOURCE_DIR}/board.ld -Wl,--gc-sections)
endif()
