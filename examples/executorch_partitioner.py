"""ExecuTorch's usual route, for a model with one layer that cannot run in integers."""

import torch
from torch import nn

from cortex_m.ops.host_runtime import load_pte
from cortex_m.passes import CortexMPartitioner
from cortex_m.quantizer import CortexMQuantizer

# isort: split
from executorch.exir import to_edge_transform_and_lower
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


class Product(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.prod(1)


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 2, 3), Product(), nn.Flatten(), nn.Linear(36, 4)).eval()
samples = torch.randn(32, 1, 3, 8, 8)
example = (samples[0].clone(),)

graph = torch.export.export(model, example).module(check_guards=False)
prepared = prepare_pt2e(graph, CortexMQuantizer())
for sample in samples:
    prepared(sample)
quantized = torch.export.export(convert_pt2e(prepared), example)
partitioner = CortexMPartitioner(target="cortex-m55")
pte = to_edge_transform_and_lower(quantized, partitioner=[partitioner]).to_executorch().buffer

(output,) = load_pte(pte).execute(example)
torch.testing.assert_close(output, model(*example), atol=0.03, rtol=0)
for operator, module, reason in partitioner.left_out:
    print(f"{operator} in module {module} stays in float: {reason}")
print(f"{len(pte):,} bytes of .pte gave {output}")
