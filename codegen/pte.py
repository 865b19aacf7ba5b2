"""A schedule as an ExecuTorch program: one call of the delegate, in the same memory as the C."""

from executorch.exir import schema
from executorch.exir._serialize._program import PTEFile, serialize_pte_binary
from executorch.exir.scalar_type import ScalarType
from executorch.exir.version import EXECUTORCH_SCHEMA_VERSION
from executorch.extension.pytree import tree_flatten

from cortex_m.codegen.blob import ALIGNMENT, TYPES, ports_of, write_blob
from cortex_m.ir.values import Shape
from cortex_m.ops.host_runtime import BACKEND_ID
from cortex_m.schedule.statements import Address, Schedule


def _planned(schedule: Schedule, address: Address, type_: int, shape: Shape) -> schema.EValue:
    """Each region is one of ExecuTorch's planned buffers, which count from 1."""
    buffer = list(schedule.regions).index(address.region) + 1
    tensor = schema.Tensor(
        scalar_type=ScalarType(type_),
        storage_offset=0,
        sizes=list(shape),
        dim_order=list(range(len(shape))),
        requires_grad=False,
        layout=0,
        data_buffer_idx=0,
        allocation_info=schema.AllocationDetails(buffer, address.offset, 0),
        shape_dynamism=schema.TensorShapeDynamism.STATIC,
    )
    return schema.EValue(tensor)


def _containers(inputs: int, outputs: int) -> schema.ContainerMetadata:
    """It takes positional arguments, and returns a tuple."""
    trees: tuple[object, ...] = ((0,) * inputs, {}), (0,) * outputs
    return schema.ContainerMetadata(*(tree_flatten(tree)[1].to_str() for tree in trees))


def write_pte(schedule: Schedule) -> bytes:
    values = [
        _planned(schedule, address, TYPES[value.dtype], value.shape)
        for value, _, address in ports_of(schedule)
    ]
    values += [
        _planned(schedule, Address(region, 0), ScalarType.BYTE, (size,))
        for region, size in schedule.regions.items()
    ]
    arguments = list(range(len(values)))
    inputs = arguments[: len(schedule.inputs)]
    outputs = arguments[len(inputs) : len(inputs) + len(schedule.outputs)]
    call = schema.Instruction(schema.DelegateCall(0, arguments))
    blob = schema.BackendDelegateDataReference(schema.DataLocation.INLINE, 0)
    plan = schema.ExecutionPlan(
        name="forward",
        container_meta_type=_containers(len(inputs), len(outputs)),
        values=values,
        inputs=inputs,
        outputs=outputs,
        chains=[schema.Chain(inputs, outputs, [call], None)],
        operators=[],
        delegates=[schema.BackendDelegate(BACKEND_ID, blob, [])],
        non_const_buffer_sizes=[0, *schedule.regions.values()],
    )
    program = schema.Program(
        version=EXECUTORCH_SCHEMA_VERSION,
        execution_plan=[plan],
        constant_buffer=[schema.Buffer(b"")],
        backend_delegate_data=[schema.BackendDelegateInlineData(write_blob(schedule))],
        segments=[],
        constant_segment=schema.SubsegmentOffsets(0, []),
    )
    return bytes(
        serialize_pte_binary(
            PTEFile(program), extract_delegate_segments=True, segment_alignment=ALIGNMENT
        )
    )
