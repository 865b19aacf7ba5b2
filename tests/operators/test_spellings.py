"""Each operator family, in its module, functional and in-place spellings."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from cortex_m.tests.support import Lambda, check, operators

IMAGE, SIGNAL, TOKENS = (1, 4, 7, 6), (2, 4, 11), (2, 5, 8)
ROW, COLUMN, CHANNELS = torch.randn(6), torch.randn(7, 1), torch.rand(1, 4, 1, 1) + 0.5
MATRIX, MASK = torch.randn(8, 8) / 3, torch.ones(5, 5).triu(1).bool()


def of(function):
    return lambda: Lambda(lambda _, *inputs: function(*inputs))


def after_convolution(function):
    return lambda: Lambda(lambda m, x: function(m.first(x)), first=nn.Conv2d(4, 4, 1))


def in_place(x):
    x *= 2
    x -= 0.5
    return x.clamp_(-1, 1).tanh_().mul_(3).div_(2)


def write_to_a_slice(x):
    x[:, :2] *= 2
    x[:, 3, 1:] = 0
    return x


def alias_sees_the_write(x):
    view = x.view(1, -1)
    x.relu_()
    return view


def write_after_dropout(x):
    F.dropout(x, training=False).relu_()
    return x


def in_blocks(m, x):
    with torch.no_grad():
        x = m.first(x).relu_()
    with torch.autocast("cpu", enabled=False):
        return x + m.first(x)


def with_state(module, states):
    def forward(m, x, *state):
        y, state = m.layer(x, state if states > 1 else state[0])
        return y, state

    return lambda: Lambda(forward, layer=module())


def attention(**masks):
    layer = nn.MultiheadAttention(8, 2, batch_first=True)
    return Lambda(lambda m, x: m.layer(x, x, x, **masks), layer=layer)


CASES = {
    "conv1d same": (lambda: nn.Conv1d(4, 6, 4, padding="same", dilation=3), SIGNAL),
    "conv1d valid, grouped": (
        lambda: nn.Conv1d(4, 6, 3, padding="valid", groups=2, bias=False),
        SIGNAL,
    ),
    "conv1d circular": (
        lambda: nn.Conv1d(4, 4, 3, 2, 2, groups=4, padding_mode="circular"),
        SIGNAL,
    ),
    "conv2d reflect": (lambda: nn.Conv2d(4, 5, 3, padding=(2, 1), padding_mode="reflect"), IMAGE),
    "conv2d replicate": (
        lambda: nn.Conv2d(4, 5, 2, padding="same", padding_mode="replicate"),
        IMAGE,
    ),
    "conv2d without a batch": (
        lambda: nn.Sequential(nn.Conv2d(4, 5, 3), nn.ReLU(), nn.MaxPool2d(2)),
        IMAGE[1:],
    ),
    "conv2d functional": (
        of(lambda x: F.conv2d(x, MATRIX.view(4, 4, 2, 2) * 2, ROW[:4], 2, 1)),
        IMAGE,
    ),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 4, 3)), SIGNAL),
    "transposed 1-D": (lambda: nn.ConvTranspose1d(4, 6, 5, 3, 2, 1, groups=2), SIGNAL),
    "transposed, gaps": (lambda: nn.ConvTranspose2d(4, 3, (1, 2), 3, 0, 2), IMAGE),
    "transposed, depthwise": (
        lambda: nn.Sequential(
            nn.ConvTranspose2d(4, 4, 3, 1, 3, groups=4, dilation=2), nn.BatchNorm2d(4)
        ),
        IMAGE,
    ),
    "linear, no bias": (
        lambda: nn.Sequential(nn.Linear(8, 6, bias=False), nn.ReLU(True), nn.Linear(6, 3)),
        TOKENS,
    ),
    "linear, one vector": (lambda: nn.Linear(8, 6), (8,)),
    "linear, one row of weights": (of(lambda x: F.linear(x, MATRIX[0])), TOKENS),
    "linear, a bias for each token": (of(lambda x: F.linear(x, MATRIX, MATRIX[:5])), TOKENS),
    "matmul, constants": (of(lambda x: MATRIX[:3, :5] @ (x @ MATRIX + ROW[0])), TOKENS),
    "addmm": (of(lambda x: torch.addmm(MATRIX[0], x, MATRIX, alpha=2)), (3, 8)),
    "NHWC in and out": (
        lambda: Lambda(
            lambda m, x: m.c(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1), c=nn.Conv2d(6, 3, 2)
        ),
        IMAGE,
    ),
    "max_pool1d": (lambda: nn.MaxPool1d(3, 2, 1, 2, ceil_mode=True), SIGNAL),
    "avg_pool1d": (of(lambda x: F.avg_pool1d(x, 4, 3, 1, True, False)), SIGNAL),
    "avg_pool2d divisor": (lambda: nn.AvgPool2d((2, 3), padding=1, divisor_override=4), IMAGE),
    "adaptive 1-D": (
        lambda: nn.Sequential(nn.AdaptiveAvgPool1d(7), nn.AdaptiveMaxPool1d(3)),
        SIGNAL,
    ),
    "adaptive 2-D": (
        lambda: nn.Sequential(nn.AdaptiveMaxPool2d((None, 4)), nn.AdaptiveAvgPool2d((9, 3))),
        IMAGE,
    ),
    "mean": (after_convolution(lambda x: (x.mean(1), x.mean((1, 3), True), x.abs().mean())), IMAGE),
    "sum": (after_convolution(lambda x: (x.sum(-1), x.sum((0, 2)), x.abs().sum())), IMAGE),
    "max": (
        after_convolution(
            lambda x: (x.amax((1, 2)), x.max(2).values, x.max(), x.min(1)[0], x.amin(3))
        ),
        IMAGE,
    ),
    "aminmax": (after_convolution(lambda x: tuple(x.aminmax(dim=1))), IMAGE),
    "argmax": (
        after_convolution(lambda x: (x.argmax(1), x.argmin(-1, True), x.argmax(), *x.max(2))),
        IMAGE,
    ),
    "variance": (of(lambda x: (x - x.mean(-1, True)).square().mean(-1)), TOKENS),
    "add and sub": (
        of(lambda x, y: (x + y, y - x, torch.sub(x, y, alpha=2), 1 - x, ROW - x)),
        IMAGE,
        (4, 1, 6),
    ),
    "mul": (of(lambda x, y: (x * y, y * COLUMN, x * CHANNELS, x * x.flip(1))), IMAGE, (1, 1, 7, 1)),
    "outer broadcast": (of(lambda x, y: x + y), (3, 1, 5), (4, 1)),
    "batch broadcast": (of(lambda x, y: x * y), (2, 4, 3, 3), (2, 4, 1, 1)),
    "min and max": (
        of(
            lambda x, y: (
                torch.min(x, y),
                torch.maximum(y, x),
                torch.max(x, ROW),
                x.clamp(min=COLUMN),
            )
        ),
        IMAGE,
        (7, 1),
    ),
    "division": (
        of(lambda x: (x / 3, x / CHANNELS, x / (COLUMN.abs() + 1), 1 / (x.abs() + 1))),
        IMAGE,
    ),
    "constants": (of(lambda x: x * (ROW * COLUMN) + ROW + COLUMN), IMAGE),
    "in place": (after_convolution(in_place), IMAGE),
    "in place, on the input": (of(in_place), IMAGE),
    "write to a slice": (after_convolution(write_to_a_slice), IMAGE),
    "write through an alias": (after_convolution(alias_sees_the_write), IMAGE),
    "write through a dropout": (after_convolution(write_after_dropout), IMAGE),
    "no_grad and autocast": (lambda: Lambda(in_blocks, first=nn.Conv2d(4, 4, 1)), IMAGE),
    "unit length": (of(lambda x: x * x.square().sum(-1, True).rsqrt()), (1, 32)),
    "prelu": (lambda: nn.Sequential(nn.PReLU(), nn.Flatten(), nn.PReLU(44)), SIGNAL),
    "glu": (lambda: nn.Sequential(nn.Linear(8, 8), nn.GLU(), nn.Linear(4, 3)), TOKENS),
    "batch norm alone": (
        lambda: nn.Sequential(
            nn.BatchNorm1d(4), nn.ReLU(), nn.Flatten(), nn.BatchNorm1d(44, affine=False)
        ),
        SIGNAL,
    ),
    "views": (
        after_convolution(
            lambda x: (
                x.flatten(2)
                .transpose(1, 2)
                .unsqueeze(1)
                .squeeze(1)
                .unflatten(1, (6, 7))
                .movedim(1, 3)
            )
        ),
        IMAGE,
    ),
    "slices": (
        after_convolution(
            lambda x: (
                x[:, 1::2, -3:],
                x[0, 2],
                x[..., [0, 3, 3]],
                x.narrow(3, 1, 2).relu(),
                x[:, None, :, 2],
            )
        ),
        IMAGE,
    ),
    "split": (
        after_convolution(
            lambda x: (*x.split([1, 3], 1), *x.chunk(3, 2), *x.unbind(1)[:2], *x.tensor_split(2, 3))
        ),
        IMAGE,
    ),
    "cat and stack": (
        of(
            lambda x, y: (
                torch.stack([x, y], -1),
                torch.concat([x, 3 * y, x]),
                torch.cat([ROW.expand(1, 4, 1, 6), x], 2),
            )
        ),
        IMAGE,
        IMAGE,
    ),
    "repeat": (
        of(
            lambda x: (
                x.repeat(2, 1, 2),
                x[:, :1].expand(-1, 3, -1),
                x.repeat_interleave(2, 1),
                x.unfold(2, 3, 2),
            )
        ),
        SIGNAL,
    ),
    "pad": (
        of(
            lambda x: [
                F.pad(x, (2, 1, 0, 3), mode)
                for mode in ("constant", "reflect", "replicate", "circular")
            ]
        ),
        IMAGE,
    ),
    "pad twice": (
        of(lambda x: F.pad(F.pad(x, (1, -1, 0, 0, 1, 1), value=5.0), (0, 1)).sigmoid()),
        IMAGE,
    ),
    "pad modules": (
        lambda: nn.Sequential(
            nn.ReflectionPad1d(2), nn.ConstantPad1d(1, -1.0), nn.ReplicationPad1d((0, 2))
        ),
        SIGNAL,
    ),
    "shuffles": (
        lambda: nn.Sequential(
            nn.ChannelShuffle(2), nn.PixelShuffle(2), nn.ZeroPad2d(1), nn.PixelUnshuffle(2)
        ),
        IMAGE,
    ),
    "upsample 1-D": (
        of(
            lambda x: (
                F.interpolate(x, scale_factor=2.5),
                F.interpolate(x, 17, mode="linear"),
                F.interpolate(x, scale_factor=3, mode="linear", align_corners=True),
            )
        ),
        SIGNAL,
    ),
    "upsample 2-D": (
        lambda: nn.Sequential(
            nn.UpsamplingBilinear2d(scale_factor=2), nn.UpsamplingNearest2d((9, 20))
        ),
        IMAGE,
    ),
    "softmax": (of(lambda x: (x.softmax(1), F.log_softmax(x, 2), x.softmax(-1).sum(1))), IMAGE),
    "layer norm": (
        lambda: nn.Sequential(
            nn.Conv2d(4, 4, 1), nn.LayerNorm([4, 7, 6]), nn.LayerNorm(6, elementwise_affine=False)
        ),
        IMAGE,
    ),
    "matmul": (
        of(
            lambda x, y: (
                x @ y.mT,
                torch.bmm(x.mT, y),
                torch.einsum("btc,bsc->bst", x, y),
                x[0] @ y[1, 0],
                x @ y[0].T,
            )
        ),
        TOKENS,
        TOKENS,
    ),
    "attention": (attention, TOKENS),
    "attention, masked": (lambda: attention(attn_mask=MASK, need_weights=False), TOKENS),
    "attention, masked, with weights": (lambda: attention(attn_mask=MASK), TOKENS),
    "attention, causal": (
        of(lambda x: F.scaled_dot_product_attention(x / 2, x.flip(2) / 2, x, is_causal=True)),
        TOKENS,
    ),
    "attention, by hand": (
        of(lambda x: (x @ x.mT / 8).masked_fill(MASK, -torch.inf).softmax(-1) @ x),
        TOKENS,
    ),
    "attention, no scale": (
        of(lambda x: F.scaled_dot_product_attention(x, x, x, scale=0.0)),
        TOKENS,
    ),
    "encoder": (
        lambda: nn.TransformerEncoder(
            nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", norm_first=True),
            2,
            enable_nested_tensor=False,
        ),
        TOKENS,
    ),
    "lstm, stacked both ways": (lambda: nn.LSTM(8, 5, 2, bidirectional=True, dropout=0.5), TOKENS),
    "gru, no bias or batch": (lambda: nn.GRU(8, 5, bias=False), TOKENS[1:]),
    "lstm, last state": (
        lambda: Lambda(
            lambda m, x: m.out(m.lstm(x)[1][0][-1].relu()), lstm=nn.LSTM(8, 9), out=nn.Linear(9, 3)
        ),
        TOKENS,
    ),
    "gru, both last states": (
        lambda: Lambda(
            lambda m, x: m.out(torch.cat(m.gru(x)[1].unbind(), 1)),
            gru=nn.GRU(8, 3, bidirectional=True),
            out=nn.Linear(6, 3),
        ),
        TOKENS,
    ),
    "lstm, state in and out": (
        with_state(lambda: nn.LSTM(8, 6, 2, batch_first=True), 2),
        TOKENS,
        (2, 2, 6),
        (2, 2, 6),
    ),
    "gru, state in and out": (
        with_state(lambda: nn.GRU(8, 6, batch_first=True), 1),
        TOKENS,
        (1, 2, 6),
    ),
    "gru, computed state": (
        lambda: Lambda(lambda m, x: m.gru(x, x[:1, :, :4].tanh())[0], gru=nn.GRU(8, 4)),
        TOKENS,
    ),
    "lstm cell": (
        lambda: Lambda(lambda m, x: m.cell(x[:, 1], m.cell(x[:, 0])), cell=nn.LSTMCell(8, 6)),
        TOKENS,
    ),
    "gru cell": (lambda: nn.GRUCell(8, 6), (2, 8), (2, 6)),
    "outputs repeat": (after_convolution(lambda x: {"a": x, "b": (x, x.view(-1))}), IMAGE),
    "input passes through": (of(lambda x, y: (x, x.relu())), IMAGE, (3,)),
    "dropout": (
        lambda: nn.Sequential(nn.Dropout1d(), nn.AlphaDropout(), nn.Identity(), nn.Tanh()),
        SIGNAL,
    ),
}

FUNCTIONS = {
    **{
        module.__name__: module()
        for module in (
            *(
                nn.Sigmoid,
                nn.Tanh,
                nn.SiLU,
                nn.GELU,
                nn.Hardswish,
                nn.Hardsigmoid,
                nn.LeakyReLU,
                nn.ELU,
            ),
            *(
                nn.SELU,
                nn.CELU,
                nn.Mish,
                nn.Softplus,
                nn.Softsign,
                nn.LogSigmoid,
                nn.Tanhshrink,
                nn.Softshrink,
            ),
        )
    },
    "in place": nn.Sequential(
        nn.Hardswish(True), nn.ELU(inplace=True), nn.SiLU(True), nn.LeakyReLU(inplace=True)
    ),
    "by hand": lambda x: x * F.relu6(x + 3) / 6 + 0.1 * torch.sin(x) ** 2,
    "where": lambda x: torch.where(x > 0, x, x.exp() - 1) + (x < -9).float(),
    "logarithm": lambda x: (x.square() + 1).sqrt().log().clamp(max=0.8).neg(),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_float(name):
    build, *shapes = CASES[name]
    check(build().eval(), *shapes)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_chain_of_functions_is_one_table(name):
    compiled = check(after_convolution(FUNCTIONS[name])(), IMAGE)
    assert operators(compiled) == ["conv2d", "lookup"]


@pytest.mark.parametrize(
    ("build", "shape", "expected"),
    [
        (
            lambda: nn.Sequential(nn.Conv2d(4, 4, 1), nn.Flatten(), nn.Linear(168, 3)),
            IMAGE,
            ["conv2d", "linear"],
        ),
        (
            lambda: nn.Sequential(nn.Conv2d(4, 4, 1), nn.ChannelShuffle(2), nn.Conv2d(4, 3, 3)),
            IMAGE,
            ["conv2d"] * 2,
        ),
        (
            lambda: nn.Sequential(
                nn.ZeroPad2d((0, 1, 2, 0)), nn.Conv2d(4, 3, 3), nn.BatchNorm2d(3), nn.ReLU6()
            ),
            IMAGE,
            ["conv2d"],
        ),
        (
            lambda: nn.Sequential(of(lambda x: (x - CHANNELS) / CHANNELS)(), nn.Conv2d(4, 3, 3)),
            IMAGE,
            ["conv2d"],
        ),
        (
            lambda: nn.Sequential(of(lambda x: x / 255)(), nn.Conv2d(4, 3, 3, padding=1)),
            IMAGE,
            ["conv2d"],
        ),
        (after_convolution(lambda x: F.max_pool2d(x, 2).relu()), IMAGE, ["conv2d", "max_pool2d"]),
        (
            lambda: Lambda(
                lambda m, x: m.b(m.a(x).transpose(1, 2)),
                a=nn.Conv1d(4, 8, 3),
                b=nn.GRU(8, 3, batch_first=True),
            ),
            SIGNAL,
            ["conv2d", "gru"],
        ),
        (CASES["NHWC in and out"][0], IMAGE, ["conv2d"]),
    ],
)
def test_what_can_fold_away_does(build, shape, expected):
    assert operators(check(build().eval(), shape)) == expected


def test_state_streams_without_rescaling():
    model = CASES["lstm, state in and out"][0]()
    compiled = check(model, TOKENS, (2, 2, 6), (2, 2, 6))
    for given, returned in zip(
        compiled.report["inputs"][1:], compiled.report["outputs"][1:], strict=True
    ):
        assert given["dtype"] == "int16"
        for key in ("shape", "dim_order", "dtype", "scale", "zero_point"):
            assert given[key] == returned[key]

    signal, state, pieces = torch.randn(2, 20, 8), [torch.zeros(2, 2, 6)] * 2, []
    for piece in signal.split(5, 1):
        y, *state = compiled(piece, *state)
        pieces.append(y)
    torch.testing.assert_close(torch.cat(pieces, 1), model.layer(signal)[0], atol=0.02, rtol=0)
