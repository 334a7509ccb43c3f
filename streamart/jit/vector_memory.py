"""LLVM IR for vector loads and stores. `kernels/simd.py` defines them in NumPy."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamart.jit import vector_type
from streamart.jit.memory import build_array_view
from streamart.jit.targets import get_native_target
from streamart.jit.vector_type import INT32, INT32_VECTOR, LANES, Instruction, call_intrinsic

_F32, _MASK = vector_type.FLOAT32_VECTOR, vector_type.MASK_VECTOR
_ALIGNMENT_BYTES = 4  # A vector may start at any element.


def _get_vector_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int = LANES
) -> Any:
    """Emit a pointer to the vector of `count` elements that starts at `array[index]`."""
    view = context.make_array(array_type)(context, builder, array)
    start = cgutils.get_item_pointer(context, builder, array_type, view, index)
    return builder.bitcast(start, ir.VectorType(start.type.pointee, count).as_pointer())


def _get_operand_pointer(
    context: Any, builder: Any, signature: Any, args: Any, count: int = LANES
) -> Any:
    """Emit a vector pointer from the first two `args`: an array, and an index or index tuple."""
    array_type = signature.args[0]
    index = cgutils.unpack_tuple(builder, args[1]) if array_type.ndim > 1 else [args[1]]
    return _get_vector_pointer(context, builder, array_type, args[0], index, count)


def _get_index_type(array: Any) -> Any:
    return types.UniTuple(types.intp, array.ndim) if array.ndim > 1 else types.intp


def _get_store_signature(array: Any, *operand_types: Any) -> Any:
    return types.none(array, _get_index_type(array), *operand_types)


def _lower_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    start = _get_vector_pointer(context, builder, signature.args[0], args[0], args[1:])
    values = builder.load(start, align=_ALIGNMENT_BYTES)
    is_float = isinstance(signature.args[0].dtype, types.Float)
    return values if is_float else builder.sitofp(values, vector_type.FLOAT64_VECTOR.llvm_type)


def _lower_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = _get_operand_pointer(context, builder, signature, args)
    builder.store(args[2], pointer, align=_ALIGNMENT_BYTES)
    return context.get_dummy_value()


def _lower_masked_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = _get_operand_pointer(context, builder, signature, args)
    zeros = _F32.llvm_type(None)
    operands = pointer, INT32(_ALIGNMENT_BYTES), args[2], zeros
    return call_intrinsic(builder, "llvm.masked.load.v16f32.p0", zeros.type, *operands)


def _lower_masked_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = _get_operand_pointer(context, builder, signature, args)
    operands = args[3], pointer, INT32(_ALIGNMENT_BYTES), args[2]
    call_intrinsic(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), *operands)
    return context.get_dummy_value()


def _lower_add_to_adjacent(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    addends = cgutils.unpack_tuple(builder, args[2])
    pointer = _get_operand_pointer(context, builder, signature, args, len(addends))
    vector = pointer.type.pointee(None)
    for lane, addend in enumerate(addends):
        vector = builder.insert_element(vector, addend, INT32(lane))
    total = builder.fadd(builder.load(pointer, align=_ALIGNMENT_BYTES), vector)
    builder.store(total, pointer, align=_ALIGNMENT_BYTES)
    return context.get_dummy_value()


def _lower_gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit 16 scalar loads or, with AVX-512, two permutations of the table."""
    (table_type, indexes_type, _), (table, index_array, start) = signature.args, args
    index_pointer = _get_vector_pointer(context, builder, indexes_type, index_array, [start])
    indexes = builder.zext(builder.load(index_pointer, align=1), INT32_VECTOR)

    def load_entries(first: Any, count: int) -> Any:
        pointer = _get_vector_pointer(context, builder, table_type, table, [first], count)
        return builder.load(pointer, align=_ALIGNMENT_BYTES)

    if "+avx512f" in get_native_target().enabled_features:
        a, b, c, d = (load_entries(start.type(LANES * quarter), LANES) for quarter in range(4))
        permute = "llvm.x86.avx512.vpermi2var.ps.512"
        low = call_intrinsic(builder, permute, a.type, a, indexes, b)
        high = call_intrinsic(builder, permute, a.type, c, indexes, d)
        is_low = builder.icmp_unsigned("<", indexes, INT32_VECTOR([2 * LANES] * LANES))
        return builder.select(is_low, low, high)
    result = _F32.llvm_type(None)
    for lane in map(INT32, range(LANES)):
        entry = load_entries(builder.zext(builder.extract_element(indexes, lane), start.type), 1)
        result = builder.insert_element(result, builder.extract_element(entry, INT32(0)), lane)
    return result


def _lower_flatten(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return build_array_view(context, builder, signature.return_type, array.data, [array.nitems])


LOAD = Instruction("load", lambda vector, a, *_: vector(a, *[types.intp] * a.ndim), _lower_load)
STORE = Instruction("store", lambda vector, a, *_: _get_store_signature(a, vector), _lower_store)
MASKED_LOAD = Instruction(
    "masked_load", lambda _, a, *__: _F32(a, _get_index_type(a), _MASK), _lower_masked_load
)
MASKED_STORE = Instruction(
    "masked_store", lambda _, a, *__: _get_store_signature(a, _MASK, _F32), _lower_masked_store
)
ADD_TO_ADJACENT = Instruction(
    "add_to_adjacent",
    lambda _, a, __, addends: _get_store_signature(a, types.UniTuple(a.dtype, len(addends))),
    _lower_add_to_adjacent,
)
GATHER = Instruction("gather", lambda _, a, index, __: _F32(a, index, types.intp), _lower_gather)
FLATTEN = Instruction("flatten", lambda _, a: a.copy(ndim=1)(a), _lower_flatten)
