# Defines the library `stored`. The folder is also a Zephyr module. Do not edit.
cmake_minimum_required(VERSION 3.20)

set(sources
  stored.c
  stored_self_test.c
  cm_kernels/common/conv2d_wide.c
  cm_kernels/common/depthwise_pixel.c
  cm_kernels/common/fourier.c
  cm_kernels/common/frames.c
  cm_kernels/common/levels.c
  cm_kernels/common/linear_units.c
  cm_kernels/common/movement.c
  cm_kernels/common/reduce.c
  cm_kernels/common/rescale.c
  cm_kernels/common/spectrogram.c
  cm_kernels/helium/bins_helium.S
  cm_kernels/helium/copy_helium.S
  cm_kernels/helium/fourier_helium.S
  cm_kernels/helium/gemv_helium.S
  cm_kernels/helium/linear_helium.S
  cm_kernels/helium/move_helium.S
  cm_kernels/helium/region_helium.S
  cm_kernels/helium/rescale_helium.S
  cm_kernels/helium/rescale_wide_helium.S
  cm_kernels/helium/widen_helium.S
  cm_kernels/portable/bins_portable.c
  cm_kernels/portable/copy_portable.c
  cm_kernels/portable/host_twins.c
  cm_kernels/portable/host_twins_finish.c
  cm_kernels/portable/move_portable.c
  cm_kernels/portable/region_portable.c
  cm_kernels/portable/rescale_wide_portable.c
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
