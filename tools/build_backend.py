"""scikit-build-core's build backend, which also fetches a compiler if the machine has none.

The compiler is Zig's, which is Clang with the headers and libraries of every system.
"""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

# Zig's interface changes between its releases, so this is the one that is tested.
ZIG = "ziglang==0.17.1"
TOOLCHAIN = Path(__file__).resolve().with_name("zig.cmake")

Settings = dict[str, Any] | None


def find_compiler() -> str | None:
    """The machine's own C++ compiler, if it has one that can build the kernels."""
    if chosen := os.environ.get("CXX"):
        return chosen
    # MSVC lacks vector types, and MinGW's GCC misaligns AVX2 values on the stack.
    if sys.platform == "win32":
        return None
    # A Mac always has a `c++`, but it may only offer to install the real one.
    developer_tools = ["/usr/bin/xcode-select", "--print-path"]
    if sys.platform == "darwin" and subprocess.run(developer_tools, capture_output=True).returncode:
        return None
    return next(filter(shutil.which, ("c++", "g++", "clang++")), None)


def zig_environment(target: str = "native") -> dict[str, str]:
    """The variables that make CMake build with Zig, for this machine or for another system."""
    package = find_spec("ziglang")
    if package is None or package.origin is None:
        sys.exit(f"stridewise needs a C++ compiler. Install GCC or Clang, or `pip install {ZIG}`.")
    zig = Path(package.origin).with_name("zig.exe" if sys.platform == "win32" else "zig").as_posix()
    return {
        "ZIG": zig,
        "ZIG_TARGET": target,
        # Left to itself, Zig would use every instruction that this machine has.
        "CXX": f'"{zig}" c++ -mcpu=baseline',
        "CMAKE_TOOLCHAIN_FILE": TOOLCHAIN.as_posix(),
        "CMAKE_GENERATOR": "Ninja",
    }


def _choose_compiler() -> None:
    compiler = find_compiler()
    os.environ.update({"CXX": compiler} if compiler else zig_environment())


def _compiler_requirements() -> list[str]:
    return [] if find_compiler() else [ZIG, "ninja"]


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return build.get_requires_for_build_wheel(config_settings) + _compiler_requirements()


def get_requires_for_build_editable(config_settings: Settings = None) -> list[str]:
    return build.get_requires_for_build_editable(config_settings) + _compiler_requirements()


def build_wheel(*args: Any, **kwargs: Any) -> str:
    _choose_compiler()
    return build.build_wheel(*args, **kwargs)


def build_editable(*args: Any, **kwargs: Any) -> str:
    _choose_compiler()
    return build.build_editable(*args, **kwargs)
