"""The options of a run. The magic's flags, its help, `%config` and `Profiler`'s keywords all come from this class."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, Literal, Self

from jupyter_prof.contract.errors import OptionError, suggestion
from jupyter_prof.contract.schedule import Schedule, number_or_text

LEAST_BUFFER_MB = 1
BACKEND_SWITCHES = ("nsys", "nvtx", "torch", "graph", "hardware", "memory", "dask", "workers", "sync", "line_profiler")
"""`--with memory` is `--memory`."""


@dataclass(frozen=True)
class Declaration:
    flag: str
    help: str
    kind: Literal["switch", "value", "optional", "list"] = "switch"
    """An optional one is a switch that can be given a value."""
    placeholder: str = ""
    choices: tuple[str, ...] = ()


def _option(default: object, *arguments: Any, **keywords: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(*arguments, **keywords)})


@dataclass(frozen=True)
class Options:
    nvtx: bool = _option(
        False, "--nvtx", "Show libraries' NVTX ranges. Under Nsight, emit the cell, its steps and its functions."
    )
    exact: bool = _option(
        False, "--exact", "Count every line and call, whatever it costs. Otherwise hot code is sampled."
    )
    level: str = _option(
        "lines",
        "--level",
        "The detail: steps and annotations; plus functions; plus lines (the default); plus library code.",
        "value",
        choices=("marks", "functions", "lines", "all"),
    )
    functions: tuple[object, ...] = _option(
        (),
        "-f",
        "Also measure this function, class or module line by line, wherever it lives. The cell may bind the name.",
        "list",
        "FUNC",
    )
    modules: tuple[object, ...] = _option(
        (), "-m", "Also measure this module or package line by line.", "list", "MODULE"
    )
    skip: tuple[object, ...] = _option(
        (), "--skip", "Treat code under this path or module as library code. -f and -m win over it.", "list", "PREFIX"
    )
    step: object = _option(
        None,
        "--step",
        "A step is one call of this function, or one pass of the loop on this line.",
        "value",
        "FUNC|LINE",
    )
    schedule: Callable[[int], int] | None = _option(  # noqa: RUF009
        None,
        "--schedule",
        "Record detail only in the active steps. The keys are wait, warmup, active, repeat and skip_first.",
        "value",
        "wait=1,warmup=1,active=3",
    )
    line_profiler: bool = _option(False, "--line-profiler", "Take line costs from line_profiler.")
    sync: bool = _option(
        False, "--sync", "Wait for the GPU after each line, so that its time lands on the line that caused it."
    )
    torch: bool = _option(
        False, "--torch", "Record PyTorch's operators, modules, kernels and copies, in a few steps or on the schedule."
    )
    nsys: bool = _option(
        False, "--nsys", "Capture the cell with Nsight Systems, in the kernel of `jupyter-prof install-kernel --nsys`."
    )
    graph: bool = _option(False, "--graph", "Capture the operator graph of the cell, or of one typical step.")
    memory: bool = _option(False, "--memory", "Measure the growth and the peak of memory in each line and step.")
    hardware: bool = _option(False, "--hardware", "Sample the processor, memory, disks, network and NVIDIA GPUs.")
    workers: bool = _option(
        False, "--workers", "Also measure child processes: pools, joblib, DataLoader workers and forked ranks."
    )
    dask: object = _option(
        False,
        "--dask",
        "Also measure the workers of a Dask cluster: the default client's, this client's, or those at this address.",
        "optional",
        "[CLIENT]",
    )
    backends: tuple[object, ...] = _option((), "--with", "Also run this backend.", "list", "NAME")
    name: str = _option("", "--name", "Label the run.", "value", "NAME")
    output_dir: str | None = _option(
        None, "--output-dir", "Also write the run to a new folder under this one, as it goes.", "value", "DIR"
    )
    keep_files: bool = _option(False, "--keep-files", "Keep the backends' intermediate files in that folder too.")
    buffer_mb: float = _option(
        256,
        "--buffer-mb",
        "The most memory that the recorder may hold. Beyond it, old detail is folded.",
        "value",
        "256",
    )
    view: str | None = _option(
        None,
        "--view",
        "The form of the report. By default, what suits the front end.",
        "value",
        choices=("widget", "html", "plotly", "text"),
    )
    quiet: bool = _option(False, "-q", "Show no report and no progress.")

    @classmethod
    def checked(cls, given: Mapping[str, object]) -> Self:
        values: dict[str, Any] = {}
        for name, value in given.items():
            if name not in DECLARATIONS:
                raise TypeError(f"There is no option called {name}.{suggestion(name, DECLARATIONS)}")
            values[name] = _checked(name, value)
        backends = values.get("backends", ())
        for name in BACKEND_SWITCHES:
            if name in (each for each in backends if isinstance(each, str)):
                values[name] = values.get(name) or True
        if values.get("nsys"):
            values["nvtx"] = True
        options = cls(**values)
        if options.keep_files and options.output_dir is None:
            raise OptionError("--keep-files keeps files in the run's folder, so it needs --output-dir.")
        if options.line_profiler and options.level == "all":
            raise OptionError("--level all needs the native recorder, so it cannot go with --line-profiler.")
        if options.line_profiler and options.sync:
            raise OptionError("--sync needs the native recorder, so it cannot go with --line-profiler.")
        return options

    @property
    def has_lines(self) -> bool:
        return self.level in ("lines", "all")

    @property
    def has_functions(self) -> bool:
        return self.level != "marks"


DECLARATIONS: dict[str, Declaration] = {each.name: each.metadata["declaration"] for each in fields(Options)}


def _checked(name: str, value: object) -> object:
    declaration = DECLARATIONS[name]
    if declaration.kind == "list":
        items = value if isinstance(value, list | tuple | set | frozenset) else [] if value is None else [value]
        return tuple(os.fspath(item) if isinstance(item, os.PathLike) else item for item in items)
    if declaration.kind == "switch" and not isinstance(value, bool):
        raise OptionError(f"{name} is True or False, not {value!r}.")
    if declaration.kind == "optional" and value is None:
        return False
    if declaration.kind == "optional" and not isinstance(value, bool) and not value:
        raise OptionError(f"{declaration.flag} cannot take {value!r} as its value.")
    if declaration.choices and value not in declaration.choices and value is not getattr(Options, name):
        near = suggestion(value, declaration.choices) if isinstance(value, str) else ""
        raise OptionError(f"{declaration.flag} is one of {', '.join(declaration.choices)}, not {value!r}.{near}")
    if name == "name" and not isinstance(value, str):
        raise OptionError(f"name is a string, not {type(value).__name__}.")
    if name == "step" and isinstance(value, str):
        return number_or_text(value)
    if name == "buffer_mb":
        return _megabytes(value)
    if name == "output_dir" and value is not None:
        if not isinstance(value, str | os.PathLike) or not os.fspath(value):
            raise OptionError(f"--output-dir is the path of a folder, not {value!r}.")
        return os.fsdecode(value)
    if name == "schedule" and isinstance(value, str):
        return Schedule.parse(value)
    if name == "schedule" and not (value is None or callable(value)):
        raise OptionError(f"schedule is what jp.schedule() returns, or a function of a step's number, not {value!r}.")
    return value


def _megabytes(value: object) -> float:
    try:
        number = float(value) if isinstance(value, str | Real) and not isinstance(value, bool) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    if not LEAST_BUFFER_MB <= number < math.inf:
        raise OptionError(f"--buffer-mb is a number of megabytes, {LEAST_BUFFER_MB} or more, not {value!r}.")
    return int(number) if number.is_integer() else number
