"""Installs the package as its users do, with no node on the path, and profiles a cell with what was installed."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import outside
import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "jupyter_prof"
COMPILER_PARTS = ("cc", "gcc", "clang", "as", "ld", (sysconfig.get_config_var("CC") or "cc").split()[0])
TRACKS_MEMORY = platform.libc_ver()[0] == "glibc" and platform.machine() in ("x86_64", "aarch64")
LISTENS = sys.platform == "linux"

PROFILE_A_CELL = """
import json, os, sys
from IPython.core.interactiveshell import InteractiveShell
# An editable install of the repository is further down the path.
sys.path.insert(0, sys.argv[1])
shell = InteractiveShell.instance()
shell.run_cell("%load_ext jupyter_prof").raise_error()
shell.run_cell("import nvtx" if sys.platform == "linux" else "from unittest.mock import Mock; nvtx = Mock()")
loop = "for i in range(3):\\n    x = sum(range(100_000))"
shell.run_cell(f"%%profile -q --memory --nvtx\\n{loop}\\nnvtx.mark('heard')").raise_error()
import jupyter_prof
profile = jupyter_prof.last()
print(json.dumps({
    "folder": os.path.dirname(jupyter_prof.__path__[0]),
    "engine": profile.engine,
    "notes": " ".join(profile.notes),
    "hits": profile.lines.set_index("source").hits.to_dict()["x = sum(range(100_000))"],
    "events": profile.events.name.tolist(),
    "has_viewer": "<script" in profile._repr_mimebundle_()["text/html"],
}))
"""


class Machine:
    """Has only the given programs. Builds take their tools from this environment, so nothing is downloaded."""

    def __init__(self, folder, programs=(), **variables):
        self.folder, self.target = folder, folder / "installed"
        (folder / "bin").mkdir()
        for path in {Path(found).name: found for found in map(shutil.which, programs) if found}.values():
            (folder / "bin" / Path(path).name).symlink_to(path)
        inherited = {name: value for name, value in os.environ.items() if name != "JUPYTER_PROF_REQUIRE_NATIVE"}
        # Python may know its compiler by a full path.
        own = {"CC": "cc", "PATH": str(folder / "bin"), "IPYTHONDIR": str(folder)}
        self._environment = inherited | own | variables

    def python(self, *arguments, check=True):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done

    def install(self, what, check=True):
        options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
        return self.python("-m", "pip", "install", *options, "--target", self.target, what, check=check)

    def profile(self):
        seen = json.loads(self.python("-c", PROFILE_A_CELL, self.target).stdout)
        assert (seen["folder"], seen["hits"], seen["has_viewer"]) == (str(self.target), 3, True)
        assert ("resident size" not in seen["notes"]) == (TRACKS_MEMORY and seen["engine"] == "native")
        assert seen["events"] == ["heard"] * (LISTENS and seen["engine"] == "native")
        return seen


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The files that a build can see, with a module left over from an editable install."""
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(PACKAGE, folder / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    shutil.copytree(ROOT / "labextension/prebuilt", folder / "labextension/prebuilt")
    for name in ("pyproject.toml", "hatch_build.py", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    (folder / PACKAGE.name / "_native.left-over.so").touch()
    return folder


@pytest.fixture
def with_compiler(tmp_path):
    outside.require_compiler()
    return Machine(tmp_path, (*COMPILER_PARTS, "git"))


def test_from_a_folder(checkout, with_compiler):
    with_compiler.install(checkout)
    assert with_compiler.profile()["engine"] == "native"


def test_from_a_git_url(checkout, with_compiler, tmp_path):
    repository = shutil.copytree(checkout, tmp_path / "repository")
    git = [outside.require_program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "Add all"]):
        subprocess.run([*git, *arguments], cwd=repository, check=True, capture_output=True)
    with_compiler.install(f"git+{repository.as_uri()}")
    assert with_compiler.profile()["engine"] == "native"


def test_from_a_wheel_that_was_built_from_the_sdist(checkout, with_compiler, tmp_path):
    with_compiler.python("-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", checkout)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    viewer = {file.relative_to(checkout).as_posix() for file in checkout.glob("jupyter_prof/views/viewer/*")}
    assert {"jupyter_prof/views/viewer/viewer.js", "jupyter_prof/py.typed"} | viewer <= names
    built = ["_native", *["_memory"] * TRACKS_MEMORY, *["native/_listener"] * LISTENS]
    modules = {f"jupyter_prof/{name}{sysconfig.get_config_var('EXT_SUFFIX')}" for name in built}
    assert {name for name in names if name.endswith((".so", ".c", ".h"))} == modules
    assert f"-cp3{sys.version_info.minor}-" in wheel.name

    (tmp_path / "bare").mkdir()
    without_compiler = Machine(tmp_path / "bare")
    without_compiler.install(wheel)
    assert without_compiler.profile()["engine"] == "native"

    outside.require_installed("jupyterlab")
    (tmp_path / "with_lab").mkdir()
    with_lab = Machine(tmp_path / "with_lab", JUPYTER_PATH=str(without_compiler.target / "share/jupyter"))
    listed = with_lab.python("-m", "jupyterlab.labextensions", "list")
    own_folder = re.sub(r"\x1b\[\d*m", "", listed.stdout + listed.stderr).partition(str(without_compiler.target))[2]
    assert re.fullmatch(r"\s*jupyter-prof v\S+ enabled OK \(python, jupyter_prof\)", own_folder.splitlines()[1])


def test_from_an_sdist_with_no_compiler(checkout, tmp_path):
    machine = Machine(tmp_path)
    machine.python("-m", "build", "--no-isolation", "--sdist", "--outdir", tmp_path / "dist", checkout)
    machine.install(*(tmp_path / "dist").glob("*.tar.gz"))
    seen = machine.profile()
    assert seen["engine"] == "line_profiler"
    assert "The C module is missing" in seen["notes"]
    assert "NVTX ranges are not shown" in seen["notes"]


def test_a_required_c_module_fails_the_install_with_no_compiler(checkout, tmp_path):
    done = Machine(tmp_path, JUPYTER_PROF_REQUIRE_NATIVE="1").install(checkout, check=False)
    assert done.returncode != 0
    assert "'cc'" in done.stderr


def test_a_required_c_module_fails_the_install_at_a_warning(checkout, tmp_path):
    outside.require_compiler()
    copy = shutil.copytree(checkout, tmp_path / "copy")
    (copy / "jupyter_prof/native/a_warning.c").write_text("static int never_used;\n")
    done = Machine(tmp_path, COMPILER_PARTS, JUPYTER_PROF_REQUIRE_NATIVE="1").install(copy, check=False)
    assert done.returncode != 0
    assert "never_used" in done.stderr


def test_loading_imports_nothing_heavy(start_kernel):
    kernel = start_kernel()
    kernel.check("import sys\n%load_ext jupyter_prof")
    heavy = {"anywidget", "line_profiler", "numpy", "nvtx", "pandas", "plotly"}
    assert heavy & set(kernel.value("list(sys.modules)")) == set()
