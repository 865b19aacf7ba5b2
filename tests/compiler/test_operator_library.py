"""The C++ operators stay within their buffers, and refuse a `.pte` that would not."""

import copy
import re
from functools import cache

import pytest
import torch
from executorch.exir import EdgeProgramManager, schema, to_edge
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary

import cortex_m
from cortex_m.passes import CortexMPassManager
from cortex_m.tests import ordinary_models, support

MODELS = (
    "depthwise_mult",
    "residual",
    "unet_bilinear",
    "transformer",
    "lstm",
    "prelu",
    "squeeze_excite",
    "ceil_pool",
)


@cache
def pte_and_inputs(name):
    """Of `cm::` operators, with integer inputs and outputs."""
    calls = ordinary_models.samples(name, 4, 0)
    graph = support.converted(ordinary_models.MODELS[name]()[0], calls)
    edge = to_edge(torch.export.export(graph, calls[0]))
    program = CortexMPassManager(edge, integer_io=True).transform()
    inputs = [
        torch.ones(1, *node.meta["val"].shape, dtype=node.meta["val"].dtype)
        for node in program.graph.nodes
        if node.name in program.graph_signature.user_inputs
    ]
    return EdgeProgramManager(program).to_executorch().buffer, inputs


def calls_of(stored):
    """(operator, its arguments' values by name) for each instruction."""
    plan = stored.program.execution_plan[0]
    for instruction in plan.chains[0].instructions:
        operator = plan.operators[instruction.instr_args.op_index].name.removeprefix("cm::")
        names = [a.name for a in getattr(torch.ops.cm, operator).out._schema.arguments]
        yield (
            operator,
            dict(
                zip(names, (plan.values[i].val for i in instruction.instr_args.args), strict=False)
            ),
        )


def assert_refused(stored, inputs):
    with pytest.raises(RuntimeError, match=r"0x12|InvalidArgument"):
        support.run_pte(bytes(serialize_pte_binary(stored)), inputs)


def test_a_method_outlives_what_it_was_loaded_from(tmp_path):
    compiled = support.compile_ordinary("mlp")
    inputs = compiled.encode(*ordinary_models.samples("mlp", 1, 0)[0])
    path = compiled.save(tmp_path) / "model.pte"
    methods = [
        support.load_pte(path.read_bytes()),
        support.load_pte(bytearray(compiled.pte)),
        support.load_pte(path),
        support.load_pte(str(path)),
    ]
    path.write_bytes(bytes(len(compiled.pte)))
    _in_freed_memory = [path.read_bytes() for _ in range(64)]
    (expected,) = compiled.run_integers(inputs)
    for method in methods:
        assert method.execute([inputs[0][0].clone()])[0].equal(expected[0])


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_truncated_file(kept):
    whole = (support.ROOT / "tests" / "data" / "format_1" / "dsp.pte").read_bytes()
    with pytest.raises(cortex_m.CompileError, match="truncated or damaged"):
        support.load_pte(whole[:kept])


@pytest.mark.parametrize("name", MODELS)
def test_any_tensor_that_is_too_small_or_of_another_type(name):
    pte, inputs = pte_and_inputs(name)
    original = deserialize_pte_binary(pte)
    support.run_pte(bytes(serialize_pte_binary(copy.deepcopy(original))), inputs)
    last_of_each = {operator: index for index, (operator, _) in enumerate(calls_of(original))}
    for index in last_of_each.values():
        for key, value in list(calls_of(original))[index][1].items():
            # A shorter table of exponentials is valid: it stands for zeros.
            if (
                isinstance(value, schema.Tensor)
                and key not in ("input", "a", "exponentials")
                and value.sizes[0] > 1
            ):
                stored = copy.deepcopy(original)
                list(calls_of(stored))[index][1][key].sizes[0] -= 1
                assert_refused(stored, inputs)
    stored = copy.deepcopy(original)
    next(
        a["weight"] for _, a in calls_of(stored) if "weight" in a
    ).scalar_type = schema.ScalarType.BYTE
    assert_refused(stored, inputs)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [("neon_gemm", "another core.*neon_gemm"), ("helium_gemm_k64", "packing, helium_gemm_k64")],
)
def test_another_packing_is_refused_by_name(kernel, message, capfd):
    pte, inputs = pte_and_inputs("pad_same")
    stored = deserialize_pte_binary(pte)
    next(calls_of(stored))[1]["kernel"].string_val = kernel
    assert_refused(stored, inputs)
    assert re.search(message, capfd.readouterr().err)


@pytest.mark.parametrize("position", [0, 3, 4, 5, 6, 7])
def test_a_later_format_or_tiles_beyond_their_scratch(position):
    pte, inputs = pte_and_inputs("depthwise_mult")
    for index in (0, 1):
        stored = deserialize_pte_binary(pte)
        item = list(calls_of(stored))[index][1]["plan"].items[position]
        stored.program.execution_plan[0].values[item].val.int_val += 4800
        assert_refused(stored, inputs)
