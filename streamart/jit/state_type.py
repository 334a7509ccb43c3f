"""The numba type of a `State`.

In compiled code a state is a pointer to its table, and an array attribute is a view built from
that table with no reference counting. Bind it to a local name before a hot loop.

numba's `overload_attribute` and `overload_method` take one name at a time, for all states alike,
so attributes are typed by two of its undocumented templates.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types
from numba.core.typing import templates

from streamart.jit.memory import build_array_view
from streamart.jit.structs.base import Struct
from streamart.jit.structs.fields import ArrayField, ChildField, Field, ScalarField

_WORD_TYPE = ir.IntType(64)
_SCALAR_TYPES = {int: types.int64, float: types.float64, bool: types.boolean}


class StateType(types.Type):  # type: ignore[misc]
    """The numba type of the instances of `struct_class`."""

    def __init__(self, struct_class: type[Struct]) -> None:
        self.struct_class = struct_class
        super().__init__(f"{struct_class.__module__}.{struct_class.__qualname__}")

    @property
    def key(self) -> type[Struct]:
        return self.struct_class


def get_numba_type(python_type: type) -> Any:
    """Return the numba type for `int`, `float`, `bool` or a state class."""
    return _SCALAR_TYPES.get(python_type) or StateType(python_type)


class _StateModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, state_type: StateType) -> None:
        super().__init__(manager, state_type, _WORD_TYPE.as_pointer())


def _get_field_type(field: Field) -> Any:
    match field:
        case ArrayField():
            return types.Array(numba.from_dtype(field.dtype), len(field.dims), "C")
        case ScalarField():
            return _SCALAR_TYPES[field.scalar_type]
        case ChildField():
            return StateType(field.struct_class)


class _StateAttributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = StateType

    def generic_resolve(self, state_type: StateType, name: str) -> Any:
        if field := state_type.struct_class.fields.get(name):
            return _get_field_type(field)
        if name == "child_structs":
            return types.Tuple(list(map(_get_field_type, state_type.struct_class.child_fields)))
        method = getattr(state_type.struct_class, name, None)
        return method and types.BoundFunction(_build_method_template(method), state_type)


@functools.cache
def _build_method_template(method: Callable[..., Any]) -> type:
    """Return a template that compiles `state.method(...)` as `method(state, ...)`."""

    class Method(templates.AbstractTemplate):  # type: ignore[misc]
        key = (StateType, method)

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            argument_types = (self.this, *map(types.unliteral, args))
            function = self.context.resolve_value_type(method)
            return function.get_call_type(self.context, argument_types, keywords).as_method()

    def lower_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = context.typing_context.resolve_value_type(method)
        call_signature = function.get_call_type(context.typing_context, signature.args, {})
        return context.get_function(function, call_signature)(builder, args)

    extending.lower_builtin(Method.key, StateType, types.VarArg(types.Any))(lower_call)
    return Method


def _get_slot_pointer(builder: Any, table: Any, offset: int, slot_type: Any = _WORD_TYPE) -> Any:
    return builder.bitcast(builder.gep(table, [_WORD_TYPE(offset)]), slot_type.as_pointer())


def _lower_getattr(context: Any, builder: Any, state_type: StateType, table: Any, name: str) -> Any:
    if name == "child_structs":
        fields = state_type.struct_class.child_fields
        values = [_lower_getattr(context, builder, state_type, table, f.name) for f in fields]
        return context.make_tuple(builder, types.Tuple(list(map(_get_field_type, fields))), values)
    field = state_type.struct_class.fields[name]
    field_type = _get_field_type(field)
    if not isinstance(field, ArrayField):
        slot = _get_slot_pointer(builder, table, field.offset, context.get_data_type(field_type))
        return context.unpack_value(builder, field_type, slot)
    pointer_type = context.get_data_type(field_type.dtype).as_pointer()
    data = builder.load(_get_slot_pointer(builder, table, field.offset, pointer_type))
    shape_offsets = range(field.offset + 1, field.offset + field.n_words)
    shape = [builder.load(_get_slot_pointer(builder, table, offset)) for offset in shape_offsets]
    return build_array_view(context, builder, field_type, data, shape)


def _lower_setattr(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    field = signature.args[0].struct_class.fields[name]
    if not isinstance(field, ScalarField):
        raise TypeError(f"a kernel can assign only scalar fields, not {name!r}")
    field_type = _get_field_type(field)
    slot = _get_slot_pointer(builder, args[0], field.offset, context.get_data_type(field_type))
    value = context.cast(builder, args[1], signature.args[1], field_type)
    context.pack_value(builder, field_type, value, slot)


def _unbox_state(state_type: StateType, state: Any, c: Any) -> Any:
    """Unbox a state or, faster, its address."""
    table = c.builder.inttoptr(c.pyapi.number_as_ssize_t(state), _WORD_TYPE.as_pointer())
    return extending.NativeValue(table, is_error=c.pyapi.c_api_error())


extending.register_model(StateType)(_StateModel)
extending.typeof_impl.register(Struct)(lambda state, _: StateType(type(state)))
extending.unbox(StateType)(_unbox_state)
extending.infer_getattr(_StateAttributes)
extending.lower_getattr_generic(StateType)(_lower_getattr)
extending.lower_setattr_generic(StateType)(_lower_setattr)
