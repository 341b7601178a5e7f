"""Keeps `torch.compile` out of the profiler's own code, which can be called in the midst of a compiled function."""

import sys
from types import CodeType


def keep_uncompiled(code: CodeType) -> None:
    """With all that it calls. It does nothing unless torch is loaded."""
    frames = getattr(getattr(sys.modules.get("torch._C"), "_dynamo", None), "eval_frame", None)
    if frames and hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
