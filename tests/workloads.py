"""The workloads in benchmarks/, as notebook cells."""

from pathlib import Path

FOLDER = Path(__file__).parents[1] / "benchmarks" / "workloads"


def cells(name):
    """The cell that sets it up, and the body of the cell to profile."""
    setup, body = (FOLDER / f"{name}.py").read_text().partition("# %% setup\n")[2].split("# %% profile\n")
    return setup, body
