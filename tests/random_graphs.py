"""Random models from the supported operators, and the check that each must pass."""

import random
import warnings

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_leaves

import cortex_m
from cortex_m.schedule import BudgetError, schedule_graph
from cortex_m.targets import TARGETS
from cortex_m.tests import support

_ACTIVATIONS = (
    nn.ReLU,
    nn.ReLU,
    nn.ReLU6,
    nn.SiLU,
    nn.Tanh,
    nn.Hardswish,
    nn.GELU,
    nn.LeakyReLU,
    nn.ELU,
)


class RandomGraph(nn.Module):
    """Each step reads earlier NCHW tensors. With `streamable`, most steps work by rows."""

    def __init__(self, seed, streamable=False):
        super().__init__()
        torch.manual_seed(seed)
        self.random, self.steps, self.parts = random.Random(seed), [], nn.ModuleList()
        r = self.random
        height = r.randint(14, 30) if streamable else r.randint(3, 12)
        self.shape = (
            1 if streamable else r.choice((1, 1, 1, 2)),
            r.choice((1, 3, 4, 8)),
            height,
            r.randint(3, 14),
        )
        tensors = [torch.randn(self.shape)]
        by_rows = [self.convolution] * 4 + [self.depthwise] * 2 + [self.residual] * 2
        by_rows += [self.activation, self.pool, self.combine, self.concatenate, self.channels]
        others = [
            self.move,
            self.move,
            self.resize,
            self.transposed,
            self.normalise,
            self.gate,
            self.sequence,
            *self.further_steps(),
        ]
        for _ in range(r.randint(4, 9) if streamable else r.randint(2, 7)):
            source = len(tensors) - 1 if r.random() < 0.85 else r.randrange(len(tensors))
            alike = [
                i
                for i, t in enumerate(tensors)
                if (t.shape[0], *t.shape[2:])
                == (tensors[source].shape[0], *tensors[source].shape[2:])
            ]
            other = r.choice(alike)
            step = r.choice(by_rows if streamable else by_rows + others)(
                tensors[source], tensors[other]
            )
            self.eval()
            result = step(tensors[source], tensors[other]).detach()
            if 0 < result.numel() <= 20_000 and result.std(correction=0) > 0.02:
                self.steps.append((step, source, other))
                tensors.append(result)
        self.kept = sorted(
            {len(tensors) - 1, *(r.randrange(len(tensors)) for _ in range(r.random() < 0.2))}
        )
        self.head = None
        if r.random() < 0.3 and not streamable:
            self.head = nn.Linear(tensors[-1][0].numel(), r.randint(4, 12))
        self.eval()

    def forward(self, x):
        tensors = [x]
        for step, source, other in self.steps:
            tensors.append(step(tensors[source], tensors[other]))
        if self.head:
            tensors[-1] = self.head(tensors[-1].flatten(1))
        return [tensors[i] for i in self.kept]

    def further_steps(self):
        return []

    def unary(self, *modules):
        part = nn.Sequential(*modules)
        for module in part.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
            if isinstance(module, nn.BatchNorm2d):
                module.running_mean.normal_(0, 0.2), module.running_var.uniform_(0.5, 1.5)
        self.parts.append(part)
        return lambda x, _=None: part(x)

    def _after(self, channels):
        r = self.random
        return [nn.BatchNorm2d(channels)] * r.randint(0, 1) + [
            r.choice(_ACTIVATIONS)()
        ] * r.randint(0, 1)

    def convolution(self, x, _, groups=None, outputs=None):
        r, channels = self.random, x.shape[1]
        groups = groups or r.choice([1, 1, 1] + [2] * (channels % 2 == 0))
        outputs = outputs or groups * r.choice((2, 3, 4, 8, 12, 16))
        kernel, dilation = (
            r.choice(((1, 1), (3, 3), (3, 3), (5, 3), (1, 4), (2, 2))),
            r.choice((1, 1, 1, 2)),
        )
        same = [(k - 1) * dilation // 2 + (k + 1) % 2 for k in kernel]
        fits = all((k - 1) * dilation < n for k, n in zip(kernel, x.shape[2:], strict=True))
        padding = r.choice((same, same, 0)) if fits else same
        mode = r.choice(["zeros"] * 6 + ["reflect", "replicate", "circular"] * fits)
        layer = nn.Conv2d(
            channels,
            outputs,
            kernel,
            r.choice((1, 1, 1, 2, (2, 1))),
            padding,
            dilation,
            groups,
            r.random() < 0.7,
            mode,
        )
        return self.unary(layer, *self._after(outputs))

    def depthwise(self, x, _):
        return self.convolution(x, _, x.shape[1], x.shape[1] * self.random.choice((1, 1, 1, 2)))

    def residual(self, x, _):
        channels, hidden = x.shape[1], self.random.choice((4, 8, 24))
        first = (
            nn.Conv2d(channels, hidden, 1),
            nn.ReLU(),
            nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden),
        )
        body = self.unary(
            *self.random.choice(
                (
                    (*first, nn.Conv2d(hidden, channels, 1)),
                    (nn.Conv2d(channels, channels, 3, padding=1),),
                )
            )
        )
        finish = self.random.choice((F.relu, lambda x: x))
        return lambda x, _: finish(body(x) + x)

    def transposed(self, x, _):
        r, stride = self.random, self.random.randint(1, 3)
        groups = r.choice([1, 1] + [2] * (x.shape[1] % 2 == 0))
        kernel, dilation = r.randint(2, 4), r.choice((1, 1, 2))
        padding = r.randint(0, (kernel - 1) * dilation // 2)
        return self.unary(
            nn.ConvTranspose2d(
                x.shape[1],
                2 * r.randint(1, 4),
                kernel,
                stride,
                padding,
                r.randrange(stride),
                groups,
                dilation=dilation,
            )
        )

    def activation(self, x, _):
        return self.unary(
            self.random.choice(
                (*_ACTIVATIONS, nn.Sigmoid, nn.PReLU, lambda: nn.PReLU(x.shape[1]))
            )()
        )

    def pool(self, x, _):
        r, kernel = self.random, self.random.randint(1, min(3, *x.shape[2:]))
        window = kernel, r.randint(1, 2), r.randint(0, kernel // 2)
        size = r.randint(1, 5), r.randint(1, 5)
        options = [
            nn.MaxPool2d(*window, ceil_mode=r.random() < 0.5),
            nn.AvgPool2d(*window, r.random() < 0.5, r.random() < 0.5),
        ]
        return self.unary(
            r.choice([*options, *options, nn.AdaptiveAvgPool2d(size), nn.AdaptiveMaxPool2d(size)])
        )

    def combine(self, x, y):
        operation = self.random.choice(
            (
                torch.add,
                torch.add,
                torch.maximum,
                torch.minimum,
                lambda a, b: a - 0.3 * b,
                lambda a, b: a * b.sigmoid(),
            )
        )
        if y.shape == x.shape:
            return operation
        constant = torch.randn([self.random.choice((1, size)) for size in x.shape])
        return lambda x, _: operation(x, constant)

    def concatenate(self, x, y):
        axis = self.random.choice((1, 1, 1, 0, 2, 3)) if x.shape == y.shape else 1
        return (
            (lambda x, y: torch.cat([y, x], axis))
            if axis
            else lambda x, y: torch.stack([x, y]).mean(0)
        )

    def channels(self, x, _):
        start = self.random.randrange(x.shape[1])
        end = self.random.randint(start + 1, x.shape[1])
        return lambda x, _: x[:, start:end]

    def move(self, x, _):
        amounts, value = (
            [self.random.randint(0, 2) for _ in range(self.random.choice((2, 4, 6)))],
            self.random.choice((0.0, 0.0, 0.7)),
        )
        options = [
            lambda x, _: x.transpose(2, 3),
            lambda x, _: x.permute(0, 3, 1, 2),
            lambda x, _: x.flip(3)[:, :, ::2],
            lambda x, _: x.reshape(x.shape[0], x.shape[2], -1, x.shape[3]),
            lambda x, _: F.pad(x, amounts, value=value),
            lambda x, _: x.roll(1, 2),
        ]
        if x.shape[1] % 4 == 0:
            options += [
                lambda x, _: F.channel_shuffle(x, 2),
                lambda x, _: F.pixel_shuffle(x, 2),
                lambda x, _: F.glu(x, 1),
            ]
        return self.random.choice(options)

    def resize(self, x, _):
        r, mode = self.random, self.random.choice(("nearest", "nearest-exact", "bilinear"))
        how = r.choice(
            (
                {"scale_factor": 2},
                {"scale_factor": 1.5},
                {"size": (r.randint(2, 15), r.randint(2, 15))},
            )
        )
        return self.unary(
            nn.Upsample(
                **how, mode=mode, align_corners=r.random() < 0.5 if mode == "bilinear" else None
            )
        )

    def normalise(self, x, _):
        axis = self.random.randint(1, 3)
        options = [
            nn.BatchNorm2d(x.shape[1]),
            nn.LogSoftmax(axis),
            *[nn.Softmax(axis)] * (x.shape[axis] < 9),
        ]
        # Normalising a few values would magnify their rounding without bound.
        options += [nn.LayerNorm(x.shape[1:])] * (x[0].numel() > 50)
        return self.unary(self.random.choice(options))

    def gate(self, x, _):
        axes = self.random.choice(((2, 3), (1,), (2,), (3,), (1, 3)))
        reduce = self.random.choice((torch.mean, torch.amax, lambda *a: 0.2 * torch.sum(*a)))
        return lambda x, _: x * reduce(x, axes, True).sigmoid()

    def sequence(self, x, _):
        r, width = self.random, self.random.randint(2, 9)
        if r.random() < 0.5:
            recurrent = r.choice((nn.LSTM, nn.GRU))(
                x.shape[3], width, r.randint(1, 2), batch_first=True, bidirectional=r.random() < 0.5
            )
            self.parts.append(recurrent)
            return lambda x, _: recurrent(x.flatten(0, 1))[0].unflatten(0, x.shape[:2])
        linear = self.unary(nn.Linear(x.shape[3], width))
        return r.choice((linear, lambda x, _: linear(x) @ linear(x).mT))


class RandomSpellings(RandomGraph):
    """Most steps are statistics, divisions and choices. None jumps, so rounding stays small."""

    def further_steps(self):
        return [self.statistics, self.divide, self.rank, self.choose, self.accumulate] * 6

    def statistics(self, x, _):
        r, channels = self.random, x.shape[1]
        axes, correction = r.choice(((2, 3), (1, 2, 3), (1, 3))), r.randint(0, 1)
        if min(x[0, 0].numel(), x[0, :, 0].numel()) < 12:
            return lambda x, _: x
        spread = r.choice((torch.var, torch.std))
        groups = r.choice([n for n in (1, 2, channels) if channels % n == 0])
        options = [
            lambda x, _: x - spread(x, axes, correction=correction, keepdim=True),
            lambda x, _: 4 * F.normalize(x, 2, axes, eps=0.5),
            self.unary(nn.GroupNorm(groups, channels, eps=0.05)),
            self.unary(nn.InstanceNorm2d(channels, eps=0.05)),
            self.unary(nn.RMSNorm(x.shape[2:], eps=0.05)),
        ]
        return r.choice(options)

    def divide(self, x, y):
        axis = self.random.randint(1, 3)
        options = [
            lambda x, y: x / (y.abs().mean(1, True) + 0.5),
            lambda x, _: x.lerp(x.flip(axis), x.sigmoid()),
            lambda x, _: F.cosine_similarity(x, x.flip(axis) + 1, axis, eps=0.5).unsqueeze(axis),
        ]
        return self.random.choice(options)

    def rank(self, x, _):
        axis, largest = self.random.randint(1, 3), self.random.random() < 0.5
        count = self.random.randint(1, x.shape[axis])
        options = [
            lambda x, _: x.topk(count, axis, largest).values,
            lambda x, _: x.gather(axis, x.argsort(axis, descending=largest)),
            lambda x, _: x.median(axis, True).values,
            lambda x, _: x.scatter(axis, x.argmax(axis, True), x.amax(axis, True)),
        ]
        return self.random.choice(options)

    def choose(self, x, _):
        axis = self.random.randint(1, 3)
        options = [
            lambda x, _: torch.where(x > x.flip(axis), x, x.flip(axis)),
            lambda x, _: (x * x.flip(axis)).masked_fill((x < 0) & (x.flip(axis) < 0), 0),
            lambda x, _: x.masked_fill(x < x.amin(axis, True) - 1, -torch.inf).amax(axis, True),
        ]
        return self.random.choice(options)

    def accumulate(self, x, _):
        axis = self.random.randint(1, 3)
        if self.random.random() < 0.7 or x.shape[2] > 6:
            return lambda x, _: x.cumsum(axis) / x.shape[axis] ** 0.5
        self.parts.append(rnn := nn.RNN(x.shape[3], self.random.randint(2, 9), batch_first=True))
        return lambda x, _: rnn(x.flatten(0, 1))[0].unflatten(0, x.shape[:2])


def in_regions(compiled, choices):
    """Budgets whose first regions hold only a part of this model."""
    arena, flash = compiled.report["arena_bytes"], len(compiled.pte)
    return {
        "ram_budget": {"fast": choices.randint(1, arena), "slow": 2 * arena + 4096},
        "flash_budget": {"near": choices.randint(1, flash), "far": 1 << 20},
    }


def assert_near(compiled, exact_outputs, outputs, least_db=15):
    """A wrong layout or geometry gives about 0 dB. Honest rounding, on these graphs, over 15,
    unless the output keeps only values of about a step."""
    ports = compiled.report["outputs"]
    for exact, rounded, port in zip(exact_outputs, outputs, ports, strict=True):
        within_a_step = (exact - rounded).abs().max() <= port["scale"]
        assert within_a_step or (found := support.decibels(exact, rounded)) > least_db, found


def smallest_budget(compiled):
    try:
        schedule_graph(compiled._graph, TARGETS[compiled.report["target"]], ram_budget=1)
    except BudgetError as error:
        return error.smallest
    raise AssertionError("one byte cannot be enough")


def _convolutions_in_use(model, call):
    """Some steps are drawn and dropped, and some lead to no output."""
    found = {name: part for name, part in model.named_modules() if isinstance(part, nn.Conv2d)}
    total = sum(y.sum() for y in tree_leaves(model(*call)))
    if not (found and total.requires_grad):
        return []
    slopes = torch.autograd.grad(total, [part.weight for part in found.values()], allow_unused=True)
    return [name for name, slope in zip(found, slopes, strict=True) if slope is not None]


def check_graph(seed, streamable=False, wide=False, kind=RandomGraph, regions=False, weight_bits=8):
    """Against float, and bit for bit between the reference, the .pte and QEMU. A streamable graph
    also runs under a random budget. The reference shares no memory between tensors at all.
    A `wide` one is in int16, but for some of its layers."""
    model, choices = kind(seed, streamable), random.Random(seed)
    calls = support.noise_calls([model.shape], 12, seed)
    target = support.ONE_TARGET_PER_ISA[seed % 3]
    options = {"weights": choices.choice(("per-tensor", "per-channel")), **support.NO_SEARCH}
    options["weight_bits"] = weight_bits
    if wide:
        modules = _convolutions_in_use(model, calls[0])
        narrow = {module: "int8" for module in modules if choices.random() < 0.3}
        options |= {"activations": "int16", "io": "int16", "module_activations": narrow}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cortex_m.AccuracyWarning)
        compiled = cortex_m.compile(model, calls, target, **options)
        if regions:
            options |= in_regions(compiled, choices)
            compiled = cortex_m.compile(model, calls, target, **options)
        elif streamable:
            least, most = smallest_budget(compiled), compiled.report["arena_bytes"]
            assert least <= most
            budget = choices.choice((least, choices.randint(least, most)))
            compiled = cortex_m.compile(model, calls, target, ram_budget=budget, **options)
            assert compiled.report["arena_bytes"] <= budget
    outputs = support.assert_all_agree(compiled, calls[:3])
    least_db = 15 if weight_bits == 8 else 5
    assert_near(compiled, support.float_outputs(model, calls[:3]), outputs, least_db)
    return compiled
