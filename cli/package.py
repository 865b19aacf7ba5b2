"""`cortex-m package`"""

import re
from argparse import Namespace
from typing import Any

from cortex_m.errors import CompileError
from cortex_m.packages.archive import write_archive
from cortex_m.packages.formats import FORMATS, Library
from cortex_m.report.stored import check_report, read_report


def execute(options: Namespace) -> tuple[dict[str, Any], str]:
    if not re.fullmatch(r"((0|[1-9][0-9]*)\.){2}(0|[1-9][0-9]*)", options.version):
        raise CompileError(f"--version {options.version!r} must be three numbers, as in 1.0.0")
    report = read_report(options.folder)
    check_report(options.folder, report)
    library = Library.read(options.folder, report, options.version)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", str(library.name)):
        raise CompileError(f"the report in {options.folder} is damaged; compile the model again")
    package = FORMATS[options.format](library)
    names_the_file = options.output.suffix.lower() in (".zip", ".pack")
    path = options.output if names_the_file else options.output / package.file_name
    write_archive(path, package.files)
    text = f"Wrote {path}: {package.how_to_install}."
    if library.uses_cmsis_nn:
        text += "\nYour project must supply CMSIS-NN 7.0.0 or later."
    return {"package": str(path), "format": options.format, "files": list(package.files)}, text
