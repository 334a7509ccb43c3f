"""The numba type of SIMD vectors, and the registration of operations on it."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typeconv import Conversion

LANES = 16
INT32 = ir.IntType(32)
INT32_VECTOR = ir.VectorType(INT32, LANES)


class VectorType(types.Type):  # type: ignore[misc]
    """An LLVM vector of `LANES` numbers or Booleans. A scalar converts to it by broadcasting."""

    def __init__(self, scalar: Any, element: Any) -> None:
        self.scalar_type, self.llvm_type = scalar, ir.VectorType(element, LANES)
        super().__init__(f"lanes({scalar})")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self != MASK_VECTOR and isinstance(other, types.Number) else None


FLOAT32_VECTOR = VectorType(types.float32, ir.FloatType())
FLOAT64_VECTOR = VectorType(types.float64, ir.DoubleType())
MASK_VECTOR = VectorType(types.boolean, ir.IntType(1))

extending.register_model(VectorType)(
    lambda manager, vector: extending.models.PrimitiveModel(manager, vector, vector.llvm_type)
)


def shuffle(builder: Any, a: Any, b: Any, indexes: Iterable[int]) -> Any:
    """Emit a vector whose lane i is lane `indexes[i]` of the concatenation of `a` and `b`."""
    return builder.shuffle_vector(a, b, INT32_VECTOR(list(indexes)))


def call_intrinsic(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    """Emit a call to the LLVM intrinsic `name`."""
    function_type = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _lower_broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    value = context.cast(builder, value, source, target.scalar_type)
    vector = builder.insert_element(target.llvm_type(None), value, INT32(0))
    return shuffle(builder, vector, vector, [0] * LANES)


extending.lower_cast(types.Number, VectorType)(_lower_broadcast)


class Instruction(NamedTuple):
    """The typing and lowering of a vector operation.

    `signature(vector, *argument_types)` returns its numba signature. `vector` is FLOAT32_VECTOR if
    a vector or array argument is float32, else FLOAT64_VECTOR. `lower` goes to `lower_builtin`.
    """

    name: str
    signature: Callable[..., Any]
    lower: Callable[..., Any]


INSTRUCTIONS: dict[Callable[..., Any], Instruction] = {}


def compiles_to[F: Callable[..., Any]](instruction: Instruction) -> Callable[[F], F]:
    """Compile calls to the decorated function as `instruction`. Only Python runs its body."""

    def register(function: F) -> F:
        INSTRUCTIONS[function] = instruction
        _register_typer(function, instruction, requires_vector=False)
        extending.lower_builtin(function, types.VarArg(types.Any))(instruction.lower)
        return function

    return register


def overload_operator(function: Any, n_operands: int, instruction: Instruction) -> None:
    """Compile the operator `function` as `instruction` if an operand is a vector."""
    _register_typer(function, instruction, requires_vector=True)
    extending.lower_builtin(function, *[VectorType] * n_operands)(instruction.lower)


def _register_typer(function: Any, instruction: Instruction, requires_vector: bool) -> None:
    def typer(*args: Any) -> Any:
        if requires_vector and not any(isinstance(arg, VectorType) for arg in args):
            return None
        dtypes = [getattr(arg, "dtype", None) for arg in args]
        is_float32 = FLOAT32_VECTOR in args or types.float32 in dtypes
        vector = FLOAT32_VECTOR if is_float32 else FLOAT64_VECTOR
        return instruction.signature(vector, *map(types.unliteral, args))

    typer.pysig = _OPERAND_SIGNATURE  # type: ignore[attr-defined]
    extending.type_callable(function)(lambda context: typer)


# numba would pack `*args` into one tuple. A `load` from a node's weights has the most arguments.
_OPERAND_SIGNATURE = inspect.signature(lambda a, b=None, c=None, d=None, e=None, f=None: None)
