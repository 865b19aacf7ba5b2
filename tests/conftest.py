import torch

import cortex_m  # noqa: F401 - before torchao, to silence its import

# Tests run side by side, and small models gain nothing from threads.
torch.set_num_threads(1)
