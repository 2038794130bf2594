"""Builds wheels for other systems, and tests them under emulation, all from Linux x86-64.

    targets.py build TARGET...          puts a wheel for each in dist/
    targets.py test TARGET ARGUMENT...  builds and installs it, and gives pytest the arguments

The wheels are for the Python that runs this. It needs micromamba, which fetches each target's own
Python from conda-forge, and to test, Wine or qemu.
"""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from build_backend import zig_environment

PROJECT = Path(__file__).resolve().parent.parent
MINOR = sys.version_info.minor
ABI = "cp311-cp311" if MINOR == 11 else "cp312-abi3"
# Polars needs a library that Wine 8 lacks, and a Dask cluster waits for ever for the coarse ticks
# of a real Windows clock.
TEST_PACKAGES = [
    "pytest",
    "pytest-xdist",
    "hypothesis",
    "threadpoolctl",
    "scipy",
    "pandas",
    "pyarrow",
    "xarray",
    "dask[array]",
]


def run(*command: object, **variables: str) -> None:
    if status := subprocess.run(map(str, command), env=os.environ | variables).returncode:
        sys.exit(status)


@dataclass(frozen=True)
class Target:
    system: str  # this and the next are CMake's words
    processor: str
    zig: str
    conda: str
    tag: str
    suffix: str  # of a native module

    @property
    def folder(self) -> Path:
        return PROJECT / "build" / f"{self.conda}-3.{MINOR}"

    @property
    def python(self) -> Path:
        return self.folder / "python"

    @property
    def packages(self) -> Path:
        library = "Lib" if self.system == "Windows" else f"lib/python3.{MINOR}"
        return self.python / library / "site-packages"

    def install(self, *arguments: object) -> None:
        """Install packages into the target's Python, after fetching that if need be."""
        if not self.python.exists():
            create = (
                f"micromamba create --quiet --yes --channel conda-forge --platform {self.conda}"
            )
            versions = {"CONDA_OVERRIDE_GLIBC": "2.28", "CONDA_OVERRIDE_OSX": "14"}
            run(*create.split(), "--prefix", self.python, f"python=3.{MINOR}", **versions)
        tags = [self.tag, f"manylinux2014_{self.processor}"][: 1 + (self.system == "Linux")]
        pip = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--only-binary=:all:",
            "--upgrade",
        ]
        run(*pip, *(f"--platform={tag}" for tag in tags), "--target", self.packages, *arguments)

    def build(self) -> None:
        self.install("numpy")
        headers = "include" if self.system == "Windows" else f"include/python3.{MINOR}"
        defines = {
            "STRIDEWISE_WERROR": "ON",
            "STRIDEWISE_DISTRIBUTE": "ON",
            "CMAKE_SYSTEM_NAME": self.system,
            "CMAKE_SYSTEM_PROCESSOR": self.processor,
            "Python_INCLUDE_DIR": self.python / headers,
            "Python_NumPy_INCLUDE_DIR": self.packages / "numpy/_core/include",
        }
        if self.system == "Windows":
            defines |= {
                "Python_LIBRARY": self.python / f"libs/python3{MINOR}.lib",
                "Python_SABI_LIBRARY": self.python / "libs/python3.lib",
                "NB_SUFFIX": self.suffix,
                "SKBUILD_SOSABI": "",
            }
        settings = {f"cmake.define.{name}": value for name, value in defines.items()}
        settings |= {"build-dir": self.folder / "native", "wheel.tags": f"{ABI}-{self.tag}"}
        settings["install.strip"] = "false"  # this machine's `strip` cannot read the module
        run(
            *[sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"],
            *(f"--config-settings={name}={value}" for name, value in settings.items()),
            *["--wheel-dir", PROJECT / "dist", PROJECT],
            **zig_environment(self.zig),
            SETUPTOOLS_EXT_SUFFIX=self.suffix,
        )

    def test(self, arguments: list[str]) -> None:
        (wheel,) = (PROJECT / "dist").glob(f"stridewise-*-{ABI}-{self.tag}.whl")
        # pip reads the markers of this machine, and so would leave these out.
        added = ["colorama", "tzdata"] if self.system == "Windows" else []
        self.install(wheel, *TEST_PACKAGES, *added)
        pytest = ["-m", "pytest", *arguments]
        if self.system == "Windows":
            # NumPy aborts on Wine's own C library.
            wine = {"WINEDLLOVERRIDES": "ucrtbase=n,b", "WINEDEBUG": "-all"}
            wine["WINEPREFIX"] = str(self.folder / "wine")
            wine["WINEPATH"] = str(self.python / "Library/bin")
            run("wine", "winecfg", "-v", "win10", **wine)
            # Python under Wine cannot start if its output goes straight to a file.
            piped = ["bash", "-o", "pipefail", "-c", 'wine "$@" </dev/null 2>&1 | cat', "wine"]
            run(*piped, self.python / "python.exe", *pytest, **wine)
        else:
            # Python takes this script for itself, so the processes that it starts are emulated too.
            script = self.python / "bin/emulated-python"
            emulator = f"qemu-{self.processor} -L /usr/{self.processor}-linux-gnu -0 '{script}'"
            script.write_text(f"#!/bin/sh\nexec {emulator} '{self.python}/bin/python' \"$@\"\n")
            script.chmod(0o755)
            run(script, *pytest)


def _linux(processor: str, conda: str) -> Target:
    suffix = f".cpython-3{MINOR}-{processor}-linux-gnu.so"
    zig, tag = f"{processor}-linux-gnu.2.28", f"manylinux_2_28_{processor}"
    return Target("Linux", processor, zig, conda, tag, suffix)


TARGETS = {
    "linux": _linux("x86_64", "linux-64"),
    "arm": _linux("aarch64", "linux-aarch64"),
    "windows": Target(
        "Windows",
        "AMD64",
        "x86_64-windows-gnu",
        "win-64",
        "win_amd64",
        f".cp3{MINOR}-win_amd64.pyd",
    ),
    "macos": Target(
        "Darwin",
        "arm64",
        "aarch64-macos.14.0",
        "osx-arm64",
        "macosx_14_0_arm64",
        f".cpython-3{MINOR}-darwin.so",
    ),
}

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["build", *names] if set(names) <= set(TARGETS):
            for name in names:
                TARGETS[name].build()
        case ["test", "windows" | "arm" as name, *arguments]:
            TARGETS[name].build()
            TARGETS[name].test(arguments)
        case _:
            sys.exit(f"{__doc__}\nThe targets are {', '.join(TARGETS)}.")
