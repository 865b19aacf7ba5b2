"""How far a graph's outputs are from the float model's, in ways that a large mean cannot hide."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cortex_m.compiler.eager import FloatModel, outputs_of
from cortex_m.compiler.samples import CallFile
from cortex_m.compiler.sampling import FEWEST_TO_VARY, Samples
from cortex_m.ir import Graph, State

MOST_DB = 99.0
# How far the figures about the mean may fall short of the goal. They vary by about this much with
# the choice of samples. The worst of hundreds of features is bound to lie further below the whole.
ALLOWANCE_DB = 3.0
_MANY_FEATURES, _DB_A_DOUBLING, _MOST_FOR_MANY_DB = 128, 4.0, 10.0
LEAST_AGREEMENT = 0.9

_FEWEST_IN_A_FEATURE = 16
# Float's choice counts as a tie if it leads by less than this share of the scores' spread.
_NEAR_TIE = 0.1
# Among features that share a unit, none counts as varying less than this share of their mean.
_QUIETEST = 0.25


def decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return MOST_DB
    # The float model may give NaN or infinity where the rewritten one does not.
    ratio = signal / noise if math.isfinite(noise) else 0
    return round(min(10 * math.log10(max(ratio, 1e-9)), MOST_DB), 1)


@dataclass(frozen=True)
class Score:
    """One output's signal to noise in dB. A figure that cannot be told is None.

    `snr_db` is about zero. The others are about the mean: `centred_db` overall, `worst_db` in
    `worst_feature` (an axis and a position), and `rare_db` with the outliers at their true share.
    `late_db` is over the last of a model's consecutive calls, where its state has drifted most.
    `agreement` is the share of indices, or of a classifier's choices, that float has too, and
    `firm_agreement` forgives near ties. `contrast_db` is of the differences between the classes'
    scores. `emphasis` weighs each element's error as these figures do.
    """

    snr_db: float | None = None
    centred_db: float | None = None
    worst_db: float | None = None
    worst_feature: tuple[int, int] | None = None
    worst_allowance_db: float = ALLOWANCE_DB
    rare_db: float | None = None
    late_db: float | None = None
    agreement: float | None = None
    firm_agreement: float | None = None
    contrast_db: float = -math.inf
    emphasis: Tensor | None = None

    def margins(self, goal: float) -> dict[str, float]:
        """By how many dB each figure passes."""
        allowances = {
            "snr_db": 0,
            "centred_db": ALLOWANCE_DB,
            "rare_db": ALLOWANCE_DB,
            "late_db": ALLOWANCE_DB,
            "worst_db": self.worst_allowance_db,
        }
        margins = {
            name: figure + allowance - goal
            for name, allowance in allowances.items()
            if (figure := getattr(self, name)) is not None
        }
        if self.firm_agreement is not None:
            # Twice as many wrong choices count as 6 dB. They do not count where the differences
            # between the scores are good: those are ties, or the output is no classifier's.
            allowed, wrong = 1 - LEAST_AGREEMENT, 1 - self.firm_agreement
            contrast = self.contrast_db + ALLOWANCE_DB - goal
            margins["agreement"] = max(decibels(allowed**2, wrong**2), contrast)
        return margins


def _allowance_for_worst_of(features: int) -> float:
    doublings = max(math.log2(features / _MANY_FEATURES), 0)
    return ALLOWANCE_DB + min(_DB_A_DOUBLING * doublings, _MOST_FOR_MANY_DB)


def least_margin(scores: list[Score], goal: float) -> float:
    return min(margin for score in scores for margin in score.margins(goal).values())


def are_probabilities(exact: Tensor) -> bool:
    """`exact` is [calls, *shape]."""
    axes = [axis for axis in range(1, exact.dim()) if exact.shape[axis] > 1]
    return bool(exact.min() >= 0) and any((exact.sum(axis) - 1).abs().max() < 1e-3 for axis in axes)


def _by_feature(values: Tensor, axis: int) -> Tensor:
    return values.movedim(axis, 0).reshape(values.shape[axis], -1)


def _feature_variances(exact: Tensor, variance: Tensor, axis: int) -> Tensor:
    """What each feature's noise is set against. One that is constant gets infinity."""
    own, rows = _by_feature(variance, axis).mean(1), _by_feature(exact, axis + 1)
    is_constant = own <= 1e-12 * rows.square().mean(1)
    # A class that is seldom likely, or a rectified feature that is seldom on, matters on the
    # scale of the others.
    is_mostly_off = (rows == rows.median(1, keepdim=True).values).double().mean(1) > 0.9
    shares_a_unit = is_mostly_off | are_probabilities(exact)
    floored = own.where(~shares_a_unit, own.clamp(min=_QUIETEST * own.mean()))
    return floored.where(~is_constant, math.inf)


def _choices(exact: Tensor, rounded: Tensor) -> dict[str, Any]:
    """If each sample's output could be a classifier's scores."""
    if exact.dim() != 3 or exact.shape[2] < 2:
        return {}
    scores, chosen = exact.flatten(0, 1), rounded.flatten(0, 1).argmax(1, keepdim=True)
    lead = scores.amax(1) - scores.gather(1, chosen)[:, 0]
    mistakes = int((lead > _NEAR_TIE * scores.std(1).median()).sum())
    contrast, error = (
        x - x.mean(1, keepdim=True) for x in (scores, scores - rounded.flatten(0, 1))
    )
    return {
        "contrast_db": decibels(
            float(contrast.var(0, correction=0).sum()), float(error.square().mean(0).sum())
        ),
        "agreement": round(float((lead == 0).double().mean()), 4),
        # One mistake among a few samples shows nothing.
        "firm_agreement": 1 - max(mistakes - 1, 0) / len(scores),
    }


@dataclass(frozen=True)
class _Pair:
    """The float and the integer results of some samples, as [samples, *shape]."""

    exact: Tensor
    rounded: Tensor

    @property
    def noise(self) -> Tensor:
        """The mean squared error of each element."""
        return (self.exact - self.rounded).square().mean(0)

    def __add__(self, other: "_Pair") -> "_Pair":
        return _Pair(torch.cat([self.exact, other.exact]), torch.cat([self.rounded, other.rounded]))


def _score(
    typical: _Pair, ordinary: _Pair, unseen: _Pair, rare: _Pair, rare_share: float, late: _Pair
) -> Score:
    snr_db = decibels(float(typical.exact.square().mean()), float(typical.noise.mean()))
    both = ordinary + unseen
    choices = _choices(both.exact, both.rounded)
    variance = both.exact.var(0) if len(both.exact) >= FEWEST_TO_VARY else torch.zeros(())
    signal = float(variance.mean())
    if not signal > 1e-12 * float(both.exact.square().mean()):  # constant, or too few to tell
        emphasis = both.exact.square().mean(0).sum().clamp(min=1e-30).rsqrt()
        return Score(snr_db, emphasis=emphasis, **choices)

    noise = max(float(pair.noise.mean()) for pair in (ordinary, unseen) if len(pair.exact))
    rare_db = None
    if len(rare.exact):
        rare_signal = float((rare.exact - both.exact.mean(0)).square().mean())
        rare_noise = float(rare.noise.mean())
        rare_db = decibels(signal + rare_share * rare_signal, noise + rare_share * rare_noise)

    weights = torch.full_like(variance, 1 / float(variance.sum()))
    worst_by_axis: list[dict[str, Any]] = []
    for axis, features in enumerate(variance.shape):
        if features > 1 and both.exact.numel() // features >= _FEWEST_IN_A_FEATURE:
            variances = _feature_variances(both.exact, variance, axis)
            ratios = (_by_feature(both.noise, axis).mean(1) / variances).nan_to_num(1e9)
            worst_by_axis.append(
                {
                    "worst_db": decibels(1, float(ratios.max())),
                    "worst_feature": (axis, int(ratios.argmax())),
                    "worst_allowance_db": _allowance_for_worst_of(features),
                }
            )
            # The worse a feature is, the more its errors count.
            shares = ratios.square() / ratios.square().sum().clamp(min=1e-300)
            along = [-1 if i == axis else 1 for i in range(variance.dim())]
            weights += (shares / variances * features / variance.numel()).reshape(along)
    worst = min(worst_by_axis, key=lambda x: x["worst_db"] + x["worst_allowance_db"], default={})
    return Score(
        snr_db,
        centred_db=decibels(signal, noise),
        rare_db=rare_db,
        late_db=decibels(signal, float(late.noise.mean())) if len(late.exact) else None,
        emphasis=weights.sqrt(),
        **worst,
        **choices,
    )


class Judge:
    """Holds the float model's outputs on the chosen samples."""

    def __init__(self, model: FloatModel, calibration: CallFile, samples: Samples) -> None:
        self.samples, self._calibration = samples, calibration
        numbers = sorted({*samples.typical, *samples.unseen, *samples.rare})
        self.exact = outputs_of(model, calibration, numbers)

    def encoded(self, graph: Graph, numbers: list[int]) -> list[Tensor]:
        return [
            port.encode(torch.stack([self._calibration[number][i] for number in numbers]))
            for i, port in enumerate(graph.input_ports)
        ]

    def turns(
        self, graph: Graph, numbers: list[int], size: int
    ) -> Iterator[tuple[list[int], dict[State, Tensor]]]:
        """These samples, at most `size` at a time, each with the state to run them from."""
        for run in self.samples.runs_of(numbers):
            held = graph.initial_state()
            yield from ((run[start : start + size], held) for start in range(0, len(run), size))

    def run(self, graph: Graph, numbers: list[int]) -> dict[int, list[Tensor]]:
        """The graph's outputs for each of these samples, as floats."""
        results: dict[int, list[Tensor]] = {}
        for some, held in self.turns(graph, numbers, graph.samples_at_once):
            outputs = graph.run(self.encoded(graph, some), held)
            decoded = [port.decode(x) for port, x in zip(graph.output_ports, outputs, strict=True)]
            results |= {number: [x[i] for x in decoded] for i, number in enumerate(some)}
        return results

    def _pair(self, results: dict[int, list[Tensor]], numbers: list[int], position: int) -> _Pair:
        judged = [number for number in numbers if number in results]
        empty = torch.zeros(0, *self.exact[self.samples.typical[0]][position].shape)
        exact, rounded = (
            torch.cat([empty.double(), *(outputs[i][position][None].double() for i in judged)])
            for outputs in (self.exact, results)
        )
        return _Pair(exact, rounded)

    def scores(self, seen: dict[int, list[Tensor]], unseen: dict[int, list[Tensor]]) -> list[Score]:
        """From results on samples that set the ranges, and on those that did not."""
        samples, scores = self.samples, []
        for position, example in enumerate(self.exact[samples.typical[0]]):
            typical = self._pair(seen, samples.typical, position)
            if not example.is_floating_point():
                share = round(float((typical.exact == typical.rounded).double().mean()), 4)
                scores.append(Score(agreement=share, firm_agreement=share))
                continue
            held_out = set(samples.unseen) & set(unseen)
            ordinary = [i for i in samples.ordinary if i in seen and i not in held_out]
            scores.append(
                _score(
                    typical,
                    self._pair(seen, ordinary or samples.typical, position),
                    self._pair(unseen, samples.unseen, position),
                    self._pair(seen, samples.rare, position),
                    rare_share=len(samples.outliers) / samples.count,
                    late=self._pair(seen, samples.late(sorted(seen)), position),
                )
            )
        return scores
