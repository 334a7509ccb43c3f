"""LLVM IR for vector operations. The functions marked `compiles_to` define them in NumPy."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamart.jit import vector_type
from streamart.jit.vector_type import INT32, INT32_VECTOR, LANES, Instruction, shuffle

type Emitter = Callable[..., Any]

_F32, _MASK = vector_type.FLOAT32_VECTOR, vector_type.MASK_VECTOR
_FLOAT32_IR, _FLOAT64_IR = _F32.llvm_type, vector_type.FLOAT64_VECTOR.llvm_type
_INT64_VECTOR = ir.VectorType(ir.IntType(64), LANES)
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023  # of a float64


def _build_instruction(name: str, emit: Emitter, signature: Any = None) -> Instruction:
    """Return an instruction lowered by `emit(builder, *args)`, by default of one vector type."""
    signature = signature or (lambda vector, *args: vector(*[vector] * len(args)))
    return Instruction(name, signature, lambda context, builder, _, args: emit(builder, *args))


# Arithmetic


def _build_intrinsic(name: str) -> Instruction:
    def emit(builder: Any, a: Any) -> Any:
        full_name = f"llvm.{name}.v{LANES}{a.type.element.intrinsic_name}"
        return vector_type.call_intrinsic(builder, full_name, a.type, a)

    return _build_instruction(name, emit)


def _build_arithmetic(name: str) -> Instruction:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        # Only float32 may use fused multiply-add, because float64 results decide ties.
        flags = ["contract"] if a.type == _FLOAT32_IR else []
        return getattr(builder, name)(a, b, flags=flags)

    return _build_instruction(name, emit)


def _build_comparison(symbol: str) -> Instruction:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.fcmp_ordered(symbol, a, b)

    return _build_instruction(symbol, emit, lambda vector, *_: _MASK(vector, vector))


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_multiply_add(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.fadd(total, builder.fmul(a, b, flags=["contract"]), flags=["contract"])


for _name, _opcode in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in getattr(operator, _name), getattr(operator, f"i{_name}"):
        vector_type.overload_operator(_operator, 2, _build_arithmetic(_opcode))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    vector_type.overload_operator(getattr(operator, _name), 2, _build_comparison(_symbol))
for _name in ("and_", "or_"):
    _instruction = _build_instruction(
        _name, getattr(ir.IRBuilder, _name), lambda *_: _MASK(_MASK, _MASK)
    )
    vector_type.overload_operator(getattr(operator, _name), 2, _instruction)
vector_type.overload_operator(abs, 1, _build_intrinsic("fabs"))

SQRT = _build_intrinsic("sqrt")
FLOOR = _build_intrinsic("floor")
MINIMUM = _build_instruction("minimum", _emit_minimum)
MAXIMUM = _build_instruction("maximum", _emit_maximum)
MULTIPLY_ADD = _build_instruction("multiply_add", _emit_multiply_add)
SELECT = _build_instruction(
    "select", ir.IRBuilder.select, lambda vector, *_: vector(_MASK, vector, vector)
)
BROADCAST = _build_instruction("broadcast", lambda builder, a: a, lambda *_: _F32(_F32))
_LANE_INDEXES = _FLOAT32_IR([float(i) for i in range(LANES)])
ARANGE = _build_instruction(
    "arange", lambda builder, a: builder.fadd(a, _LANE_INDEXES), lambda *_: _F32(_F32)
)
EVEN_LANES = _build_instruction(
    "even_lanes", lambda builder, a, b: shuffle(builder, a, b, range(0, 2 * LANES, 2))
)
ODD_LANES = _build_instruction(
    "odd_lanes", lambda builder, a, b: shuffle(builder, a, b, range(1, 2 * LANES, 2))
)


# Reductions


def _build_reduction(name: str, emit_operation: Emitter) -> Instruction:
    def emit(builder: Any, a: Any) -> Any:
        for step in (8, 4, 2, 1):
            a = emit_operation(builder, a, shuffle(builder, a, a, (i ^ step for i in range(LANES))))
        return builder.extract_element(a, INT32(0))

    return _build_instruction(name, emit, lambda vector, _: vector.scalar_type(vector))


def _emit_find_first(builder: Any, condition: Any) -> Any:
    bits = builder.bitcast(condition, ir.IntType(LANES))
    return builder.zext(builder.cttz(bits, cgutils.false_bit), ir.IntType(64))


REDUCE_SUM = _build_reduction("reduce_sum", ir.IRBuilder.fadd)
REDUCE_MAX = _build_reduction("reduce_max", _emit_maximum)
FIND_FIRST = _build_instruction("find_first", _emit_find_first, lambda *_: types.int64(_MASK))


# Bit operations on floats


def _emit_exponent(builder: Any, values: Any) -> Any:
    bits = builder.bitcast(values, _INT64_VECTOR)
    biased = builder.lshr(bits, _INT64_VECTOR([_FRACTION_BITS] * LANES))
    return builder.sitofp(builder.sub(biased, _INT64_VECTOR([_EXPONENT_BIAS] * LANES)), _FLOAT64_IR)


def _emit_mantissa(builder: Any, values: Any) -> Any:
    bits = builder.bitcast(values, _INT64_VECTOR)
    fraction = builder.and_(bits, _INT64_VECTOR([2**_FRACTION_BITS - 1] * LANES))
    one = _INT64_VECTOR([_EXPONENT_BIAS << _FRACTION_BITS] * LANES)
    return builder.bitcast(builder.or_(fraction, one), _FLOAT64_IR)


def _emit_and(builder: Any, a: Any, mask: Any) -> Any:
    return builder.and_(builder.bitcast(a, INT32_VECTOR), builder.fptosi(mask, INT32_VECTOR))


def _emit_pack_indexes(builder: Any, a: Any, start: Any, n_indexes: Any) -> Any:
    starts = builder.insert_element(INT32_VECTOR(None), start, INT32(0))
    starts = shuffle(builder, starts, starts, [0] * LANES)
    indexes = builder.or_(starts, INT32_VECTOR(list(range(LANES))))
    bits = builder.or_(_emit_and(builder, a, builder.fneg(n_indexes)), indexes)
    return builder.bitcast(bits, _FLOAT32_IR)


EXPONENT = _build_instruction("exponent", _emit_exponent)
MANTISSA = _build_instruction("mantissa", _emit_mantissa)
TO_BITS = _build_instruction(
    "to_bits", lambda builder, a: builder.sitofp(builder.bitcast(a, INT32_VECTOR), _FLOAT32_IR)
)
FROM_BITS = _build_instruction(
    "from_bits", lambda builder, a: builder.bitcast(builder.fptosi(a, INT32_VECTOR), _FLOAT32_IR)
)
PACK_INDEXES = _build_instruction(
    "pack_indexes", _emit_pack_indexes, lambda *_: _F32(_F32, types.int32, _F32)
)
UNPACK_INDEXES = _build_instruction(
    "unpack_indexes", lambda builder, *args: builder.sitofp(_emit_and(builder, *args), _FLOAT32_IR)
)
UNPACK_VALUES = _build_instruction(
    "unpack_values", lambda builder, *args: builder.bitcast(_emit_and(builder, *args), _FLOAT32_IR)
)


# Sorting


def _emit_sorting_stages(builder: Any, a: Any, xor_masks: list[int]) -> Any:
    """Emit a sorting-network stage for each mask, which orders the lanes i and i ^ mask."""
    for mask in xor_masks:
        b = shuffle(builder, a, a, (i ^ mask for i in range(LANES)))
        indexes = (i if i < i ^ mask else LANES + i for i in range(LANES))
        a = shuffle(builder, _emit_minimum(builder, a, b), _emit_maximum(builder, a, b), indexes)
    return a


def _emit_merge(builder: Any, a: Any, b: Any) -> Any:
    reversed_b = shuffle(builder, b, b, reversed(range(LANES)))
    return _emit_sorting_stages(builder, _emit_minimum(builder, a, reversed_b), [8, 4, 2, 1])


_BITONIC_SORT_MASKS = [1, 3, 1, 7, 2, 1, 15, 4, 2, 1]
SORT = _build_instruction(
    "sort", lambda builder, a: _emit_sorting_stages(builder, a, _BITONIC_SORT_MASKS)
)
MERGE = _build_instruction("merge", _emit_merge)
