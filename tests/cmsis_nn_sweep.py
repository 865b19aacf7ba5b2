"""A seeded sweep of layers. As a program, records CMSIS-NN's outputs for it.

Give it a folder with a build of CMSIS-NN in each of cortex-m55/ and cortex-m4/.
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

from cortex_m.kernels import sources
from cortex_m.ops.drawing import Draw
from cortex_m.simulator import board
from cortex_m.simulator.firmware import cmsis_nn_files
from cortex_m.targets import TARGETS
from cortex_m.tests import layer_cases
from cortex_m.tests.random_layers import layer_in_cmsis_nn
from cortex_m.tests.support import kernel_archive

DIGESTS = Path(__file__).with_name("data") / "cmsis_nn_digests.json"
_LAYERS = 600


def run(target, kernels, libraries, folder):
    """A digest of each layer's inputs and output, by its number. On CMSIS-NN, of those it has."""
    cases = {}
    for number in range(_LAYERS):
        draw = Draw(number, extreme=False)
        case = layer_cases.make_case(layer_in_cmsis_nn(draw), draw, target, kernels, whole=True)
        if kernels == "native" or any("cmsis_nn" in variant for variant in case.variants):
            # The library reads past the ends of buffers, so leave it room.
            room = bytes(64 * (kernels != "native"))
            case.buffers = [(content + room, alignment) for content, alignment in case.buffers]
            case.expected = {slot: content + room for slot, content in case.expected.items()}
            cases[str(number)] = case, len(room)
    results = layer_cases.run_on_board(
        [case for case, _ in cases.values()], target, libraries, folder
    )
    return {
        number: hashlib.sha256(
            b"".join(data[: len(data) - room] for data in result.values())
        ).hexdigest()[:12]
        for (number, (_, room)), result in zip(cases.items(), results, strict=True)
    }


def main(builds, output):
    answers = []
    for name in ("cortex-m55", "cortex-m4"):
        flags, archive = cmsis_nn_files(Path(builds, name))
        with tempfile.TemporaryDirectory() as work:
            forwarding = board.compile_sources(
                TARGETS[name], [*sources.ROOT.glob("cmsis_nn/*.c")], Path(work), flags
            )
            answers.append(
                run(
                    TARGETS[name],
                    "cmsis-nn",
                    [*forwarding, *archive, kernel_archive(name)],
                    Path(work),
                )
            )
    differing = [number for number in answers[0] if answers[0][number] != answers[1][number]]
    assert not differing, f"CMSIS-NN disagrees with itself on layers {differing}"
    recorded = {
        "source": "CMSIS-NN on QEMU, the same on the Cortex-M55 and the Cortex-M4",
        "digests": answers[0],
    }
    Path(output).write_text(json.dumps(recorded, indent=0) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
