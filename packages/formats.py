"""Which files each kind of package holds, and where."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from cortex_m.errors import CompileError
from cortex_m.targets import find_target

_VENDOR = "cortex-m"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


@dataclass(frozen=True)
class Library:
    """A compiled model's report, and its C by path in the output folder."""

    report: dict[str, Any]
    sources: dict[str, bytes]
    version: str

    @classmethod
    def read(cls, folder: Path, report: dict[str, Any], version: str) -> "Library":
        paths = sorted(
            path for path in report["files"] if path.endswith((".c", ".h", ".S", ".inc"))
        )
        if missing := [path for path in paths if not (folder / path).is_file()]:
            raise CompileError(f"{folder} has lost {missing[0]}; compile the model again")
        return cls(report, {path: (folder / path).read_bytes() for path in paths}, version)

    @property
    def name(self) -> str:
        return self.report["name"]

    @property
    def description(self) -> str:
        return f"A neural network in integer C, for the {find_target(self.report['target']).name}."

    @property
    def uses_cmsis_nn(self) -> bool:
        return any("/cmsis_nn/" in path for path in self.sources)

    def render(self, template: str) -> bytes:
        context = {
            "library": self,
            "name": self.name,
            "NAME": self.name.upper(),
            "vendor": _VENDOR,
            "target": find_target(self.report["target"]),
            "arenas": list(self.report.get("ram_regions") or ["arena"]),
            "has_state": bool(self.report.get("state_bytes")),
            "inputs": self.report["inputs"],
            "outputs": self.report["outputs"],
        }
        return _TEMPLATES.get_template(f"{template}.jinja").render(context).encode()


@dataclass(frozen=True)
class Package:
    file_name: str
    files: dict[str, bytes]
    how_to_install: str


def _below(folder: str, files: dict[str, bytes]) -> dict[str, bytes]:
    return {f"{folder}/{path}": content for path, content in files.items()}


def _arduino(library: Library) -> Package:
    # A library cannot choose its compiler flags, so each file asks for what it needs.
    preludes = {".c": library.render("prelude.c"), ".S": library.render("prelude.S")}
    sources = {
        path: preludes.get(Path(path).suffix, b"") + content
        for path, content in library.sources.items()
    }
    files = {
        "library.properties": library.render("library.properties"),
        "examples/RunModel/RunModel.ino": library.render("example.ino"),
        **_below("src", sources),
    }
    return Package(
        f"{library.name}-arduino.zip",
        _below(library.name, files),
        "add it with Sketch > Include Library > Add .ZIP Library",
    )


def _platformio(library: Library) -> Package:
    manifest = {
        "name": library.name,
        "version": library.version,
        "description": library.description,
        "keywords": ["neural-network", "cortex-m"],
        "frameworks": "*",
        "platforms": "*",
        "headers": f"{library.name}.h",
        "build": {"flags": ["-O2"], "unflags": ["-Os"]},
    }
    files = {
        "library.json": (json.dumps(manifest, indent=2) + "\n").encode(),
        "examples/run_model/main.c": library.render("example.c"),
        **_below("src", library.sources),
    }
    return Package(
        f"{library.name}-platformio.zip",
        files,
        "list it under lib_deps in platformio.ini, as file://PATH",
    )


def _cmsis_pack(library: Library) -> Package:
    # The format fixes the names of the pack and of its description.
    files = {
        f"{_VENDOR}.{library.name}.pdsc": library.render("pack.pdsc"),
        "examples/main.c": library.render("example.c"),
        **_below("src", library.sources),
    }
    return Package(
        f"{_VENDOR}.{library.name}.{library.version}.pack",
        files,
        "add it with cpackget add, or import it in Keil's Pack Installer",
    )


FORMATS: dict[str, Callable[[Library], Package]] = {
    "arduino": _arduino,
    "platformio": _platformio,
    "cmsis-pack": _cmsis_pack,
}
