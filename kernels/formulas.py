"""Integer formulas over a structure's fields, for descriptions of kernels: see interface.py.

The compiler evaluates them in Python, and the generator writes them as C++ for the runtime. There
they cannot overflow: a check whose formula leaves 32 bits, or divides by zero, fails.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

Formula: TypeAlias = "int | Term"


def _operator(name: str, swapped: bool = False) -> Callable[["Term", Any], Any]:
    return lambda this, other: Apply(name, (other, this) if swapped else (this, other))


class Term:
    """Python's operators build formulas. `//` and `%` round down, and conditions are 0 or 1.

    Join conditions with `&`, `|` and `~`, and put each comparison in brackets.
    """

    __add__, __radd__ = _operator("+"), _operator("+", swapped=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", swapped=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", swapped=True)
    __floordiv__, __rfloordiv__ = _operator("/"), _operator("/", swapped=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", swapped=True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _operator("=="), _operator("!=")
    __and__, __or__ = _operator("&&"), _operator("||")
    __hash__ = object.__hash__

    def __neg__(self) -> "Term":
        return 0 - self

    def __invert__(self) -> "Term":
        return self == 0

    def __bool__(self) -> bool:
        raise TypeError("a formula has no value yet: use &, |, ~, choose, smaller and larger")


@dataclass(frozen=True, eq=False)
class Apply(Term):
    operation: str
    operands: tuple[Formula, ...]


class Reference(Term):
    """A path from `it` or `given`. Its own attributes start with `_`, which no field does."""

    __iter__ = None

    def __init__(self, *steps: "str | Formula") -> None:
        self._steps = steps

    def __getattr__(self, name: str) -> "Reference":
        if name.startswith("_"):
            raise AttributeError(name)
        return Reference(*self._steps, name)

    def __getitem__(self, index: Formula) -> "Reference":
        return Reference(*self._steps, index)


class Index(Term):
    """The variable of a `Fold`."""


@dataclass(frozen=True, eq=False)
class Fold(Term):
    operation: str
    count: Formula
    index: Index
    body: Formula


it = Reference("it")
given = Reference("given")


def choose(condition: Formula, then: Formula, otherwise: Formula) -> Term:
    return Apply("choose", (condition, then, otherwise))


def smaller(a: Formula, b: Formula) -> Term:
    return Apply("smaller", (a, b))


def larger(a: Formula, b: Formula) -> Term:
    return Apply("larger", (a, b))


def clamped(x: Formula, low: Formula, high: Formula) -> Term:
    return smaller(larger(x, low), high)


def divided_up(x: Formula, by: Formula) -> Formula:
    return (x + by - 1) // by


def rounded_up(x: Formula, multiple: Formula) -> Formula:
    return divided_up(x, multiple) * multiple


def implies(condition: Formula, consequence: Formula) -> Term:
    return choose(condition, consequence, 1)


def all_of(first: Formula, second: Formula, *others: Formula) -> Term:
    return reduce(lambda a, b: Apply("&&", (a, b)), others, Apply("&&", (first, second)))


def _fold(operation: str) -> Callable[[Formula, Callable[[Term], Formula]], Term]:
    def fold(count: Formula, body: Callable[[Term], Formula]) -> Term:
        index = Index()
        return Fold(operation, count, index, body(index))

    return fold


# Over `body(i)` for each i below `count`. `greatest` is at least 0.
total, product, greatest, every = map(_fold, ("total", "product", "greatest", "every"))


def parts_of(formula: Formula) -> Iterator[Formula]:
    """The formulas that this one is directly made of."""
    if isinstance(formula, Apply):
        yield from formula.operands
    elif isinstance(formula, Fold):
        yield from (formula.count, formula.body)
    elif isinstance(formula, Reference):
        yield from (step for step in formula._steps if not isinstance(step, str))


def within(formula: Formula) -> Iterator[Formula]:
    """Itself, and its parts at every depth."""
    yield formula
    for part in parts_of(formula):
        yield from within(part)


def given_names(formula: Formula) -> set[str]:
    references = (term._steps for term in within(formula) if isinstance(term, Reference))
    return {str(steps[1]) for steps in references if steps[0] == "given"}
