# Defines the library `stored`. The folder is also a Zephyr module. Do not edit.
cmake_minimum_required(VERSION 3.20)

set(sources
  stored.c
  stored_self_test.c
  cm_kernels/common/linear_row.c
  cm_kernels/common/rescale.c
  cm_kernels/common/tflite_sequence.c
  cm_kernels/portable/copy_portable.c
  cm_kernels/portable/gemm_thumb.S
  cm_kernels/portable/host_twins_thumb.c
  cm_kernels/portable/matvec_portable.c
  cm_kernels/portable/move_portable.c
  cm_kernels/portable/rescale_thumb.S
)

# The kernels' speed assumes -O2, and a section each lets the linker drop what is unused.
# A source's own options come last, so they win over the -Os that Zephyr gives every library.
set_source_files_properties(${sources} PROPERTIES
  COMPILE_OPTIONS "-O2;-ffunction-sections;-fdata-sections")

if(COMMAND zephyr_library_named)
  zephyr_library_named(stored)
  zephyr_library_sources(${sources})
  zephyr_include_directories(.)
else()
  project(stored C)
  add_library(stored STATIC ${sources})
  target_include_directories(stored PUBLIC .)
  target_compile_features(stored PRIVATE c_std_11)
  # The assembly goes through the C compiler, so that it gets the same CPU flags.
  list(FILTER sources INCLUDE REGEX "\\.S$")
  if(sources)
    set_source_files_properties(${sources} PROPERTIES
      LANGUAGE C COMPILE_OPTIONS "-xassembler-with-cpp")
  endif()
endif()
