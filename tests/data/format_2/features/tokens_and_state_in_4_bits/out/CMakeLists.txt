# Defines the library `stored`. The folder is also a Zephyr module. Do not edit.
cmake_minimum_required(VERSION 3.20)

set(sources
  stored.c
  stored_self_test.c
  cm_kernels/common/elementwise.c
  cm_kernels/common/elementwise_wide.c
  cm_kernels/common/levels.c
  cm_kernels/common/linear_row_w4.c
  cm_kernels/common/mul_fused.c
  cm_kernels/common/project_paired.c
  cm_kernels/common/put.c
  cm_kernels/common/recurrent_paired.c
  cm_kernels/common/reduce.c
  cm_kernels/common/requantize.c
  cm_kernels/common/rescale.c
  cm_kernels/common/sum_of_squares.c
  cm_kernels/common/take.c
  cm_kernels/dsp/gemm_w4_dsp.S
  cm_kernels/dsp/matvec_dsp.S
  cm_kernels/dsp/matvec_paired_dsp.S
  cm_kernels/dsp/rescale_dsp.S
  cm_kernels/portable/arithmetic_wide_portable.c
  cm_kernels/portable/bytes_portable.c
  cm_kernels/portable/copy_portable.c
  cm_kernels/portable/host_twins_w4.c
  cm_kernels/portable/matvec_portable.c
  cm_kernels/portable/move_portable.c
  cm_kernels/portable/region_portable.c
  cm_kernels/portable/tables_wide_portable.c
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
