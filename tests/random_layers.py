"""Single layers with random geometry, and scales, zero points and values up to their extremes."""

import numpy as np
import torch

from cortex_m.kernels.weights import Weights, choose_rescale
from cortex_m.ops import (
    convolution,
    elementwise,
    movement,
    normalization,
    pooling,
    quantization,
    sequence,
)
from cortex_m.ops.arithmetic import Quantization, fixed_point
from cortex_m.ops.program import Layer, Value


class RandomLayers:
    """With `extreme` off, only what a trained model could have. RandomState's stream is frozen, so
    a seed names the same layers for good."""

    def __init__(self, seed, isa, extreme=True):
        self.random, self.isa, self.extreme = np.random.RandomState(seed), isa, extreme

    def between(self, low, high):
        return int(self.random.randint(low, high + 1, dtype=np.int64))

    def pick(self, *options):
        return options[self.between(0, len(options) - 1)]

    def sometimes(self, chance):
        return self.random.rand() < chance

    def size(self, most):
        return self.between(1, self.pick(min(4, most), min(17, most), most))

    def zero_point(self):
        return self.pick(-128, -128, 127, 0, self.between(-128, 127), self.between(-128, 127))

    def values(self, *shape, dtype=torch.int8):
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        values = self.random.randint(low, high + 1, shape)
        if self.extreme and self.sometimes(0.15):
            values = np.where(values > self.pick(low - 1, 0, high), high, low)
        return torch.from_numpy(values).to(dtype)

    def clamp(self, zero_point):
        ends = sorted([self.between(-128, 127), self.between(-128, 127)])
        return self.pick((-128, 127), (-128, 127), (-128, 127), (zero_point, 127), tuple(ends))

    def gain(self, typical_sum):
        """Usually one that spreads such sums over int8."""
        if self.extreme and self.sometimes(0.1):
            return self.pick(
                0.5, 0.25, 1.0, 2.0 ** self.random.uniform(-33, 8), 2.0 ** -self.between(1, 12)
            )
        return self.random.uniform(10, 90) / max(typical_sum, 200)

    def scaling(self, typical_sum):
        zero_point = self.zero_point()
        return [*fixed_point(self.gain(typical_sum)), zero_point, *self.clamp(zero_point)]

    def quantization(self):
        return Quantization(
            self.pick(0.05, self.random.uniform(0.01, 0.1), self.random.uniform(0.01, 0.1)),
            self.zero_point(),
        )

    def scales(self, channels, typical_sum):
        gains = [self.gain(typical_sum) for _ in range(self.pick(1, channels))]
        if self.sometimes(0.7):
            gains = gains[0] * self.random.uniform(0.5, 1, len(gains))
        multiplier, shift = zip(*map(fixed_point, gains), strict=True)
        return np.array(multiplier, np.int32), np.array(shift, np.int8)

    def weighted(self, operator, channels, depth, **arguments):
        matrix = self.values(channels, depth).numpy()
        matrix = matrix if self.extreme and self.sometimes(0.2) else matrix.clip(-127)
        typical = 7000 * depth**0.5
        limit = (
            (1 << 31) - 1 - 255 * 128 * depth
            if self.extreme and self.sometimes(0.05)
            else int(typical)
        )
        bias = self.random.randint(-limit, limit + 1, channels).astype(np.int32)
        zero_point = self.zero_point()
        arguments |= {
            "input_zero_point": self.zero_point(),
            "output_zero_point": zero_point,
            "clamp": list(self.clamp(zero_point)),
        }
        weights = Weights(matrix, bias, *self.scales(channels, max(typical, limit)))
        layer = convolution.weighted_layer(operator, self.isa, weights, **arguments)
        if operator is convolution.depthwise_conv2d or not (self.extreme and self.sometimes(0.1)):
            return layer
        add = [number for part in self.add_parameters().values() for number in part]
        residual = Value(layer.outputs[0].shape)
        return convolution.weighted_layer(
            operator, self.isa, weights, **arguments, residual=residual, add=add
        )

    def window(self):
        kernel = self.pick(
            (1, 1), (3, 3), (3, 3), (5, 5), (1, self.size(7)), (self.size(5), self.size(5))
        )
        stride = self.pick((1, 1), (1, 1), (2, 2), (self.size(4), self.size(4)))
        dilation = self.pick(*[(1, 1)] * 4, (self.size(3), self.size(3)))
        spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
        anyhow = [self.between(0, span + self.extreme - 1) for span in spans * 2]
        padding = self.pick([0] * 4, [span // 2 for span in spans * 2], anyhow)
        size = [
            max(self.size(most), span - sum(padding[i::2]))
            for i, (most, span) in enumerate(zip((9, 20), spans, strict=True))
        ]
        geometry = {
            "kernel_size": list(kernel),
            "stride": list(stride),
            "dilation": list(dilation),
            "padding": padding,
        }
        return (self.pick(1, 1, 1, 2), *size), geometry

    def conv2d(self):
        (size, geometry), groups = self.window(), self.pick(1, 1, 1, 1, 2, 3)
        taps = int(np.prod(geometry["kernel_size"]))
        inputs = self.size(40) if taps > 1 else self.pick(self.size(160), 16 * self.between(1, 10))
        if self.extreme and self.sometimes(0.1):  # a long row, as 1-D convolutions have
            size = (*size[:2], size[2] + self.size(60))
        x = Value((*size, inputs * groups))
        return self.weighted(
            convolution.conv2d,
            groups * self.size(40),
            taps * inputs,
            input=x,
            groups=groups,
            **geometry,
        )

    def depthwise_conv2d(self):
        (size, geometry), channels = (
            self.window(),
            self.pick(self.size(70), 8 * self.size(6)) + self.pick(0, 0, 1),
        )
        taps, outputs = (
            int(np.prod(geometry["kernel_size"])),
            max(channels, 2) * self.pick(1, 1, 1, 1, 2, 3),
        )
        x = Value((*size, max(channels, 2)))
        return self.weighted(convolution.depthwise_conv2d, outputs, taps, input=x, **geometry)

    def linear(self):
        depth = self.pick(
            self.size(300), 16 * self.between(1, 10), self.pick(64, 128, self.between(500, 1300))
        )
        x = Value((self.pick(1, 1, self.size(9)), depth))
        return self.weighted(
            convolution.linear, self.size(min(300, 40000 // depth)), depth, input=x
        )

    def pool(self):
        size, geometry = self.window()
        x = Value((*size, self.size(70)))
        geometry["dilation"] = [1, 1]
        padding = [
            min(p, k // 2)
            for p, k in zip(geometry["padding"], geometry["kernel_size"], strict=False)
        ]
        outputs = [
            max(n + 2 * p - k, 0) // s + 1
            for n, p, k, s in zip(
                size[1:], padding, geometry["kernel_size"], geometry["stride"], strict=True
            )
        ]
        geometry |= {"padding": padding, "output_size": outputs}
        if self.extreme and self.sometimes(0.2):
            geometry |= {
                "kernel_size": [0, 0],
                "stride": [1, 1],
                "padding": [0, 0],
                "output_size": [self.size(5), self.size(5)],
            }
        if self.sometimes(0.5):
            return Layer.create(pooling.max_pool2d, input=x, **geometry)
        counted = self.pick([-1, -1], geometry["padding"]) if self.extreme else [-1, -1]
        divisor = self.pick(0, 0, 0, self.size(9)) * self.extreme
        return Layer.create(
            pooling.avg_pool2d,
            input=x,
            **geometry,
            zero_point=self.zero_point(),
            counted_padding=counted,
            divisor=divisor,
        )

    def operands(self):
        shape = (self.size(5), self.size(7), self.size(40))
        repeated = (self.pick(1, shape[0]), self.pick(1, shape[1]), shape[2])
        return {"a": Value(shape), "b": Value(self.pick(shape, repeated))}

    def add_parameters(self):
        a, b, output = (self.quantization() for _ in range(3))
        if self.extreme and self.sometimes(0.3):
            b = Quantization(b.scale * self.pick(-1, -1, 1e-4, 300), b.zero_point)
        return elementwise.add_parameters(a, b, output, self.clamp(output.zero_point))

    def add(self):
        return Layer.create(elementwise.add, **self.operands(), **self.add_parameters())

    def mul(self):
        zero_points = {"a_zero_point": self.zero_point(), "b_zero_point": self.zero_point()}
        return Layer.create(
            elementwise.mul, **self.operands(), **zero_points, output=self.scaling(9000)
        )

    def extreme_of_two(self):
        return Layer.create(self.pick(elementwise.minimum, elementwise.maximum), **self.operands())

    def lookup(self):
        return Layer.create(elementwise.lookup, input=self.operands()["a"], table=self.values(256))

    def prelu(self):
        x, shift = self.operands()["a"], self.between(14, 24)
        slopes = self.values(x.shape[-1], dtype=torch.int16).int() << 7
        zero_points = {
            "input_zero_point": self.zero_point(),
            "output_zero_point": self.zero_point(),
        }
        return Layer.create(
            elementwise.prelu,
            input=x,
            slopes=slopes,
            positive_slope=self.between(0, 1 << 22),
            shift=shift,
            **zero_points,
        )

    def requantize(self):
        x, bits = Value((self.size(50),), self.pick(torch.int8, torch.int16)), self.pick(8, 16)
        limit = 1 << (bits - 1)
        output = [
            *fixed_point(2 ** self.random.uniform(-10, 10)),
            self.zero_point(),
            -limit,
            limit - 1,
        ]
        return Layer.create(
            quantization.requantize,
            input=x,
            input_zero_point=self.zero_point(),
            output=output,
            bits=bits,
        )

    def reduction(self):
        x = Value((self.size(3), self.size(300), self.size(40)))
        if self.sometimes(0.3):
            return Layer.create(pooling.argmax, input=x)
        return Layer.create(
            pooling.sum,
            input=x,
            input_zero_point=self.zero_point(),
            output=self.scaling(90 * x.shape[1]),
        )

    def resize(self):
        x = Value((self.size(2), self.size(6), self.size(6), self.size(20)))
        rows, columns = (
            torch.from_numpy(self.random.randint(0, [size, size, 2049], (self.size(9), 3))).int()
            for size in x.shape[1:3]
        )
        return Layer.create(pooling.resize_bilinear, input=x, row_taps=rows, column_taps=columns)

    def softmax(self):
        length = self.pick(self.size(100), self.size(9000)) if self.extreme else self.size(100)
        x, scale = (
            Value((self.size(4), length)),
            2
            ** self.random.uniform(
                *((-30, 6) if self.extreme and self.sometimes(0.3) else (-9, 0))
            ),
        )
        table = normalization.exponentials(scale)
        if not self.extreme or self.sometimes(0.6):
            return Layer.create(
                normalization.softmax, input=x, exponentials=table, input_scale=scale
            )
        steps = {
            "input_step": self.between(0, 1 << self.pick(16, 22)),
            "octave_step": self.between(0, 1 << self.pick(20, 30)),
        }
        return Layer.create(
            normalization.log_softmax,
            input=x,
            exponentials=table,
            **steps,
            output_zero_point=self.zero_point(),
        )

    def layer_norm(self):
        length, shift = self.pick(self.size(70), self.size(5000)), self.between(1, 14)
        return Layer.create(
            normalization.layer_norm,
            input=Value((self.size(4), length)),
            gain=self.values(length, dtype=torch.int16).int() << min(shift + 6, 15),
            offset=self.values(length).int() << shift - 1,
            epsilon=1 << self.between(0, 50),
            shift=shift,
            output_zero_point=self.zero_point(),
            clamp=list(self.clamp(0)),
        )

    def matmul(self):
        batches, depth = self.size(3), self.size(70)
        output = self.scaling(9000 * depth**0.5)
        return Layer.create(
            sequence.matmul,
            a=Value((batches, self.size(9), depth)),
            b=Value((batches, self.size(30), depth)),
            a_zero_point=self.zero_point(),
            b_zero_point=self.zero_point(),
            output=output,
            rescale=int(
                choose_rescale(np.array(output[1:2]), depth << 16, output[2], tuple(output[3:]))
            ),
        )

    def recurrent(self):
        operator, units = self.pick(sequence.lstm, sequence.gru), self.size(20)
        x, gates = (
            Value((self.size(2), self.size(5), self.size(20))),
            units * (4 if operator is sequence.lstm else 3),
        )
        arguments = {
            name: self.pick(None, Value((x.shape[0], units), torch.int16))
            for name in ("hidden", "cell")
        }
        for side, depth, typical in (("input", x.shape[2], 100), ("hidden", units, 3000)):
            multiplier, shift = map(torch.from_numpy, self.scales(gates, typical * depth**0.5))
            arguments |= {
                f"{side}_weight": self.values(gates, depth),
                f"{side}_bias": self.values(gates, dtype=torch.int16).int() >> self.between(0, 4),
                f"{side}_multiplier": multiplier,
                f"{side}_shift": shift,
            }
        table = sequence.sigmoid_table()
        return Layer.create(
            operator,
            input=x,
            **arguments,
            sigmoid=table,
            input_zero_point=self.zero_point(),
            output=self.scaling(3000),
            reverse=self.pick(0, 1),
        )

    def copy(self):
        dtype = self.pick(torch.int8, torch.int8, torch.int16)
        if self.sometimes(0.3):
            lengths = [self.size(90) for _ in range(self.size(6))]
            runs = torch.tensor(
                [[self.pick(-1, self.between(0, 50)), length] for length in lengths]
            ).int()
            repeats, stride = self.size(4), self.between(0, 30)
            x = Value((int(runs.sum(1).max()) + 1 + (repeats - 1) * stride,), dtype)
            fill = self.zero_point() * (dtype == torch.int8)
            return Layer.create(
                movement.gather,
                input=x,
                shape=[sum(lengths) * repeats],
                runs=runs,
                fill=fill,
                repeats=repeats,
                repeat_stride=stride,
            )
        sizes = [self.size(4) for _ in range(self.between(0, 3))] + [
            self.pick(self.size(70), 16 * self.size(20))
        ]
        strides = [self.between(-20, 20) * self.pick(1, 4) for _ in sizes[1:]] + [
            self.pick(1, 1, 1, -1, 3)
        ]
        offsets = movement.strided_offsets(0, sizes, strides)
        x = Value((int(offsets.max() - offsets.min()) + 1,), dtype)
        return Layer.create(
            movement.rearrange,
            input=x,
            shape=sizes,
            offset=-int(offsets.min()),
            sizes=sizes,
            strides=strides,
        )

    def in_cmsis_nn(self):
        return self.pick(
            *[self.conv2d, self.depthwise_conv2d] * 3,
            self.linear,
            self.linear,
            self.pool,
            self.pool,
            self.add,
            self.mul,
            self.softmax,
        )()

    def any(self):
        others = (
            self.extreme_of_two,
            self.lookup,
            self.prelu,
            self.requantize,
            self.reduction,
            self.resize,
        )
        others += (self.layer_norm, self.matmul, self.recurrent, self.copy, self.copy)
        return self.in_cmsis_nn() if self.sometimes(0.8) else self.pick(*others)()
