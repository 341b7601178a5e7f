import textwrap
from collections import Counter

import outside
import pytest
from profiling import load

import jupyter_prof as jp

MODEL = """\
import threading, time
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attn, self.norm = nn.Linear(8, 8), nn.LayerNorm(8)

    def forward(self, x):
        return self.norm(x + self.attn(x))

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = nn.Sequential(Block(), Block()), nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.encoder(x))

torch.manual_seed(0)
model, x = Net(), torch.ones(4, 8)
optimizer = torch.optim.SGD(model.parameters(), 0.01)

def train():
    optimizer.zero_grad()
    with torch.profiler.record_function("forward"):
        loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
"""


@pytest.fixture
def torch():
    return outside.require_module("torch")


class Program(dict):
    """The model's names and those of the source, which defines `main`."""

    def profile(self, **options):
        if not options.get("line_profiler"):
            outside.require_native()
        profiler = jp.Profiler(torch=True, quiet=True, **options)
        profiler(self["main"])()
        return profiler.profile

    def torchs_counts(self, function="main"):
        with self["torch"].profiler.profile(record_shapes=True) as theirs:
            self[function]()
        return Counter({each.key: each.count for each in theirs.key_averages()})


@pytest.fixture
def program(torch, tmp_path):
    return lambda source: Program(load(tmp_path, MODEL + textwrap.dedent(source)))
