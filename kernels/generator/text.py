"""Lines of C, within 100 columns."""

import textwrap

WIDTH = 100


def wrapped(line: str, indent: str = "    ") -> str:
    """Breaks a line at spaces outside its strings. A NUL stands for a space that must not break."""
    pieces = line.split('"')
    pieces[1::2] = [piece.replace(" ", "\0") for piece in pieces[1::2]]
    margin = line[: len(line) - len(line.lstrip())]
    lines = textwrap.wrap(
        '"'.join(pieces),
        WIDTH,
        subsequent_indent=margin + indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines).replace("\0", " ")


def declaration(start: str, parameters: list[str]) -> str:
    """`start(parameters);`, broken only between parameters."""
    listed = ", ".join(parameter.replace(" ", "\0") for parameter in parameters)
    return wrapped(f"{start}({listed});", " " * (len(start) + 1))


def commented(note: str, code: str) -> str:
    if not note:
        return code
    return textwrap.fill(f"/* {note}\0*/", WIDTH, subsequent_indent=" * ").replace("\0", " ") + (
        f"\n{code}"
    )
