"""GPU time under `--torch`."""

import json

import pytest

import jupyter_prof as jp
from jupyter_prof.backends.torch import kineto

LOOP = """
    def main():
        for step in range(20):
            time.sleep(0.01)
            train()
"""


def with_kernels(read):
    """As if each `addmm` had launched one."""

    def read_more(text, *others):
        document = json.loads(text)
        events = document["traceEvents"]
        for number, op in enumerate([each for each in events if each.get("name") == "aten::addmm"], 1):
            call = op | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "args": {"correlation": number}}
            call |= {"ts": op["ts"] + op["dur"] / 2, "dur": 0.5}
            events += [call, call | {"cat": "kernel", "name": "gemm", "pid": 0, "tid": 7, "dur": 2}]
        return read(json.dumps(document).encode(), *others)

    return read_more


@pytest.mark.parametrize(
    ("schedule", "watched"),
    [(None, [3, 4, 5, 6, 7]), (jp.schedule(wait=6, warmup=1, active=3, repeat=2), [7, 8, 9, 17, 18, 19])],
)
def test_only_the_recorded_steps_have_gpu_time(program, monkeypatch, schedule, watched):
    monkeypatch.setattr(kineto, "read", with_kernels(kineto.read))
    profile = program(LOOP).profile(schedule=schedule, exact=True)
    steps = profile.steps.dropna()
    assert steps.step.tolist() == profile.steps.step[profile.steps.gpu_s.notna()].tolist() == watched
    assert steps.gpu_s.tolist() == pytest.approx([6e-6] * len(watched), rel=0.01)
    lines = profile.lines[profile.lines.gpu_self_s > 0]
    assert set(lines.source) == {"return self.norm(x + self.attn(x))", "return self.head(self.encoder(x))"}
    assert "time.sleep(0.01)" in [each.source for each in profile.findings if each.kind == "gpu_idle"]


def test_on_a_gpu_the_launch_has_the_time_and_the_reader_blocks(program, torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    source = """
        large = torch.ones(8192, 8192, device="cuda")
        def main():
            for step in range(12):
                time.sleep(0.02)
                product = large @ large
                product[0, 0].item()
    """
    profile = program(source).profile()
    assert profile.lines.source[profile.lines.gpu_self_s.idxmax()] == "product = large @ large"
    found = {each.kind: each.source for each in reversed(profile.findings)}
    assert (found["gpu_wait"], found["gpu_idle"]) == ("product[0, 0].item()", "time.sleep(0.02)")
