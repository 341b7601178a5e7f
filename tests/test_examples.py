"""The example notebooks run, and show what their text says."""

import json
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
SHOWN = {
    "training_loop": ["30 steps of `for step in range(30)`", "gzip.compress(data, 9)", "np.median(X, axis=0)"],
    "pandas_job": ["before: ", "after: ", "100 steps of `for day in days`", "which no longer runs"],
    "threads_and_asyncio": ["50 steps of", "if link not in seen", "32 steps of", "hashlib.pbkdf2_hmac"],
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.stem)
def test_example(start_kernel, path):
    kernel, texts = start_kernel(), []
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            assert (cell["outputs"], cell["execution_count"]) == ([], None)
            reply = kernel.check("".join(cell["source"]), cell_id=cell["id"])
            assert not reply.stderr
            texts += [each["text/plain"] for each in reply.displays + reply.results]
    shown = " ".join(" ".join(texts).split())
    assert [each for each in SHOWN[path.stem] if each not in shown] == []
