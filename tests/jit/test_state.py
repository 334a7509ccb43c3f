import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest

import streamart
from streamart import storage
from streamart.jit import State, apply_atomically, array, child, compile_and_bind, kernel, scalar
from streamart.jit.structs.buffers import get_data_address
from streamart.kernels.error_window import ErrorWindow


class Child(State):
    values = array(np.float32, "rows", "columns", fill=np.nan)
    indexes = array(np.int32, "rows", index_bound="n_used")

    @kernel
    def get_constant(self):
        return 1.0


class DerivedChild(Child):
    @kernel
    def get_constant(self):
        return 2.0


class Parent(State):
    n_used = scalar(0, upper_bound="rows")
    mean = scalar(0.5)
    flag = scalar(False)
    totals = array(np.float64, "rows")
    scratch = array(np.float64, "rows", saved=False)
    first = child(Child)
    second = child(DerivedChild)


def write_row(state, row: int):
    state.n_used, state.flag = row + 1, True
    state.mean = state.first.get_constant() + 10 * state.second.get_constant()
    state.first.values[row, 2] = state.totals[row] = len(state.totals)


def create_state():
    state = Parent()
    state.resize(rows=4, columns=3)
    return state


def test_bound_kernel_sees_resized_arrays():
    state = create_state()
    write_compiled = compile_and_bind(write_row, state)
    write_compiled(1)
    state.resize(rows=900, columns=5)
    write_compiled(899)
    assert (state.n_used, state.mean, state.flag) == (900, 21.0, True)
    assert state.first.values[[1, 899], 2].tolist() == [4, 900]
    assert np.isnan(state.first.values).sum() == 900 * 5 - 2


def test_clear_writes_reset_one_index_in_parent_and_children():
    state = create_state()
    state.totals[:], state.first.values[:] = 7, 7
    apply_atomically(state.build_clear_writes("rows", 2))
    assert state.totals.tolist() == [7, 7, 0, 7]
    assert np.isnan(state.first.values).all(axis=1).tolist() == [False, False, True, False]


def test_restore_loads_only_the_saved_fields():
    state, restored = create_state(), Parent()
    write_row(state, 2)
    state.scratch[:] = 1
    restored.restore(state.dump())
    np.testing.assert_equal(dict(restored.dump()), dict(state.dump()))
    assert restored.scratch.tolist() == [0] * 4
    with pytest.raises(TypeError, match="addresses"):
        pickle.dumps(state)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_used", 5),
        ("n_used", 1.0),
        ("first.#rows", 3),
        ("totals", np.zeros(5)),
        ("totals", np.zeros(4, np.float32)),
        ("first.indexes", np.array([0, 0, 3, 0], np.int32)),
        ("first.indexes", np.array([0, -2, 0, 0], np.int32)),
        ("unknown_field", 1),
    ],
)
def test_invalid_dump_is_rejected_with_the_field_name(name, value):
    state = create_state()
    state.n_used = 3
    with pytest.raises(ValueError, match=name):
        Parent().restore(state.dump() | {name: value})


@pytest.mark.parametrize("attributes", [{}, {"shared_dims": ("depth",)}])
def test_subclass_inherits_shared_dims(attributes):
    base_class = type("Base", (Parent,), {"shared_dims": ("columns",)})
    subclass = type("Derived", (base_class,), attributes)
    state = subclass()
    state.resize(columns=3)
    assert state.sizes == {"rows": 0, "columns": 3} | ({"depth": 0} if attributes else {})
    state.second.resize(columns=2)
    with pytest.raises(ValueError, match=r"second\.#columns has the wrong size"):
        subclass().restore(state.dump())


@pytest.mark.parametrize(
    ("convert_dump", "added", "expected"),
    [
        (lambda dump: dump, [], [2, 1]),
        (dict, [], [2, 1]),
        (lambda dump: {"value": dump["value"]}, ["leaf"], [1]),
    ],
    ids=["packed", "by name", "added child"],
)
def test_restore_validates_loaded_children_before_their_parent(convert_dump, added, expected):
    validated_values = []

    class Leaf(State):
        value = scalar(0)

        def validate_restored_state(self):
            validated_values.append(self.value)

    class Root(Leaf):
        leaf = child(Leaf)

    Root().restore(convert_dump(Root(value=1, leaf=Leaf(value=2)).dump()), added)
    assert validated_values == expected


def test_loading_a_model_validates_its_nested_states(monkeypatch):
    content, validated_states = storage.dumps(streamart.FuzzyARTMAP()), []
    monkeypatch.setattr(
        ErrorWindow, "validate_restored_state", lambda state: validated_states.append(state)
    )
    storage.loads(content)
    assert len(validated_states) == 1


def test_no_state_class_has_a_misnamed_restore_hook():
    for name in streamart.__all__:
        getattr(streamart, name)  # The models are imported lazily.
    classes = [State]
    for state_class in classes:
        classes += state_class.__subclasses__()
    names = {n for cls in classes for n in vars(cls) if "restored" in n and not n.startswith("_")}
    assert names == {"validate_restored_state"}


def test_copies_and_new_states_share_no_memory():
    original = create_state()
    original.first.values[:] = 1
    copy_state = original.build_copier()
    modified, unmodified = copy_state(), copy_state()
    compile_and_bind(write_row, modified)(3)
    assert (modified.n_used, modified.first.values[3].tolist()) == (4, [1, 1, 4])
    for state in (unmodified, original, copy_state()):
        assert (state.n_used, state.first.values.sum(), state.sizes) == (0, 12, {"rows": 4})
    assert Parent().first.values.shape == (0, 0)


def test_child_with_undeclared_attributes_is_constructed_for_each_parent():
    class Log(State):
        def __init__(self):
            super().__init__()
            self.entries = []

    class Owner(State):
        log = child(Log)

    Owner().log.entries.append(1)
    assert Owner().log.entries == []
    with pytest.raises(TypeError, match="not declared"):
        Owner().build_copier()


def test_restored_child_outlives_its_parent():
    state, restored = create_state(), Parent()
    state.second.values[:] = 7
    restored.restore(state.dump())
    second = restored.second
    del restored
    gc.collect()
    for _ in range(20):  # These would reuse the memory if it had been freed.
        Parent().restore(create_state().dump())
    assert second.values.tolist() == [[7] * 3] * 4


def test_dump_rejects_an_array_with_an_undeclared_shape():
    state = create_state()
    state.totals = np.zeros(5)
    with pytest.raises(TypeError, match="shape"):
        state.dump()


@pytest.mark.parametrize(
    "values",
    [np.zeros(4)[1:], np.zeros((0, 3)), np.frombuffer(bytes(8))],
    ids=["view", "empty", "read-only"],
)
def test_data_address_equals_that_of_ctypes(values):
    assert get_data_address(values) == values.ctypes.data


def test_importing_a_model_imports_no_tool_dependency():
    code = "import sys, streamart; streamart.StreamARTMAP; print(*sys.modules)"
    tools = {"click", "openpyxl", "jinja2", "joblib", "matplotlib", "pandas", "pyspark", "rich"}
    assert not tools & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
