import gc
import os

import torch

import cortex_m  # noqa: F401 - before torchao, to silence its import

# Tests run side by side, and small models gain nothing from threads.
torch.set_num_threads(1)

for variable in ("CORTEX_M_ARM_GCC", "CORTEX_M_QEMU"):
    if os.sep in os.environ.get(variable, ""):
        os.environ[variable] = os.path.abspath(os.environ[variable])


# Each module and each test draws the same numbers on every run, whatever ran before it.
def pytest_collectstart():
    torch.manual_seed(0)


def pytest_collection_finish():
    # Going through all that torch has imported, again and again, took a sixth of the tests' time.
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_runtest_setup():
    torch.manual_seed(0)
