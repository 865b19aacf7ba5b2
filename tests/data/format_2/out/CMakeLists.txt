# Defines the library `stored`. The folder is also a Zephyr module. Do not edit.
cmake_minimum_required(VERSION 3.20)

set(sources
  stored.c
  stored_self_test.c
  cm_kernels/common/arithmetic_spans.c
  cm_kernels/common/conv2d.c
  cm_kernels/common/conv2d_wide.c
  cm_kernels/common/depthwise.c
  cm_kernels/common/depthwise_wide.c
  cm_kernels/common/elementwise.c
  cm_kernels/common/elementwise_wide.c
  cm_kernels/common/layer_norm.c
  cm_kernels/common/layer_norm_wide.c
  cm_kernels/common/levels.c
  cm_kernels/common/linear_row.c
  cm_kernels/common/matmul.c
  cm_kernels/common/matmul_wide.c
  cm_kernels/common/movement.c
  cm_kernels/common/pool.c
  cm_kernels/common/pool_wide.c
  cm_kernels/common/prelu_wide.c
  cm_kernels/common/recurrent.c
  cm_kernels/common/recurrent_wide.c
  cm_kernels/common/reduce.c
  cm_kernels/common/reduce_wide.c
  cm_kernels/common/rescale.c
  cm_kernels/common/resize.c
  cm_kernels/common/resize_wide.c
  cm_kernels/common/softmax.c
  cm_kernels/common/softmax_wide.c
  cm_kernels/common/sum_of_squares.c
  cm_kernels/helium/add_helium.S
  cm_kernels/helium/arithmetic_wide_helium.S
  cm_kernels/helium/bytes_helium.S
  cm_kernels/helium/copy_helium.S
  cm_kernels/helium/depthwise_s16_helium.S
  cm_kernels/helium/filter_helium.S
  cm_kernels/helium/gemm_helium.S
  cm_kernels/helium/gemm_s16_helium.S
  cm_kernels/helium/gemv_helium.S
  cm_kernels/helium/long_matvec_helium.S
  cm_kernels/helium/matvec_helium.S
  cm_kernels/helium/region_helium.S
  cm_kernels/helium/region_wide_helium.S
  cm_kernels/helium/rescale_helium.S
  cm_kernels/helium/rescale_wide_helium.S
  cm_kernels/helium/tables_wide_helium.S
  cm_kernels/helium/widen_helium.S
  cm_kernels/portable/add_portable.c
  cm_kernels/portable/arithmetic_wide_portable.c
  cm_kernels/portable/bytes_portable.c
  cm_kernels/portable/copy_portable.c
  cm_kernels/portable/host_twins.c
  cm_kernels/portable/host_twins_s16.c
  cm_kernels/portable/long_matvec_portable.c
  cm_kernels/portable/matvec_portable.c
  cm_kernels/portable/region_portable.c
  cm_kernels/portable/region_wide_portable.c
  cm_kernels/portable/rescale_wide_portable.c
  cm_kernels/portable/tables_wide_portable.c
  cm_kernels/portable/widen_portable.c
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
