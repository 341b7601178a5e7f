"""The example notebooks run, and show what their text says."""

import json
from pathlib import Path

import pytest
from outside import missing, require_installed

EXAMPLES = Path(__file__).parents[1] / "examples"
SHOWN = {
    "below_the_line": ["60 steps of", "make batch", "aten::addmm", "blocks.0.attention", "operators of step 2"],
    "fine_tuning": ["24 steps of `Trainer.train()` in 3 epochs", "checkpoint", "backward"],
    "training_loop": ["30 steps of `for step in range(30)`", "gzip.compress(data, 9)", "np.median(X, axis=0)"],
    "pandas_job": ["before: ", "after: ", "100 steps of `for day in days`", "which no longer runs"],
    "pools_and_clusters": ["Add --workers", "if position not in visited", "10 steps of", "Processes by step"],
    "threads_and_asyncio": ["50 steps of", "if link not in seen", "32 steps of", "hashlib.pbkdf2_hmac"],
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.stem)
def test_example(start_kernel, path):
    if path.stem == "fine_tuning":
        require_installed("transformers", "accelerate")
    if path.stem == "below_the_line":
        require_installed("torch", "nvtx")
    if path.stem == "pools_and_clusters":
        require_installed("joblib", "distributed")
    kernel, texts = start_kernel(), []
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            assert (cell["outputs"], cell["execution_count"]) == ([], None)
            reply = kernel.run("".join(cell["source"]), cell_id=cell["id"])
            if reply.error and reply.error[0] == "OSError" and "from_pretrained" in "".join(cell["source"]):
                missing(f"a pretrained model ({reply.error[1]})")
            assert (reply.status, reply.stderr) == ("ok", ""), reply.traceback
            texts += [each["text/plain"] for each in reply.displays + reply.results]
    shown = " ".join(" ".join(texts).split())
    assert [each for each in SHOWN[path.stem] if each not in shown] == []
