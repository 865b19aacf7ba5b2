"""The default of --//kernels:cmsis_nn, which says what to supply."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

def _not_supplied(_):
    fail(
        "\n\nThis target calls Arm's CMSIS-NN, which you bring. Pass --//kernels:cmsis_nn=LABEL " +
        "(--@cortex_m//kernels:cmsis_nn=LABEL from another repository), where LABEL is a " +
        "cc_library that provides <arm_nnfunctions.h>.",
    )

cmsis_nn_not_supplied = rule(implementation = _not_supplied, provides = [CcInfo])
