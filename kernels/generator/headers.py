"""The kernels' C declarations, and their offsets for assembly."""

from collections.abc import Iterator

from cortex_m.kernels import catalogue, layouts
from cortex_m.kernels.generator.text import WIDTH, commented, declaration, wrapped
from cortex_m.kernels.interface import (
    Define,
    Described,
    Function,
    Helper,
    Routine,
    RoutineKind,
    Structure,
)


def prototype(function: Function) -> str:
    arguments = [layouts.c_type(argument) + argument.name for argument in function.arguments]
    layer = f"const {function.structure.name} *layer"
    text = declaration(f"void {function.name}", [layer, *arguments])
    return f"{text}\nint {function.confirmed_by}({layer});" if function.confirmed_by else text


def _structure(structure: Structure, is_declared: bool) -> str:
    lines = [f"struct {structure.name} {{" if is_declared else "typedef struct {"]
    for field in structure.fields:
        line = f"  {layouts.c_type(field)}{field.name};"
        if len(line) + len(field.note) + 7 > WIDTH:
            line = f"  /* {field.note} */\n{line}"
        elif field.note:
            line += f" /* {field.note} */"
        lines.append(line)
    return "\n".join([*lines, "};" if is_declared else f"}} {structure.name};"])


def _routine(routine: Routine) -> str:
    text = f"{routine.kind.name} {routine.name};"
    if isinstance(routine.parameters, Structure):
        text += f" /* takes {routine.parameters.name} */"
    if routine.portable_alias:
        alias = f"#define {routine.name} {routine.portable_alias}"
        return f"#if CM_PORTABLE\n{alias}\n#else\n{text}\n#endif"
    return text


def _tables(kind: RoutineKind) -> Iterator[str]:
    meanings = "".join(f"\n *   {name}: {meaning}" for name, meaning in kind.properties.items())
    yield f"/* X(name, properties) for each {kind.name}:{meanings} */"
    routines = [routine for routine in catalogue.routines_of(kind) if routine.is_in_table]
    for isa in dict.fromkeys(routine.isa for routine in routines):
        rows = [
            ", ".join(
                [routine.name.removeprefix("cm_"), *(str(routine[p]) for p in kind.properties)]
            )
            for routine in routines
            if routine.isa == isa
        ]
        name = f"CM_{(isa or 'common').upper()}_{kind.table}"
        yield " \\\n".join([f"#define {name}(X)", *(f"  X({row})" for row in rows)])


def _declarations(items: list[Described]) -> Iterator[str]:
    waiting, declared = set(items), set()
    for item in items:
        for other in catalogue.named_in_c(item):
            if other in waiting and other not in declared:
                declared.add(other)
                yield f"typedef struct {other.name} {other.name};"
        waiting.remove(item)
        if isinstance(item, Define):
            text = f"#define {item.name} {item.value}"
        elif isinstance(item, Structure):
            text = _structure(item, item in declared)
        elif isinstance(item, RoutineKind):
            text = declaration(f"typedef void {item.name}", item.parameters.split(", "))
        elif isinstance(item, Helper):
            text = declaration(f"{item.returns} {item.name}", item.parameters.split(", "))
        elif isinstance(item, Routine):
            text = _routine(item)
        else:
            assert isinstance(item, Function)
            text = prototype(item)
        yield commented(item.note, text)
        if isinstance(item, RoutineKind) and item.table:
            yield "\n".join(_tables(item))


def _for_assembly() -> list[Structure]:
    return [structure for structure in catalogue.every(Structure) if structure.assembly_prefix]


def _assertions(items: list[Described]) -> Iterator[str]:
    for structure in _for_assembly():
        if structure in items:
            conditions = " && ".join(
                f"offsetof({structure.name},\0{field.name})\0==\0{start}"
                for field, start in layouts.offsets_on_core(structure)
            )
            assertion = wrapped(f'_Static_assert({conditions}, "cm_asm.inc has other offsets");')
            yield f"#if CM_ON_DEVICE && !defined(__cplusplus)\n{assertion}\n#endif"


def _paragraphs(texts: list[str]) -> str:
    """Declarations of one line stand together."""
    result = ""
    for previous, text in zip(["", *texts], texts, strict=False):
        result += "\n" * ("\n" in previous or "\n" in text) + text + "\n"
    return result + "\n"


def headers() -> dict[str, str]:
    """The generated part of each, by its path below kernels/."""
    routines, functions = catalogue.every(Routine), catalogue.every(Function)
    micro = [*catalogue.every(Define), *catalogue.every(Helper)]
    for kind in catalogue.every(RoutineKind):
        micro += [kind, *(r for r in routines if r.kind is kind and r.library == "native")]
    roots: dict[str, list[Described]] = {
        "include/cm_micro.h": micro,
        "include/cm_kernels.h": [
            function for function in functions if function.library == "native"
        ],
        "cmsis_nn/cm_cmsis_nn.h": [
            *(function for function in functions if function.library == "cmsis-nn"),
            *(routine for routine in routines if routine.library == "cmsis-nn"),
        ],
    }
    texts, written = {}, set[Described]()
    for path, wanted in roots.items():
        # Of a structure and a routine's type that name each other, only the first can be promised.
        structures = [item for item in catalogue.with_dependencies(*wanted) if _is_cyclic(item)]
        items = [x for x in catalogue.with_dependencies(*structures, *wanted) if x not in written]
        written.update(items)
        texts[path] = _paragraphs([*_declarations(items), *_assertions(items)])
    if unused := [name for name, item in catalogue.by_name().items() if item not in written]:
        raise ValueError(f"no function, routine or helper uses {unused[0]}")
    return texts


def _is_cyclic(item: Described) -> bool:
    named = catalogue.named_in_c(item)
    return isinstance(item, Structure) and any(item in catalogue.named_in_c(x) for x in named)


def assembly_offsets() -> str:
    return _paragraphs(
        [
            "\n".join(
                f"    .equ {structure.assembly_prefix}_{field.name.upper()}, {start}"
                for field, start in layouts.offsets_on_core(structure)
            )
            for structure in _for_assembly()
        ]
    )
