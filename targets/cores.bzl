"""The one table of cores. Bazel loads it, and targets/__init__.py reads its literals."""

# isa: which kernels it runs. cpu: its Bazel constraint. flags: for GCC and clang alike.
# board: QEMU's machine. timing: its rules in simulator/timings/.
CORES = {
    "cortex-m0plus": {
        "board": "mps2-an385",
        "cpu": "armv6-m",
        "flags": ["-mcpu=cortex-m0plus", "-mfloat-abi=soft"],
        "isa": "portable",
        "timing": "m0plus",
    },
    "cortex-m3": {
        "board": "mps2-an385",
        "cpu": "armv7-m",
        "flags": ["-mcpu=cortex-m3", "-mfloat-abi=soft"],
        "isa": "portable",
        "timing": "m3",
    },
    "cortex-m4": {
        "board": "mps2-an386",
        "cpu": "armv7e-m",
        "flags": ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"],
        "isa": "dsp",
        "timing": "m4",
    },
    "cortex-m7": {
        "board": "mps2-an500",
        "cpu": "armv7e-m",
        "flags": ["-mcpu=cortex-m7", "-mfloat-abi=hard", "-mfpu=fpv5-sp-d16"],
        "isa": "dsp",
        "timing": "m7",
    },
    "cortex-m33": {
        "board": "mps2-an505",
        "cpu": "armv8-m",
        "flags": ["-mcpu=cortex-m33", "-mfloat-abi=hard", "-mfpu=fpv5-sp-d16"],
        "isa": "dsp",
        "timing": "m33",
    },
    "cortex-m55": {
        "board": "mps3-an547",
        "cpu": "armv8-m",
        "flags": ["-mcpu=cortex-m55", "-mfloat-abi=hard"],
        "isa": "helium",
        "timing": "m55",
    },
    # GCC knows the M85 by name only from version 13, and it runs the M55's code unchanged.
    "cortex-m85": {
        "board": "mps3-an547",
        "cpu": "armv8-m",
        "flags": ["-mcpu=cortex-m55", "-mfloat-abi=hard"],
        "isa": "helium",
        "timing": "m85",
    },
}

# Cores that run the kernels of one above, which they are `like`, and borrow its timing.
# They have no platform or toolchain of their own in Bazel.
VARIANTS = {
    "cortex-m23": {
        "board": "mps2-an505",
        "flags": ["-mcpu=cortex-m23", "-mfloat-abi=soft"],
        "like": "cortex-m0plus",
    },
    "cortex-m33+nodsp": {
        "board": "mps2-an505",
        "flags": ["-mcpu=cortex-m33+nodsp", "-mfloat-abi=soft"],
        "like": "cortex-m3",
    },
    # GCC knows the M52 by name only from version 14.
    "cortex-m52": {
        "board": "mps3-an547",
        "flags": ["-mcpu=cortex-m55", "-mfloat-abi=hard"],
        "like": "cortex-m55",
    },
    "cortex-m52+nomve": {
        "board": "mps3-an547",
        "flags": ["-mcpu=cortex-m55+nomve", "-mfloat-abi=hard"],
        "like": "cortex-m33",
    },
    "cortex-m55+nomve": {
        "board": "mps3-an547",
        "flags": ["-mcpu=cortex-m55+nomve", "-mfloat-abi=hard"],
        "like": "cortex-m33",
    },
    "cortex-m85+nomve": {
        "board": "mps3-an547",
        "flags": ["-mcpu=cortex-m55+nomve", "-mfloat-abi=hard"],
        "like": "cortex-m7",
    },
}
