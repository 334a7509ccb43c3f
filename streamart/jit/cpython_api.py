"""Functions of CPython's stable ABI, for kernels that read Python objects.

An object is passed as its address, the value of `id`. Such a kernel holds the GIL, and cannot run
with the JIT disabled.
"""

from typing import Any

import numba
from llvmlite import ir
from numba import extending, types

NULL = 0
IS_JIT_ENABLED = not numba.config.DISABLE_JIT


class _ObjectType(types.Integer):  # type: ignore[misc]
    """The type of an entry point's `object` argument, which is unboxed to its address."""


extending.register_model(_ObjectType)(extending.models.IntegerModel)
extending.unbox(_ObjectType)(
    lambda _, value, c: extending.NativeValue(c.builder.ptrtoint(value, ir.IntType(64)))
)

OBJECT = _ObjectType("object", bitwidth=64, signed=True)
_PTR, _SIZE, _INT = types.intp, types.intp, types.intc
_TYPE_OFFSET = object.__basicsize__ - 8  # `ob_type` is the last member of `PyObject`.

incref = types.ExternalFunction("Py_IncRef", types.void(_PTR))
decref = types.ExternalFunction("Py_DecRef", types.void(_PTR))  # accepts NULL
clear_error = types.ExternalFunction("PyErr_Clear", types.void())
error_occurred = types.ExternalFunction("PyErr_Occurred", _PTR())
dict_get = types.ExternalFunction("PyDict_GetItem", _PTR(_PTR, _PTR))
dict_next = types.ExternalFunction("PyDict_Next", _INT(_PTR, _PTR, _PTR, _PTR))
float_as_double = types.ExternalFunction("PyFloat_AsDouble", types.float64(_PTR))
long_as_double = types.ExternalFunction("PyLong_AsDouble", types.float64(_PTR))
long_as_ssize_t = types.ExternalFunction("PyLong_AsSsize_t", _SIZE(_PTR))
list_append = types.ExternalFunction("PyList_Append", _INT(_PTR, _PTR))
list_set_slice = types.ExternalFunction("PyList_SetSlice", _INT(_PTR, _SIZE, _SIZE, _PTR))
set_contains = types.ExternalFunction("PySet_Contains", _INT(_PTR, _PTR))
# `get_attribute` returns a new reference, and `list_set` steals the reference to the item.
get_attribute = types.ExternalFunction("PyObject_GetAttr", _PTR(_PTR, _PTR))
list_set = types.ExternalFunction("PyList_SetItem", _INT(_PTR, _SIZE, _PTR))


@extending.intrinsic  # type: ignore[untyped-decorator]
def get_object_address(_: Any, argument: Any) -> Any:
    """Return the address of an entry point's `object` argument."""
    return _PTR(argument), lambda context, builder, signature, args: args[0]


@extending.intrinsic  # type: ignore[untyped-decorator]
def get_type_address(_: Any, address: Any) -> Any:
    """Return the address of the type of the object at `address`."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        word_type = args[0].type
        field_address = builder.add(args[0], word_type(_TYPE_OFFSET))
        return builder.load(builder.inttoptr(field_address, word_type.as_pointer()))

    return _PTR(_PTR), emit
