"""Rules that compile a model into a `cc_library`, and test it on a simulated core."""

load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("//bazel/support:for_core.bzl", "to_every_core")
load("//targets:cores.bzl", "CORES", "VARIANTS")

_FolderInfo = provider("A compiled model.", fields = ["folder", "target"])

_COMPILER = {
    "_actions": attr.label(default = "//bazel/support:actions.py", allow_single_file = True),
    "_compiler": attr.label(default = "//:cortex_m", cfg = "exec"),
    "_packages": attr.label(default = "@cortex_m_pip//:files"),
    "_python": attr.label(default = "@cortex_m_python//:usr/bin/python3", allow_single_file = True),
    "_python_files": attr.label(default = "@cortex_m_python//:files"),
}

def _python_path(ctx, root_of):
    """The packages were installed for one interpreter, so the rules run that one directly."""
    return "%s/bazel/support/import_root:%s/site-packages" % (
        root_of(ctx.attr._actions.label),
        root_of(ctx.attr._packages.label),
    )

def _request(ctx, content):
    """In a file, since a folder's pictures are too many for a command line."""
    file = ctx.actions.declare_file(ctx.label.name + ".request.json")
    ctx.actions.write(file, json.encode(content))
    return file

def _compile(ctx):
    symbol = ctx.attr.symbol
    folder = ctx.actions.declare_directory(ctx.label.name + "/folder")
    names = [symbol + end for end in [".c", "_self_test.c", ".h", "_constants.inc"]]
    files = {
        name: ctx.actions.declare_file(ctx.label.name + "/" + name)
        for name in names + ["model.pte", "report.json", "report.html"]
    }
    arguments = ["compile", ctx.file.model.path, "--name", symbol, "--target", ctx.attr.target]
    if ctx.files.calibration:
        arguments += ["--calibration"] + [file.path for file in ctx.files.calibration]
    for name, file in zip(ctx.attr.initial_names, ctx.files.initial_files):
        arguments.append("--initial-state=%s=%s" % (name, file.path))
    arguments += ctx.attr.options
    request = _request(ctx, {"arguments": arguments, "copies": {name: file.path for name, file in files.items()}, "folder": folder.path})
    ctx.actions.run(
        executable = ctx.file._python,
        arguments = ["-sSP", ctx.file._actions.path, request.path],
        inputs = depset(
            [ctx.file._actions, request, ctx.file.model] + ctx.files.model_data + ctx.files.calibration + ctx.files.initial_files,
            transitive = [ctx.attr._compiler[DefaultInfo].default_runfiles.files, ctx.attr._python_files.files],
        ),
        outputs = [folder] + files.values(),
        env = {
            # One thread gives the same bytes on any number of cores.
            "OMP_NUM_THREADS": "1",
            "PATH": "/usr/bin:/bin",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPATH": _python_path(ctx, lambda label: label.workspace_root or "."),
        },
        mnemonic = "CortexMCompile",
        progress_message = "Compiling %{label} for the " + ctx.attr.target,
    )
    return [
        _FolderInfo(folder = folder, target = ctx.attr.target),
        DefaultInfo(files = depset([folder])),
        OutputGroupInfo(
            sources = [files[name] for name in names[:2] + names[3:]],
            header = [files[names[2]]],
            pte = [files["model.pte"]],
            report = [files["report.json"], files["report.html"]],
        ),
    ]

_cortex_m_compile = rule(
    implementation = _compile,
    attrs = {
        "calibration": attr.label_list(allow_files = True),
        "initial_files": attr.label_list(allow_files = True),
        "initial_names": attr.string_list(),
        "model": attr.label(allow_single_file = True, mandatory = True),
        "model_data": attr.label_list(allow_files = True),
        "options": attr.string_list(),
        "symbol": attr.string(),
        "target": attr.string(values = CORES.keys() + VARIANTS.keys()),
    } | _COMPILER,
)

def _as_list(labels):
    return labels if type(labels) == "list" else [labels]

def _as_budget(budget):
    return ",".join(["%s=%s" % region for region in budget.items()]) if type(budget) == "dict" else str(budget)

def _as_names(names):
    return ",".join(['"%s"' % str(name).replace('"', '""') for name in names])

def _data_flags(columns, header, sample_rate, value_range):
    lists = columns if not columns or type(columns[0]) == "list" else [columns]
    flags = ["--columns=" + _as_names(names) for names in lists]
    flags += [] if header == None else ["--header" if header else "--no-header"]
    flags += ["--sample-rate=%s" % sample_rate] if sample_rate else []
    return flags + (["--value-range=%s,%s" % tuple(value_range)] if value_range else [])

def cortex_m_model(
        name,
        model,
        calibration = None,
        target = None,
        weights = "per-tensor",
        kernels = "native",
        ram_budget = None,
        options = [],
        activations = "auto",
        module_activations = {},
        io = "int8",
        min_snr_db = 20,
        input_shapes = {},
        constants = {},
        model_data = [],
        state = {},
        initial_state = {},
        stream_axis = None,
        stream_step = None,
        flash_budget = None,
        clock_mhz = None,
        calls_per_second = None,
        columns = [],
        header = None,
        sample_rate = None,
        value_range = None,
        weight_bits = 8,
        **common):
    """Compiles a model into the `cc_library` NAME, with the header NAME.h.

    NAME_pte is the .pte, NAME_report the two reports, and NAME_folder the whole output folder.

    Args:
      name: the library's name, and the prefix of its C symbols.
      model: a .pt2, .tflite or .onnx file.
      calibration: a data file, or a list with one for each input, or each recording or picture. A quantised model needs none.
      target: a core. By default it follows the platform, and is the Cortex-M55 on a host.
      weights: "per-tensor" or "per-channel".
      kernels: "native", or "cmsis-nn" with --@cortex_m//kernels:cmsis_nn=LABEL.
      ram_budget: bytes, as a number or as text such as "64KiB"; or those of each region, fastest first.
      options: further flags of `cortex-m compile`.
      activations: "int8", "int16", or "auto" for the cheapest mix that reaches min_snr_db.
      module_activations: the same choice by module path, as {"head": "int16"}.
      io: "int8", "int16", or "auto", which may widen any port and give its features scales.
      min_snr_db: what "auto" aims at, and what warnings judge by.
      input_shapes: fixes a .tflite's or .onnx's dynamic shapes, as {"audio": [1, 512]}.
      constants: fixes the values of its inputs, as {"rate": 16000}.
      model_data: the files beside an .onnx that hold its external data.
      state: the inputs that take the last call's outputs, by position or name, as {"h": 1}.
      initial_state: the data file that each of those starts from, if not from zeros.
      stream_axis: the input's axis of time.
      stream_step: how many new elements each call takes along it.
      flash_budget: bytes of code and constants, given like ram_budget. What is spare buys speed.
      clock_mhz: adds estimated milliseconds to the report.
      calls_per_second: adds the share of the core, if the model is called this often.
      columns: the columns of a table to read, as ["x", "y", "z"]; or such a list for each input.
      header: whether a table's first row names its columns, where that is in doubt.
      sample_rate: the rate in Hz that WAV files must have.
      value_range: what pictures or WAV files span, as [0, 255].
      weight_bits: 8, 4, or "auto" for as few 4-bit layers as flash_budget needs.
      **common: attributes for every target, such as visibility and tags.
    """
    by_platform = {Label("//bazel/platforms:is_" + core.replace("-", "_")): core for core in CORES}
    budget = ["--ram-budget", _as_budget(ram_budget)] if ram_budget else []
    budget += ["--flash-budget", _as_budget(flash_budget)] if flash_budget else []
    precision = ["--activations", activations, "--io", io, "--min-snr-db=%s" % min_snr_db, "--weight-bits=%s" % weight_bits]
    precision += ["--module-activations=%s=%s" % setting for setting in module_activations.items()]
    fixed = ["--input-shapes=%s=%s" % (key, ",".join([str(n) for n in shape])) for key, shape in input_shapes.items()]
    fixed += ["--constants=%s=%s" % (key, json.encode(value)) for key, value in constants.items()]
    fed_back = ["--state=%s=%s" % setting for setting in state.items()]
    streaming = ["--stream-%s=%s" % pair for pair in [("axis", stream_axis), ("step", stream_step)] if pair[1] != None]
    timing = ["--%s=%s" % pair for pair in [("clock-mhz", clock_mhz), ("calls-per-second", calls_per_second)] if pair[1] != None]
    data = _data_flags(columns, header, sample_rate, value_range)
    _cortex_m_compile(
        name = name + "_folder",
        model = model,
        model_data = model_data,
        calibration = _as_list(calibration or []),
        initial_names = initial_state.keys(),
        initial_files = initial_state.values(),
        symbol = name,
        target = target.lower() if type(target) == "string" else target or select(by_platform | {"//conditions:default": "cortex-m55"}),
        options = ["--weights", weights, "--kernels", kernels] + budget + precision + fixed + fed_back + streaming + timing + data + options,
        **common
    )
    for group in ["sources", "header", "pte", "report"]:
        native.filegroup(name = name + "_" + group, srcs = [name + "_folder"], output_group = group, **common)
    cc_library(
        name = name,
        srcs = [name + "_sources"],
        hdrs = [name + "_header"],
        includes = [name + "_folder"],
        deps = [Label("//kernels:for_cmsis_nn_models" if kernels == "cmsis-nn" else "//kernels:for_models")],
        **common
    )

def _quoted(text):
    return "'%s'" % text.replace("'", "'\\''")

def _headers_and_archives(library):
    linked = [each for group in library.linking_context.linker_inputs.to_list() for each in group.libraries]
    return library.compilation_context.headers.to_list() + [each.static_library for each in linked if each.static_library]

def _test(ctx):
    def in_runfiles(label):
        return "../" + label.workspace_name if label.workspace_name else "."

    folder = ctx.attr.model[_FolderInfo].folder
    arguments = ["--input"] + [file.short_path for file in ctx.files.inputs] + ctx.attr.options
    if ctx.file.labels:
        arguments += ["--labels", ctx.file.labels.short_path]
    limits = ["max_ram_bytes", "max_flash_bytes", "max_instructions", "min_accuracy"]
    tools = in_runfiles(ctx.attr._tools.label)
    core = ctx.attr.model[_FolderInfo].target
    if core in VARIANTS:
        core = VARIANTS[core]["like"]  # whose C library suits it
    cmsis_nn = _headers_and_archives(ctx.split_attr.cmsis_nn[core][CcInfo]) if ctx.attr.cmsis_nn else []
    request = _request(ctx, {
        "arguments": arguments,
        "cmsis_nn": [file.short_path for file in cmsis_nn],
        "folder": folder.short_path,
        "limits": {key: getattr(ctx.attr, key) for key in limits},
    })
    command = [
        "PYTHONPATH=" + _python_path(ctx, in_runfiles),
        "CORTEX_M_ARM_GCC=%s/simulator/%s-gcc" % (tools, core),
        "CORTEX_M_QEMU=" + in_runfiles(ctx.attr._qemu.label) + "/usr/bin/qemu-system-arm",
        ctx.file._python.short_path,
        "-sSPB",
        ctx.file._actions.short_path,
        request.short_path,
    ]
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, "#!/bin/sh\nexec env %s\n" % " ".join([_quoted(part) for part in command]), is_executable = True)
    programs = ctx.files._tools + ctx.files._qemu + ctx.files._python_files
    runfiles = ctx.runfiles([folder, ctx.file._actions, request] + ctx.files.inputs + ctx.files.labels + cmsis_nn + programs)
    return [DefaultInfo(executable = script, runfiles = runfiles.merge(ctx.attr._compiler[DefaultInfo].default_runfiles))]

_cortex_m_test = rule(
    implementation = _test,
    test = True,
    attrs = {
        # Only the model knows its core, so every core is analysed. Only that one's is built.
        "cmsis_nn": attr.label(cfg = to_every_core, providers = [CcInfo]),
        "inputs": attr.label_list(allow_files = True, allow_empty = False),
        "labels": attr.label(allow_single_file = True),
        "max_flash_bytes": attr.int(),
        "max_instructions": attr.int(),
        "max_ram_bytes": attr.int(),
        "min_accuracy": attr.string(),
        "model": attr.label(providers = [_FolderInfo]),
        "options": attr.string_list(),
        "_qemu": attr.label(default = "@cortex_m_qemu//:files"),
        "_tools": attr.label(default = "@cortex_m_tools//:files"),
    } | _COMPILER,
)

def cortex_m_test(
        name,
        model,
        inputs,
        labels = None,
        min_accuracy = None,
        label_column = None,
        classes = [],
        columns = [],
        header = None,
        sample_rate = None,
        value_range = None,
        **attributes):
    """Runs a `cortex_m_model` on QEMU. It fails if the device and the host differ, or on a limit.

    Args:
      name: the test's name.
      model: a cortex_m_model.
      inputs: a data file, or a list with one for each input, or each recording or picture.
      labels: a file with each sample's class. Pictures and WAV files need none if each class has a folder.
      min_accuracy: a share from 0 to 1.
      label_column: the labels' column, in that file or in the inputs.
      classes: their names, in the order of the model's scores. By default the labels' names, sorted.
      columns: as for cortex_m_model. By default, those that the model was calibrated on.
      header: as for cortex_m_model.
      sample_rate: as for cortex_m_model. By default, that of the calibration data.
      value_range: likewise.
      **attributes: max_ram_bytes (arena and state), max_flash_bytes, max_instructions, and those of any test.
        For a model with kernels = "cmsis-nn", also cmsis_nn: that library, as one cc_library or cc_import.
    """
    model = native.package_relative_label(model)
    options = _data_flags(columns, header, sample_rate, value_range)
    options += ["--label-column=%s" % label_column] if label_column != None else []
    options += ["--classes=" + _as_names(classes)] if classes else []
    _cortex_m_test(
        name = name,
        model = model.same_package_label(model.name + "_folder"),
        inputs = _as_list(inputs),
        labels = labels,
        options = options,
        min_accuracy = str(min_accuracy) if min_accuracy else "",
        **attributes
    )
