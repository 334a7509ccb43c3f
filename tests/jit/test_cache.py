"""The cache of machine code is never stale, and never stops a model from running."""

import copy
import os
import platform
import subprocess
import sys

import numba
import pytest

import streamart
from streamart.jit import targets

FILES = {
    "constants.py": "FACTOR = 2",
    "helper.py": """
from constants import FACTOR
from streamart.jit import kernel

@kernel
def scale_value(x):
    return x * FACTOR + 0
""",
    "counter.py": """
import helper
from streamart.jit import State, kernel, scalar

class Counter(State):
    count = scalar(10)

    @kernel
    def get_scaled_count(self):
        return helper.scale_value(self.count)

    @kernel
    def get_result(self):
        return self.get_scaled_count()

def read_counter(counter):
    return counter.get_result()
""",
}
PROGRAM = """
from counter import Counter, read_counter
from streamart.jit import compile_and_bind, on_compile

compiles, counter = [], Counter()
with on_compile(lambda: compiles.append(1)):
    print(compile_and_bind(read_counter, counter)(), "compiled" if compiles else "cached")
"""
DISK_FULL = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
READ_ONLY = """
import tempfile
def deny_access(*args, **kwargs): raise PermissionError
tempfile.TemporaryFile = deny_access  # The writability check. File modes do not restrict root.
"""
PRECOMPILE = """
from counter import Counter, read_counter
from streamart.jit import EntryPoint, targets, workers
[target] = [t for t in targets.PORTABLE_TARGETS if t.name == {!r}]
list(workers.compile_in_workers([EntryPoint.from_function(read_counter, Counter)], target, 1))
"""
COMPILED, CACHED = "20 compiled", "20 cached"


@pytest.fixture
def run_program(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run_program(prelude="", **variables):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DISABLE_JIT": "0"}
        command = [sys.executable, "-B", "-c", prelude + PROGRAM]
        output = subprocess.check_output(command, cwd=tmp_path, env=env | variables, text=True)
        return output.strip()

    return run_program


def test_editing_a_kernel_or_constant_in_another_file_invalidates_the_cache(run_program, tmp_path):
    assert [run_program(), run_program()] == [COMPILED, CACHED]
    (tmp_path / "helper.py").write_text(FILES["helper.py"].replace("+ 0", "+ 1"))
    assert run_program() == "21 compiled"
    (tmp_path / "constants.py").write_text("FACTOR = 3")
    assert run_program() == "31 compiled"


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_unwritable_or_corrupt_cache_falls_back_to_compiling(run_program, tmp_path):
    assert run_program(READ_ONLY) == COMPILED
    assert run_program(DISK_FULL) == COMPILED
    assert not list((tmp_path / "cache").iterdir())
    assert run_program() == COMPILED
    [path] = (tmp_path / "cache").iterdir()
    content = path.read_bytes()
    for corrupt in (b"", content[:-9], content[:999] + bytes(8) + content[1007:]):
        path.write_bytes(corrupt)
        assert [run_program(), run_program()] == [COMPILED, CACHED]


def test_read_only_cache_loads(run_program):
    assert [run_program(), run_program(READ_ONLY)] == [COMPILED, CACHED]


@pytest.mark.skipif(os.name != "posix", reason="needs a umask")
def test_other_users_can_read_a_cache_file(run_program, tmp_path):
    run_program("import os; os.umask(0o022)")
    [path] = (tmp_path / "cache").iterdir()
    assert path.stat().st_mode & 0o777 == 0o644


def test_code_with_the_address_of_a_global_array_is_not_cached(run_program, tmp_path):
    (tmp_path / "constants.py").write_text("import numpy; FACTOR = numpy.full(10**6, 2)")
    (tmp_path / "helper.py").write_text(FILES["helper.py"].replace("* FACTOR", "* FACTOR[x]"))
    assert [run_program(), run_program()] == [COMPILED, COMPILED]


def test_compiler_settings_are_part_of_the_key(run_program):
    settings = [{}, {"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_OPT": "0"}, {}]
    results = [run_program(**variables) for variables in settings]
    assert results == [COMPILED, COMPILED, COMPILED, CACHED]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="uses the x86-64 levels")
def test_portable_target_loads_only_on_processors_that_support_it(run_program):
    level_2 = {target.name: target for target in targets.PORTABLE_TARGETS}["x86-64-v2"]
    supported = {"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": level_2.features}
    unsupported = {"NUMBA_CPU_NAME": "core2", "NUMBA_CPU_FEATURES": "+sse3,+ssse3,-sse4.1"}
    assert run_program(PRECOMPILE.format("x86-64-v2")) == CACHED
    assert [run_program(**supported), run_program(**unsupported)] == [CACHED, COMPILED]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="uses the x86-64 levels")
def test_host_can_compile_for_a_target_that_it_cannot_run(run_program, tmp_path):
    assert run_program(PRECOMPILE.format("x86-64-v4"), NUMBA_CPU_NAME="generic") == COMPILED
    assert len(list(tmp_path.glob("cache/*.x86-64-v4-*"))) == 1


def test_each_cpu_target_has_its_own_cache_file(run_program, tmp_path):
    results = [run_program(), run_program(NUMBA_CPU_NAME="generic"), run_program()]
    assert results == [COMPILED, COMPILED, CACHED]
    assert len(list((tmp_path / "cache").iterdir())) == 2


def train_and_predict():
    model = streamart.FuzzyARTMAP()
    model.learn_one({"x": 1}, "a")
    return copy.deepcopy(model).predict_one({"x": 2})


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_second_process_loads_a_cached_model_without_importing_the_compiler():
    code = (
        f"import sys; from {__name__} import train_and_predict\n"
        "print(train_and_predict(), 'numba.np.linalg' in sys.modules)"
    )
    assert train_and_predict() == "a"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "a False\n"
