"""`--dump`: the model after each phase, as text."""

import os
from pathlib import Path

from torch.fx import GraphModule

from cortex_m.ir import Graph
from cortex_m.ir.printing import graph_text
from cortex_m.schedule import Schedule
from cortex_m.schedule.printing import schedule_text


def _as_text(model: GraphModule | Graph | Schedule) -> str:
    if isinstance(model, Graph):
        return graph_text(model)
    if isinstance(model, Schedule):
        return schedule_text(model)
    return model.print_readable(print_output=False)


class Dump:
    """Each file is written as its phase ends, so a compile that fails leaves those before it."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._folder = None if folder is None else Path(folder)
        self._count = 0

    def write(self, phase: str, model: GraphModule | Graph | Schedule) -> None:
        if self._folder is not None:
            self._count += 1
            self._folder.mkdir(parents=True, exist_ok=True)
            path = self._folder / f"{self._count}_{phase}.txt"
            path.write_text(_as_text(model), encoding="utf-8")
