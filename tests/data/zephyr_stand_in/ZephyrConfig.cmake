# Stands in for Zephyr's CMake package, which no package registry carries. It has the commands that
# a module calls, and hands out Zephyr's flags as Zephyr does: from an interface library.
project(stand_in C ASM)

add_library(zephyr_interface INTERFACE)
target_compile_options(zephyr_interface INTERFACE
  -mcpu=cortex-m55 -mfloat-abi=hard -Os -ffreestanding -Wall -Werror $<$<COMPILE_LANGUAGE:C>:-std=c99>)

add_executable(app ${BOARD_FILES}/startup.c)
target_link_libraries(app PRIVATE zephyr_interface)
target_link_options(app PRIVATE -nostartfiles -T${BOARD_FILES}/board.ld -Wl,--gc-sections)

macro(zephyr_library_named name)
  set(current_library ${name})
  add_library(${name} STATIC "")
  target_link_libraries(${name} PUBLIC zephyr_interface)
  target_link_libraries(app PRIVATE -Wl,--whole-archive ${name} -Wl,--no-whole-archive)
endmacro()

function(zephyr_library_sources)
  target_sources(${current_library} PRIVATE ${ARGN})
endfunction()

function(zephyr_include_directories folder)
  target_include_directories(zephyr_interface INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
endfunction()

file(STRINGS ${EXTRA_ZEPHYR_MODULES}/zephyr/module.yml folder REGEX "^  cmake: ")
string(REPLACE "  cmake: " "" folder ${folder})
add_subdirectory(${EXTRA_ZEPHYR_MODULES}/${folder} module)
