"""The C++ that checks a structure and a call, in the terms of ops/runtime/checker.h."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from cortex_m.kernels import catalogue
from cortex_m.kernels.formulas import (
    Apply,
    Fold,
    Formula,
    Index,
    Reference,
    Term,
    given_names,
    parts_of,
    within,
)
from cortex_m.kernels.interface import (
    Array,
    Field,
    Function,
    Inline,
    Int,
    Operand,
    Parameters,
    Pointer,
    PointerToList,
    Requires,
    Routine,
    RoutinePointer,
    Scratch,
    Structure,
    Writes,
)

_FOLDS = {
    "total": "operator+, 0",
    "product": "operator*, 1",
    "greatest": "larger, 0",
    "every": "operator&&, 1",
}


def _is_closed(formula: Formula) -> bool:
    """Whether it can be worked out outside the folds around it."""
    terms = list(within(formula))
    bound = {id(term.index) for term in terms if isinstance(term, Fold)}
    return all(id(term) in bound for term in terms if isinstance(term, Index))


def _formulas_of(item: Field | Operand | Requires) -> list[Formula]:
    values = [*vars(item).values(), *getattr(item, "given", {}).values()]
    return [value for value in values if isinstance(value, Term)]


@cache
def _given_names(structure: Structure) -> list[str]:
    """What its holder must supply."""
    items = (*structure.fields, *structure.requires)
    return sorted({name for item in items for f in _formulas_of(item) for name in given_names(f)})


def _literal(value: int) -> str:
    return str(value) if abs(value) < 1 << 31 else f"INT64_C({value})"


class _Body:
    """The statements of a function that has a `Checker &c` and a structure `it`."""

    def __init__(
        self,
        structure: Structure,
        given: Sequence[str],
        items: Sequence[Field | Operand | Requires],
    ) -> None:
        self.lines: list[str] = []
        self._structure = structure
        self._given = given
        self._names: dict[int, str] = {}
        self._locals = 0
        self._uses: Counter[int] = Counter()
        for item in items:
            for formula in _formulas_of(item) * (2 if _has_range(item) else 1):
                self._count(formula)

    def _count(self, formula: Formula) -> None:
        self._uses[id(formula)] += 1
        if self._uses[id(formula)] == 1:
            for part in parts_of(formula):
                self._count(part)

    def test(self, check: str, when: str = "") -> None:
        self.lines.append(f"  if ({when and when + ' && '}!{check}) return false;")

    def text(self, formula: Formula, nested: bool = False) -> str:
        """What is used twice is first given a name."""
        if not isinstance(formula, Term):
            if abs(formula) >= 1 << 31:
                raise ValueError(f"{formula}, in {self._structure.name}, does not fit 32 bits")
            return str(formula)
        if id(formula) in self._names:
            return self._names[id(formula)]
        if isinstance(formula, Reference):
            return self._reference(formula)
        is_infix = isinstance(formula, Apply) and not formula.operation.isalpha()
        text = self._computed(formula)
        if self._uses[id(formula)] < 2 or not _is_closed(formula):
            return f"({text})" if nested and is_infix else text
        self._locals += 1
        name = self._names[id(formula)] = f"t{self._locals}"
        self.lines.append(f"  const Number {name} = {text};")
        return name

    def _computed(self, term: Term) -> str:
        if isinstance(term, Fold):
            self._locals += 1
            index = self._names[id(term.index)] = f"i{self._locals}"
            body = f"[&]([[maybe_unused]] Number {index}) {{ return {self.text(term.body)}; }}"
            return f"c.fold({_FOLDS[term.operation]}, {self.text(term.count)}, {body})"
        assert isinstance(term, Apply)
        if term.operation.isalpha():
            return f"{term.operation}({', '.join(map(self.text, term.operands))})"
        return f" {term.operation} ".join(self.text(x, nested=True) for x in term.operands)

    def _reference(self, reference: Reference) -> str:
        root, *steps = reference._steps
        if root == "given":
            if steps[0] not in self._given:
                raise ValueError(f"nothing gives {steps[0]!r} to {self._structure.name}")
            return f"given_{steps[0]}"
        here: Any = Inline("it", self._structure)
        text = holder = "it"
        for step in steps:
            if isinstance(here, Array) and not isinstance(step, str):
                return f"c.at({text}, {self.text(step)})"
            if isinstance(here, PointerToList) and not isinstance(step, str):
                text = f"item({text}, {holder}.{here.counted_by}, {self.text(step)})"
                here = Inline("item", here.structure)
            elif isinstance(here, RoutinePointer) and step in here.kind.properties:
                return f"Number(row_of({here.kind.name}_rows, {text}).{step})"
            elif isinstance(here, Inline | Pointer) and isinstance(step, str):
                holder = f"or_zero({text})" if isinstance(here, Pointer) else text
                here, text = here.structure[step], f"{holder}.{step}"
            else:
                raise ValueError(f"in {self._structure.name}, {text} has no {step!r}")
        return f"Number({text})" if isinstance(here, Int) else f"Number({text} != nullptr)"

    def integer(self, label: str, value: str, described: Int) -> None:
        limits = np.iinfo(described.element.dtype)
        if (described.low, described.high) == (None, None):
            return
        low = limits.min + 1 if described.low is None else described.low
        high = limits.max if described.high is None else described.high
        if max(-low, high, limits.max) < 1 << 31:
            self.test(f'c.in_range("{label}", {value}, {low}, {high})')
        else:
            condition = f"{value} >= {_literal(low)} && {value} <= {_literal(high)}"
            self.test(f'c.require({condition}, "{label}", "it is out of range")')

    def _bound(self, formula: Formula) -> str:
        return self.text(formula) if isinstance(formula, Term) else _literal(formula)

    def array(self, label: str, pointer: str, array: Array, when: str = "") -> None:
        length, size = self.text(array.length, nested=True), array.element.bytes
        extent = length if size == 1 else f"{length} * {size}"
        self.test(f'c.array("{label}", {pointer}, {extent}, {max(size, array.alignment)})', when)
        if _has_range(array):
            low = "-INT64_MAX" if array.low is None else self._bound(array.low)
            high = "INT64_MAX" if array.high is None else self._bound(array.high)
            self.test(f'c.elements("{label}", {pointer}, {length}, {low}, {high})', when)

    def held(self, structure: Structure, value: str, given: Mapping[str, Formula]) -> str:
        if missing := [name for name in _given_names(structure) if name not in given]:
            raise ValueError(f"{structure.name} needs to be given {missing[0]!r}")
        supplied = [self.text(given[name]) for name in _given_names(structure)]
        return f"check({', '.join(['c', value, *supplied])})"

    def requirements(self, subject: str, requires: Sequence[Requires]) -> None:
        for item in requires:
            self.test(f'c.require({self.text(item.condition)}, "{subject}", "{item.message}")')


def _has_range(item: Any) -> bool:
    return isinstance(item, Array) and (item.low is not None or item.high is not None)


def if_built_for(condition: str, symbol: str) -> str:
    """NULL in a build that lacks the instruction set or the library."""
    return f"IF_{condition.upper().replace('-', '_')}({symbol})"


def takes(routine: Routine, field: Parameters) -> str:
    """The condition on which `field` points to this routine's parameters."""
    row = f"row_of({routine.kind.name}_rows, it.{field.routine})"
    return f"{row}.parameters == {parameters_number(routine)}"


def parameters_number(routine: Routine) -> int:
    """The same for all routines of a kind that take the same parameters, and 0 for none."""
    choices = dict.fromkeys([None, *(r.parameters for r in catalogue.routines_of(routine.kind))])
    return list(choices).index(routine.parameters)


def _pointed_to(body: _Body, structure: Structure, field: Field) -> None:
    label, value = field.name, f"it.{field.name}"
    if isinstance(field, Array):
        body.array(label, value, field)
    elif isinstance(field, Inline):
        body.test(body.held(field.structure, value, field.given))
    elif isinstance(field, Pointer):
        body.test(body.held(field.structure, f"*{value}", field.given), when=value)
    elif isinstance(field, PointerToList):
        count = f"it.{field.counted_by}"
        body.test(f'c.is_given("{label}", {value})', when=count)
        body.lines.append(f"  for (int32_t i = 0; i < {count}; i++) {{")
        body.lines.append(
            f"    if (!{body.held(field.structure, f'{value}[i]', {})}) return false;"
        )
        body.lines.append("  }")
    elif isinstance(field, Parameters):
        for routine in catalogue.parameter_choices(structure, field):
            when, wanted = takes(routine, field), routine.parameters
            if isinstance(wanted, Array):
                pointer = f"static_cast<const {wanted.element.c_type} *>({value})"
                body.array(wanted.name, pointer, wanted, when)
            elif wanted is not None:
                pointed = f"*static_cast<const {wanted.name} *>({value})"
                body.test(f'c.is_given("{label}", {value})', when)
                body.test(body.held(wanted, pointed, field.given), when)


def structure_check(structure: Structure) -> list[str]:
    given = _given_names(structure)
    body = _Body(structure, given, [*structure.fields, *structure.requires])
    for field in structure.fields:
        if isinstance(field, Int):
            body.integer(field.name, f"it.{field.name}", field)
        elif isinstance(field, Pointer | RoutinePointer) and not field.optional:
            body.test(f'c.is_given("{field.name}", it.{field.name})')
    for field in structure.fields:
        _pointed_to(body, structure, field)
    body.requirements(structure.name, structure.requires)
    unused = "" if body.lines else "[[maybe_unused]] "
    parameters = [f"{unused}Checker &c", f"{unused}const {structure.name} &it"]
    parameters += [f"Number given_{name}" for name in given]
    return [f"bool check({', '.join(parameters)}) {{", *body.lines, "  return true;", "}"]


def _use(operand: Operand) -> str:
    if isinstance(operand, Scratch):
        return "kScratch"
    return ("kWritten" if isinstance(operand, Writes) else "kRead") + "IfGiven" * operand.optional


def function_checks(function: Function) -> list[str]:
    """One for its structure, which runs once, and one for the arguments of each call."""
    structure, name = function.structure, function.name
    layer = f"  [[maybe_unused]] const auto &it = *static_cast<const {structure.name} *>(layer);"
    by_layer = function.layer_requirements
    by_call = [item for item in function.requires if item not in by_layer]

    once = _Body(structure, [], by_layer)
    once.test(once.held(structure, "it", function.given))
    once.requirements(name, by_layer)
    if confirm := function.confirmed_by:
        if function.library != "native":
            confirm = if_built_for(function.library, confirm)
        refusal = "the library wants more scratch than was planned, or cannot run the layer"
        once.test(f'c.require(confirms<{structure.name}>({confirm}, it), "{name}", "{refusal}")')

    integers = [argument.name for argument in function.arguments if isinstance(argument, Int)]
    each = _Body(structure, integers, [*function.arguments, *by_call])
    for position, argument in enumerate(function.arguments):
        if isinstance(argument, Int):
            value = f"arguments[{position}].value"
            each.integer(argument.name, value, argument)
            each.lines.append(f"  [[maybe_unused]] const Number given_{argument.name} = {value};")
    each.requirements(name, by_call)
    for position, argument in enumerate(function.arguments):
        if isinstance(argument, Operand):
            alignment = argument.element.bytes if argument.alignment is None else argument.alignment
            each.test(
                f'c.operand("{argument.name}", arguments[{position}], Use::{_use(argument)}, '
                f"{each.text(argument.bytes)}, {each.text(alignment)})"
            )
    tolerates = str(function.tolerates_overlap).lower()
    return [
        f"bool check_layer_of_{name}(Checker &c, const void *layer) {{",
        layer,
        *once.lines,
        "  return true;",
        "}",
        "",
        f"bool check_arguments_of_{name}(Checker &c, const void *layer, Argument *arguments) {{",
        layer,
        *each.lines,
        f"  return c.apart(arguments, {len(function.arguments)}, {tolerates});",
        "}",
    ]
