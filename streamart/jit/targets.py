"""The CPU targets that machine code is compiled for, and which of them this process can run."""

import platform
from typing import NamedTuple

from numba.core import registry


class CpuTarget(NamedTuple):
    """LLVM's name of a processor, and its comma-separated features, such as "+avx2,-avx512f"."""

    name: str
    features: str

    @property
    def enabled_features(self) -> set[str]:
        return {feature for feature in self.features.split(",") if feature.startswith("+")}


# The microarchitecture levels of the x86-64 psABI, in LLVM's feature names.
_LEVEL_2 = "+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3"
_LEVEL_3 = f"{_LEVEL_2},+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
_LEVEL_4 = f"{_LEVEL_3},+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl"
_X86_TARGETS = (
    CpuTarget("x86-64-v4", _LEVEL_4),
    CpuTarget("x86-64-v3", _LEVEL_3),
    CpuTarget("x86-64-v2", _LEVEL_2),
)
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")

PORTABLE_TARGETS = (*(_X86_TARGETS if _IS_X86 else ()), CpuTarget("generic", ""))
"""The targets of this architecture that many processors support, fastest first."""


def get_native_target() -> CpuTarget:
    """Return the target that this process compiles for.

    That is the host's processor, unless `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` name another.
    """
    _, name, features = registry.cpu_target.target_context.codegen().magic_tuple()
    return CpuTarget(name, features)


def list_supported_targets() -> list[CpuTarget]:
    """Return the native target, and then each portable target whose features it includes."""
    native_target = get_native_target()
    features = native_target.enabled_features
    return [native_target, *(t for t in PORTABLE_TARGETS if t.enabled_features <= features)]
