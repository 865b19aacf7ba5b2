"""The runtime's tables of kernels, with the C++ that decodes, checks and calls each."""

from collections.abc import Iterator, Sequence

from cortex_m.kernels import catalogue, layouts
from cortex_m.kernels.generator import checks
from cortex_m.kernels.generator.text import wrapped
from cortex_m.kernels.interface import (
    Array,
    Field,
    Float,
    Function,
    Inline,
    Int,
    Parameters,
    Pointer,
    PointerToList,
    Routine,
    RoutineKind,
    RoutinePointer,
    Structure,
)

_NEEDS = {
    "portable": "it was compiled for another core, one with neither DSP nor Helium",
    "dsp": "it was compiled for another core, one with DSP and without Helium",
    "helium": "it was compiled for another core, one with Helium",
    "cmsis-nn": "this runtime was built without CMSIS-NN; define CM_WITH_CMSIS_NN and link it",
}


def _pointed_structures(structure: Structure, field: Field) -> list[Structure]:
    if isinstance(field, Parameters):
        choices = (routine.parameters for routine in catalogue.parameter_choices(structure, field))
        return [choice for choice in choices if isinstance(choice, Structure)]
    return [field.structure] if isinstance(field, Inline | Pointer | PointerToList) else []


def _stored(structures: Sequence[Structure]) -> Iterator[Structure]:
    """Those that a `.pte` can hold, each after those that it leads to."""
    for structure in structures:
        for field in structure.fields:
            yield from _stored(_pointed_structures(structure, field))
        yield structure


def _room_for_pointed(structure: Structure) -> list[str]:
    """Terms of a sum: the most that decoding puts in the pool besides the structure itself."""
    terms = []
    for field in structure.fields:
        choices = _pointed_structures(structure, field)
        if isinstance(field, Inline):
            terms += _room_for_pointed(field.structure)
        elif choices:
            most = f"{field.most} * " if isinstance(field, PointerToList) else ""
            terms.append(most + _largest([_room_for(choice) for choice in choices]))
    return terms


def _room_for(structure: Structure) -> str:
    return " + ".join([f"pooled<{structure.name}>", *_room_for_pointed(structure)])


def _largest(sizes: Sequence[str]) -> str:
    return f"std::max({{{', '.join(dict.fromkeys(sizes))}}})"


def _structures(structure: Structure, word: str, *limits: str) -> str:
    arguments = ", ".join([word, str(layouts.words_in_record(structure)), "fill", *limits])
    return f"d.structures<{structure.name}>({arguments})"


def _fill_field(structure: Structure, field: Field, position: int) -> Iterator[str]:
    member, word = f"it.{field.name}", f"words[{position}]"
    if isinstance(field, Inline):
        yield f"fill(d, words + {position}, {member});"
    elif isinstance(field, Int):
        high = f" | uint64_t{{words[{position + 1}]}} << 32" * (field.element.bytes == 8)
        yield f"{member} = {word}{high};"
    elif isinstance(field, Float):
        yield f"{member} = d.real({word});"
    elif isinstance(field, Array):
        yield f"{member} = d.array<{field.element.c_type}>({word});"
    elif isinstance(field, RoutinePointer):
        yield f"{member} = or_zero(d.named({field.kind.name}_rows, {word})).run;"
    elif isinstance(field, Pointer):
        yield f"{member} = {_structures(field.structure, word)};"
    elif isinstance(field, PointerToList):
        limits = f"it.{field.counted_by}", str(field.most)
        yield f"{member} = {_structures(field.structure, word, *limits)};"
    elif isinstance(field, Parameters):
        yield f"{member} = nullptr;"
        for routine in catalogue.parameter_choices(structure, field):
            wanted, value = routine.parameters, f"d.array<uint8_t>({word})"
            if isinstance(wanted, Structure):
                value = _structures(wanted, word)
            yield f"if ({checks.takes(routine, field)}) {member} = {value};"
    else:
        raise ValueError(f"a .pte cannot hold {structure.name}.{field.name}")


def _fill(structure: Structure) -> list[str]:
    position, first, last = 0, list[str](), list[str]()
    for field in structure.fields:
        depends_on_another = isinstance(field, PointerToList | Parameters)
        (last if depends_on_another else first).extend(_fill_field(structure, field, position))
        position += layouts.words_in_record(field)
    return [
        f"void fill([[maybe_unused]] Decoder &d, const Word *words, {structure.name} &it) {{",
        *(f"  {line}" for line in (*first, *last)),
        "}",
    ]


def _decode_and_run(function: Function) -> list[str]:
    structure = function.structure
    arguments = [
        f"{'static' if isinstance(argument, Int) else 'reinterpret'}_cast"
        f"<{layouts.c_type(argument).strip()}>(arguments[{position}])".replace(" ", "\0")
        for position, argument in enumerate(function.arguments)
    ]
    layer = f"static_cast<const {structure.name} *>(layer)"
    return [
        f"const void *decode_{function.name}(Decoder &d, uint32_t record) {{",
        f"  return {_structures(structure, 'record')};",
        "}",
        "",
        f"inline void run_{function.name}(const void *layer, const intptr_t *arguments) {{",
        f"  {function.name}({', '.join([layer, *arguments])});",
        "}",
    ]


def _row_start(item: Function | Routine, run: str) -> str:
    needs = item.isa if isinstance(item, Routine) else None
    condition = item.library if item.library != "native" else needs
    if condition is None:
        return f"{layouts.id_of(item.name):#010x}, nullptr, {run}"
    run = checks.if_built_for(condition, run)
    return f'{layouts.id_of(item.name):#010x}, "{_NEEDS[condition]}", {run}'


def _table(definition: str, rows: dict[str, str]) -> list[str]:
    by_id = {layouts.id_of(name): row for name, row in rows.items()}
    if len(by_id) < len(rows):
        raise ValueError(f"two names of {definition} have the same hash; change the new one")
    return [f"const {definition} = {{", *(f"    {{{by_id[i]}}}," for i in sorted(by_id)), "};"]


def _property(routine: Routine, name: str) -> str:
    """Properties are looked up by address, which an alias shares."""
    if not routine.portable_alias:
        return str(routine[name])
    other = catalogue.by_name()[routine.portable_alias]
    assert isinstance(other, Routine)
    return f"CM_PORTABLE ? {other[name]} : {routine[name]}"


def _routine_table(kind: RoutineKind) -> list[str]:
    rows = {
        routine.name: ", ".join(
            [
                _row_start(routine, routine.name),
                str(checks.parameters_number(routine)),
                *(_property(routine, name) for name in kind.properties),
            ]
        )
        for routine in catalogue.routines_of(kind)
    }
    return _table(f"{kind.name}_row {kind.name}_rows[]", rows)


def _function_table(functions: list[Function]) -> list[str]:
    rows = {}
    for function in functions:
        name, arguments = function.name, function.arguments
        integers = sum(isinstance(argument, Int) << i for i, argument in enumerate(arguments))
        rows[name] = (
            f"{_row_start(function, f'run_{name}')}, decode_{name}, check_layer_of_{name}, "
            f"check_arguments_of_{name}, {len(arguments)}, {integers:#x}"
        )
    return _table("Function kFunctions[]", rows)


def _text(paragraphs: list[list[str]]) -> str:
    return "\n" + "".join("\n".join(map(wrapped, lines)) + "\n\n" for lines in paragraphs)


def header() -> str:
    functions = catalogue.every(Function)
    paragraphs = [
        [
            f"struct {kind.name}_row {{",
            "  uint32_t id;",
            "  const char *needs;",
            f"  {kind.name} *run;",
            f"  int32_t {', '.join(['parameters', *kind.properties])};",
            "};",
            f"extern const {kind.name}_row {kind.name}_rows[{len(catalogue.routines_of(kind))}];",
        ]
        for kind in catalogue.every(RoutineKind)
    ]
    room = _largest([_room_for(function.structure) for function in functions])
    limits = [
        f"extern const Function kFunctions[{len(functions)}];",
        f"constexpr size_t kMostArguments = {max(len(f.arguments) for f in functions)};",
        f"constexpr size_t kMostDecodedBytes = {room};",
    ]
    return _text([*paragraphs, limits])


def source() -> str:
    functions = catalogue.every(Function)
    paragraphs = [*map(_routine_table, catalogue.every(RoutineKind)), ["namespace {"]]
    for structure in dict.fromkeys(_stored([function.structure for function in functions])):
        paragraphs += [_fill(structure), checks.structure_check(structure)]
    for function in functions:
        paragraphs += [_decode_and_run(function), checks.function_checks(function)]
    return _text([*paragraphs, ["}  // namespace"], _function_table(functions)])
