"""Compiles the C modules into the wheel. Without a compiler the wheel is pure Python."""

import os
import platform
import shlex
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension

SYSTEM_SOURCES = {
    "linux": ["system/linux.c", "system/posix.c"],
    "darwin": ["system/macos.c", "system/posix.c"],
    "win32": ["system/windows.c"],
}
GNU_FLAGS = ["-std=gnu11", "-O2", "-fvisibility=hidden", "-Wall", "-Wextra"]
# MSVC has C11's atomics from Visual Studio 2022 17.5.
MSVC_FLAGS = ["/std:c11", "/experimental:c11atomics", "/utf-8"]


def interpreter_is_supported() -> bool:
    """The recorder reads the interpreter's frames, whose layout it knows for these builds only."""
    return (
        sys.implementation.name == "cpython"
        and sys.platform in SYSTEM_SOURCES
        and sys.version_info[:2] <= (3, 14)
        and not sysconfig.get_config_var("Py_GIL_DISABLED")
    )


def has_known_loader() -> bool:
    """The memory tracker changes the tables of glibc's loader."""
    return platform.libc_ver()[0] == "glibc" and platform.machine() in ("x86_64", "aarch64")


def source_patterns(system: str = sys.platform, has_glibc_loader: bool | None = None) -> dict[str, list[str]]:
    """For each module that the system can have."""
    modules = {"_native": ["*.c", *SYSTEM_SOURCES[system]]}
    if system != "linux" or sys.maxsize < 2**32:
        return modules
    if has_glibc_loader or (has_glibc_loader is None and has_known_loader()):
        modules["_memory"] = ["memory/*.c"]
    # A plain library, which cannot be imported. So it goes into a folder that is no package.
    modules["native._listener"] = ["listener/*.c", "system/linux.c"]
    return modules


def compiler_flags(strict: bool) -> list[str]:
    return MSVC_FLAGS if sysconfig.get_platform().startswith("win") else GNU_FLAGS + ["-Werror"] * strict


def given_flags(variable: str) -> list[str]:
    """They come last, so that they win over ours. setuptools puts them first, and does not give them to MSVC."""
    return shlex.split(os.environ.get(variable, ""), posix=os.name != "nt")


def compile_module(name: str, sources: list[Path], folder: Path, strict: bool) -> Path | None:
    extension = Extension(
        f"jupyter_prof.{name}",
        sources=sorted(map(str, sources)),
        libraries=[] if name == "_native" else ["dl", "pthread"],
        extra_compile_args=compiler_flags(strict) + given_flags("CFLAGS"),
        extra_link_args=given_flags("LDFLAGS"),
        optional=not strict,
    )
    command = Distribution({"ext_modules": [extension]}).get_command_obj("build_ext")
    command.build_lib = str(folder)
    command.force = True
    with tempfile.TemporaryDirectory() as scratch:
        command.build_temp = scratch
        command.ensure_finalized()
        built = Path(command.get_ext_fullpath(extension.name))
        # A failed compile must not leave a module that was built from other sources.
        built.unlink(missing_ok=True)
        command.run()
    return built if built.exists() else None


class RecorderHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        strict = os.environ.get("JUPYTER_PROF_REQUIRE_NATIVE") == "1"
        if not strict and not interpreter_is_supported():
            return
        root = Path(self.root)
        self._output = tempfile.TemporaryDirectory()
        folder = root if version == "editable" else Path(self._output.name)
        for name, patterns in source_patterns().items():
            sources = [path for pattern in patterns for path in (root / "jupyter_prof/native").glob(pattern)]
            built = compile_module(name, sources, folder, strict)
            if built and version != "editable":
                build_data["force_include"][str(built)] = built.relative_to(folder).as_posix()
                build_data.update(pure_python=False, infer_tag=True)
