"""What `--graph` adds to an operator, and how long its largest graph takes to draw: `python benchmarks/graph.py`."""

import statistics
import time

import torch

import jupyter_prof as jp

ROUNDS = 9


def main():
    torch.set_num_threads(1)
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32)
    x = torch.randn(4, 2, 16)
    print(
        "| layers | operators | added to each | left in the lines' costs | drawing |\n| --- | --- | --- | --- | --- |"
    )
    for layers in (4, 48):
        model = torch.nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        optimizer = torch.optim.AdamW(model.parameters())
        added, left = [], []
        for _ in range(ROUNDS):
            with jp.Profiler(graph=True, quiet=True) as profiler:
                for _ in jp.steps(range(8)):
                    model(x).sum().backward()
                    optimizer.step()
                    optimizer.zero_grad()
            profile = profiler.profile
            operators = int((profile.graph.nodes.kind == "op").sum())
            step_s, lines_s = profile.steps.duration_s, profile.step_lines.groupby("step").self_s.sum()
            added.append((step_s[2] - step_s[3:].median()) / operators)
            left.append((lines_s.loc[2] - lines_s.loc[3:].median()) / operators)
        start = time.perf_counter()
        profile.graph._repr_svg_()
        drawing_s = time.perf_counter() - start
        figures = " | ".join(f"{statistics.median(each) * 1e6:.0f} µs" for each in (added, left))
        print(f"| {layers} | {operators:,} | {figures} | {drawing_s * 1e3:.0f} ms |")


if __name__ == "__main__":
    main()
