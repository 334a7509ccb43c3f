"""Calls between kernels behave as in Python, and each kernel is compiled once."""

import numba
import pytest
from numba.core import errors, event

from streamart.jit import State, compile_and_bind, kernel, scalar

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


@kernel
def scale_value(value, factor=2, offset=0):
    return max(value * factor + offset, 0)


@kernel
def increment(value):
    return value + 1


@kernel(inline=True)
def call_inline(value):
    return increment(value)


@kernel
def print_value(value):
    print("value", value)


def create_counter():
    """Return a state of a new local class, so that its entry points bypass the disk cache."""

    class Counter(State):
        count = scalar(10)

        @kernel
        def add_scaled(self, step=1):
            return scale_value(self.count) + step

    return Counter()


def test_keywords_and_defaults_bind_as_in_python():
    def call_kernels(counter, step: int):
        return (
            scale_value(step),
            scale_value(step, offset=1),
            scale_value(offset=1, factor=0.5, value=step),
            counter.add_scaled(),
            counter.add_scaled(step=step),
        )

    counter = create_counter()
    call_compiled = compile_and_bind(call_kernels, counter)
    assert call_compiled(3) == call_kernels(counter, 3) == (6, 7, 2.5, 21, 23)


def test_call_with_an_unknown_argument_names_the_kernel():
    with pytest.raises(errors.TypingError, match="scale_value: got an unexpected keyword"):
        compile_and_bind(lambda counter: scale_value(1, unknown=2), create_counter())


def test_kernel_can_print(capsys):
    counter = create_counter()
    compile_and_bind(lambda state: print_value(state.count), counter)()
    assert capsys.readouterr().out == "value 10\n"


def test_plain_numba_function_can_call_nested_kernels():
    assert numba.njit(lambda counter: counter.add_scaled(5))(create_counter()) == 25


def test_kernel_is_lowered_once_for_callers_with_different_options():
    counter = create_counter()
    with event.install_recorder("numba:run_pass") as recorder:
        assert compile_and_bind(lambda state: increment(call_inline(state.count)), counter)() == 12
    names = [entry.data["name"] for _, entry in recorder.buffer if entry.is_start]
    assert names.count("native_lowering [increment]") == 1
