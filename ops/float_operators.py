"""Float stand-ins for what `to_edge` would otherwise take apart. None is left after conversion."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from cortex_m.ops.dialect import LIBRARY


def _is_real(argument: Any) -> bool:
    return torch.is_tensor(argument) and argument.is_floating_point()


def define(schema: str, compute: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = schema.partition("(")[0]
    LIBRARY.define(schema)
    LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(f"cm::{name}", fake, lib=LIBRARY)

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.inputs = inputs

    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        """Runs the layer again under autograd, for quantisation-aware training."""
        inputs = tree_map(lambda x: x.detach().requires_grad_() if _is_real(x) else x, ctx.inputs)
        tensors = list(filter(_is_real, tree_leaves(inputs)))
        with torch.enable_grad():
            found = iter(torch.autograd.grad(compute(*inputs), tensors, gradients))

        def gradient_of(x: Any) -> Any:
            if isinstance(x, list) and any(map(_is_real, x)):
                return [next(found) for _ in x]
            return next(found) if _is_real(x) else None

        return tuple(map(gradient_of, inputs))

    torch.library.register_autograd(f"cm::{name}", backward, setup_context=remember, lib=LIBRARY)
    return getattr(torch.ops.cm, name).default


def _recurrent(
    run: Callable[..., Any], x: Tensor, state: list[Tensor], weights: list[Tensor], reverse: bool
) -> tuple[Tensor, ...]:
    initial = [part[None].contiguous() for part in state]
    sequence, *last = run(
        x.flip(1) if reverse else x,
        initial if len(initial) > 1 else initial[0],
        weights,
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=False,
        batch_first=True,
    )
    return (sequence.flip(1) if reverse else sequence).contiguous(), *(s[0].clone() for s in last)


def _recurrent_fake(x: Tensor, state: list[Tensor]) -> tuple[Tensor, ...]:
    return x.new_empty(*x.shape[:2], state[0].shape[1]), *(x.new_empty(s.shape) for s in state)


# One direction of one layer: input [batch, steps, features], states [batch, units].
_WEIGHTS = "Tensor input_weight, Tensor hidden_weight, Tensor input_bias, Tensor hidden_bias"

float_lstm = define(
    f"float_lstm(Tensor input, Tensor hidden, Tensor cell, {_WEIGHTS}, bool reverse)"
    " -> (Tensor, Tensor, Tensor)",
    lambda x, hidden, cell, *rest: _recurrent(torch.lstm, x, [hidden, cell], [*rest[:4]], rest[4]),
    lambda x, hidden, cell, *rest: _recurrent_fake(x, [hidden, cell]),
)
float_gru = define(
    f"float_gru(Tensor input, Tensor hidden, {_WEIGHTS}, bool reverse) -> (Tensor, Tensor)",
    lambda x, hidden, *rest: _recurrent(torch.gru, x, [hidden], [*rest[:4]], rest[4]),
    lambda x, hidden, *rest: _recurrent_fake(x, [hidden]),
)
float_prelu = define(
    "float_prelu(Tensor input, Tensor weight) -> Tensor",
    lambda x, weight: torch.prelu(x, weight).contiguous(),
    lambda x, weight: x.new_empty(x.shape),
)
# A finite fill, so that a row that is wholly hidden has equal weights, as it has in integers.
float_masked_softmax = define(
    "float_masked_softmax(Tensor input, Tensor mask, int dim) -> Tensor",
    lambda x, mask, dim: x.masked_fill(mask, torch.finfo().min).softmax(dim).contiguous(),
    lambda x, mask, dim: x.new_empty(x.shape),
)
