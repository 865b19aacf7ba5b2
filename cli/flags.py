"""Every command's flags."""

import argparse
from pathlib import Path

import cortex_m
from cortex_m.cli import flag_values
from cortex_m.targets import DEFAULT_TARGET, TARGETS, VARIANTS

SWITCHES = {
    "equalize": "rescale channels between layers, so that one weight scale suits them all",
    "bias_correction": "remove the mean error of rounding the weights",
    "adaptive_rounding": "round weights so that their errors cancel on the calibration data",
    "robust_ranges": "leave outliers out of activations' ranges",
    "remove_dead_channels": "drop channels that cannot change any output",
}


def _add_clock_options(add: argparse.ArgumentParser) -> None:
    add.add_argument(
        "--clock-mhz", type=float, metavar="MHZ", help="also give estimated cycles as milliseconds"
    )
    add.add_argument(
        "--calls-per-second",
        type=float,
        metavar="RATE",
        help="and as a share of the core, if the model is called this often",
    )


def _add_import_options(add: argparse.ArgumentParser) -> None:
    add.add_argument(
        "--input-shapes",
        type=flag_values.input_shape,
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=SIZES",
        help="fix the dynamic shape of a .tflite's or .onnx's input, as in audio=1,512",
    )
    add.add_argument(
        "--constants",
        type=flag_values.constant,
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=VALUE",
        help="fix the value of such an input, as in rate=16000",
    )


def _add_state_options(add: argparse.ArgumentParser) -> None:
    add.add_argument(
        "--state",
        type=flag_values.fed_back,
        nargs="+",
        action="extend",
        default=[],
        metavar="INPUT=OUTPUT",
        help="an input that takes the last call's output, by position or name, as in h=1",
    )
    add.add_argument(
        "--initial-state",
        type=flag_values.setting("INPUT=FILE, as in h=h0.npy"),
        nargs="+",
        action="extend",
        default=[],
        metavar="INPUT=FILE",
        help="the value that such an input starts from; default: zeros",
    )
    add.add_argument("--stream-axis", type=int, metavar="AXIS", help="the input's axis of time")
    add.add_argument(
        "--stream-step",
        type=int,
        metavar="N",
        help="each call takes this many new elements along that axis, and keeps the window's rest",
    )


def _add_precision_options(add: argparse.ArgumentParser) -> None:
    widths = ("auto", "int8", "int16")
    add.add_argument(
        "--activations",
        default="auto",
        choices=widths,
        help="the width of inner tensors; default: auto, the cheapest mix that is good enough",
    )
    add.add_argument(
        "--module-activations",
        type=flag_values.setting("MODULE=WIDTH, as in head=int16"),
        action="append",
        default=[],
        metavar="MODULE=WIDTH",
        help="the same choice for one module",
    )
    add.add_argument(
        "--io",
        default="int8",
        choices=widths,
        help="the width of inputs and outputs; auto may also give each feature a scale",
    )
    add.add_argument(
        "--min-snr-db",
        type=float,
        default=20,
        metavar="DB",
        help="the signal to noise that auto aims at, and that warnings judge by; default: 20",
    )


def _add_data_options(add: argparse.ArgumentParser) -> None:
    add.add_argument(
        "--columns",
        type=flag_values.names,
        action="append",
        default=[],
        metavar="NAMES",
        help="the columns of a table to read, in the model's order, as in x,y,z; "
        "with several inputs, once for each",
    )
    add.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a table's first row names its columns, where that is in doubt",
    )
    add.add_argument(
        "--sample-rate", type=int, metavar="HZ", help="refuse WAV files of any other rate"
    )
    add.add_argument(
        "--value-range",
        type=flag_values.value_range,
        metavar="LOW,HIGH",
        help="what pictures or WAV files span, as in --value-range=0,255; default: 0,1 and -1,1",
    )


def _add_compile_options(add: argparse.ArgumentParser) -> None:
    add.add_argument(
        "model", type=Path, help="a .pt2 from torch.export.save, a .tflite or an .onnx"
    )
    add.add_argument(
        "--calibration",
        type=Path,
        nargs="+",
        metavar="DATA",
        help="typical samples, one for each input: .npy, .npz, .pt, .csv, .wav, pictures, or a "
        "folder of them; with state, each file is one recording; a quantised model needs none",
    )
    _add_data_options(add)
    _add_import_options(add)
    _add_state_options(add)
    _add_clock_options(add)
    add.add_argument(
        "-o", "--output", type=Path, default=Path("out"), metavar="FOLDER", help="default: out"
    )
    add.add_argument("--name", default="model", help="the prefix of the C files and symbols")
    add.add_argument("--weights", default="per-tensor", choices=("per-tensor", "per-channel"))
    add.add_argument(
        "--module-weights",
        type=flag_values.setting("MODULE=SCHEME, as in stem=per-channel"),
        action="append",
        default=[],
        metavar="MODULE=SCHEME",
        help="the same choice for one module",
    )
    _add_precision_options(add)
    add.add_argument("--kernels", default="native", choices=("native", "cmsis-nn"))
    add.add_argument(
        "--ram-budget",
        type=flag_values.budget,
        metavar="SIZE",
        help="the most RAM for the arena and the state, as in 64KiB; or regions, fastest first, "
        "as in dtcm=16KiB,sram=64KiB",
    )
    add.add_argument(
        "--flash-budget",
        type=flag_values.budget,
        metavar="SIZE",
        help="the most flash for code and constants; what is spare buys speed; "
        "it takes regions too",
    )
    add.add_argument(
        "--weight-bits",
        default=8,
        type=lambda text: int(text) if text.isdecimal() else text,
        choices=(8, 4, "auto"),
        help="auto gives 4-bit weights to as few layers as --flash-budget needs",
    )
    add.add_argument(
        "--input-quantization",
        type=flag_values.input_quantization,
        nargs="+",
        metavar="SCALE,ZERO_POINT",
        help="fix each input's, or say auto; 1/255,-128 takes a camera's bytes",
    )
    add.add_argument(
        "--dump", type=Path, metavar="FOLDER", help="write the model after each phase, as text"
    )
    for switch, purpose in SWITCHES.items():
        add.add_argument(
            f"--no-{switch.replace('_', '-')}",
            dest=switch,
            action="store_false",
            help=f"do not {purpose}",
        )


def _add_run_options(add: argparse.ArgumentParser) -> None:
    _add_clock_options(add)
    add.add_argument("folder", type=Path, help="what compile wrote")
    add.add_argument(
        "--input",
        type=Path,
        nargs="+",
        metavar="DATA",
        help="samples, one for each input; default: one of noise",
    )
    _add_data_options(add)
    add.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="where to write the outputs as floats: .npy, .csv, or .npz for several",
    )
    add.add_argument(
        "--labels",
        type=Path,
        metavar="DATA",
        help="each sample's class, to print accuracy: numbers, names or one-hot rows; "
        "default: the names of the inputs' subfolders",
    )
    add.add_argument(
        "--label-column", metavar="NAME", help="the labels' column, in --labels or in the inputs"
    )
    add.add_argument(
        "--classes",
        type=flag_values.names,
        metavar="NAMES",
        help="the classes in the order of the model's scores; default: the labels' names, sorted",
    )
    add.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="default: ample for the model"
    )
    add.add_argument(
        "--no-profile", dest="profile", action="store_false", help="do not count each layer"
    )
    add.add_argument(
        "--flash-wait-states",
        type=float,
        default=0,
        metavar="CYCLES",
        help="add these to the estimate for every 8 bytes of constants read; default: none",
    )


def _add_package_options(add: argparse.ArgumentParser) -> None:
    add.add_argument("folder", type=Path, help="what compile wrote")
    add.add_argument("--format", required=True, choices=("arduino", "platformio", "cmsis-pack"))
    add.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path(),
        metavar="PATH",
        help="a .zip or .pack, or the folder to put it in; default: here",
    )
    add.add_argument("--version", default="1.0.0", help="the library's; default: 1.0.0")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cortex-m", description="Compile neural networks to integer code for Arm Cortex-M."
    )
    parser.add_argument("--version", action="version", version=f"cortex-m {cortex_m.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    compile_, run, package, demo = (
        commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".")
        for name, purpose in (
            ("compile", "turn a model into C and a .pte"),
            ("run", "run a compiled model on a simulated core"),
            ("package", "wrap a compiled model as a library for another tool"),
            ("demo", "train, compile and simulate a digit classifier"),
        )
    )
    _add_compile_options(compile_)
    _add_run_options(run)
    _add_package_options(package)
    demo.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="keep the compiled model")
    for command in (compile_, demo):
        command.add_argument(
            "--target",
            default=DEFAULT_TARGET,
            help=f"{', '.join(TARGETS | VARIANTS)}; default: {DEFAULT_TARGET}",
        )
    for command in (compile_, run):
        command.add_argument(
            "--cmsis-nn",
            type=Path,
            metavar="DIR",
            help="CMSIS-NN's headers and a built archive, to simulate with",
        )
    for command in (compile_, run, package, demo):
        command.add_argument("--json", action="store_true", help="print the report as JSON instead")
        command.add_argument("--quiet", action="store_true", help="print only warnings and errors")
    return parser
