"""An interrupt at the edge of a block leaves nothing running, and loses no profile."""

import _thread
import contextlib

import pytest

import jupyter_prof as jp


class Operand:
    # As a long operator in C does, it returns with an interrupt that Python has yet to raise.
    __neg__ = _thread.interrupt_main


def test_in_the_last_operation_of_a_block():
    operand = Operand()
    with pytest.raises(KeyboardInterrupt), jp.Profiler(quiet=True) as profiler:
        _ = -operand
    assert not jp.is_tracking() and profiler.profile._recording.ending == "KeyboardInterrupt"


def test_while_a_backend_stops():
    class Slow(jp.Backend):
        name, interrupts = "slow", 1

        def stop(self):
            self.interrupts -= 1
            if not self.interrupts:
                raise KeyboardInterrupt

    profiler = jp.Profiler(quiet=True, backends=[Slow()]).start()
    with pytest.raises(KeyboardInterrupt):
        profiler.stop()
    assert not jp.is_tracking() and profiler.stop().wall_s > 0


def test_other_ways_to_reach_the_exit_end_no_run():
    with contextlib.ExitStack() as stack:
        profiler = stack.enter_context(jp.Profiler(quiet=True))
        assert hasattr(profiler, "__exit__") and jp.is_tracking()
    assert not profiler.profile._recording.ending
    with profiler:
        profiler.stop()
        profiler.start()
    assert not jp.is_tracking() and not profiler.profile._recording.ending
