"""Compiles the C modules for other systems, with zig, against the headers of conda-forge's Python for each.

Warnings are errors, and so is whatever MSVC lacks of GNU C. It needs micromamba on the path.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ziglang

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import hatch_build  # noqa: E402

ZIG = Path(ziglang.__file__).with_name("zig")
VERSIONS = ("3.11", "3.12", "3.13", "3.14")
# conda's name for a system: Python's, zig's, and the ending of a module's file.
TARGETS = {
    "win-64": ("win32", "x86_64-windows-gnu", ".pyd"),
    "osx-arm64": ("darwin", "aarch64-macos.11.0", ".so"),
    "osx-64": ("darwin", "x86_64-macos.10.13", ".so"),
    "linux-aarch64": ("linux", "aarch64-linux-gnu.2.28", ".so"),
}
ONLY_C11 = ["-std=c11", "-pedantic", "-Wvla", "-Wno-newline-eof", "-Wno-empty-translation-unit"]


def fetch_python(target: str, version: str, folder: Path) -> Path:
    prefix = folder / f"python-{version}-{target}"
    if not (prefix / "conda-meta").exists():
        command = ["micromamba", "create", "--yes", "--quiet", "--no-deps", "--no-pyc", "--prefix", str(prefix)]
        command += ["--platform", target, "--override-channels", "--channel", "conda-forge", f"python={version}"]
        subprocess.run(command, check=True, env=os.environ | {"CONDA_OVERRIDE_OSX": "14"})
    return prefix


def commands(target: str, version: str, folder: Path, links: bool) -> list[list[str]]:
    system, triple, ending = TARGETS[target]
    python = fetch_python(target, version, folder)
    headers = next((python / "include").glob("**/Python.h")).parent
    compiler = [str(ZIG), "cc", "-target", triple, "-isystem", str(headers), *hatch_build.GNU_FLAGS, "-Werror"]
    compiler += ONLY_C11 * (system == "win32")
    linking = {
        "win32": [f"-L{python / 'libs'}", f"-lpython{version.replace('.', '')}"],
        "darwin": ["-undefined", "dynamic_lookup"],
        "linux": [],
    }[system]
    found = []
    for name, patterns in hatch_build.source_patterns(system, has_glibc_loader=True).items():
        sources = [str(path) for pattern in patterns for path in sorted((ROOT / "jupyter_prof/native").glob(pattern))]
        output = folder / f"modules-{version}-{target}" / (name.rpartition(".")[2] + ending)
        output.parent.mkdir(exist_ok=True)
        if links:
            found.append([*compiler, "-shared", *sources, *linking, "-o", str(output)])
        else:
            found += [[*compiler, "-O0", "-c", each, "-o", f"{output.parent / Path(each).stem}.o"] for each in sources]
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="*", metavar="SYSTEM:VERSION", help="such as win-64:3.14; by default, all")
    parser.add_argument("--no-link", action="store_true", help="spares zig the building of each system's C library")
    parser.add_argument("--folder", type=Path, default=ROOT / ".ci/envs/cross", help="for the Pythons and the modules")
    arguments = parser.parse_args()
    builds = arguments.builds or [f"{target}:{version}" for target in TARGETS for version in VERSIONS]
    folder, has_failed = arguments.folder.resolve(), False
    for target, _, version in (each.partition(":") for each in builds):
        if target not in TARGETS or version not in VERSIONS:
            parser.error(f"the systems are {', '.join(TARGETS)}, and the versions {', '.join(VERSIONS)}")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            statuses = list(pool.map(subprocess.call, commands(target, version, folder, not arguments.no_link)))
        has_failed |= any(statuses)
        print(f"{target}, Python {version}: {'FAILED' if any(statuses) else 'compiled'}", flush=True)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
