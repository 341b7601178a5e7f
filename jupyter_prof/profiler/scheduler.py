"""Follows the steps during a run: tells the backends, and takes them through a schedule's cycles."""

from collections.abc import Callable
from dataclasses import dataclass

from jupyter_prof.backends.shared.uncompiled import keep_uncompiled
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context, OffClock
from jupyter_prof.contract.engine import LOOP_ENDED, NEVER, StepPlan
from jupyter_prof.contract.errors import OptionError, fault
from jupyter_prof.contract.reported import Extent
from jupyter_prof.contract.schedule import ProfilerAction, Schedule
from jupyter_prof.model.clock import monotonic
from jupyter_prof.profiler.lineup import Lineup

NONE, WARMUP, RECORD, RECORD_AND_SAVE = ProfilerAction

CALLS_TO_JUDGE = 1000
SHORTEST_PASS_S = 4e-6
"""A loop that nobody named, and whose passes are shorter, would be slowed many times over."""


@dataclass
class Cycle:
    first_step: int
    last_step: int
    started: float
    reported: Extent
    """Both as its first step began."""


class Scheduler:
    def __init__(
        self,
        context: Context,
        lineup: Lineup,
        off_clock: OffClock,
        hand_over: Callable[[Cycle], None] | None,
    ) -> None:
        """Raises `OptionError` for a schedule that cannot answer."""
        self._context, self._lineup, self._off_clock, self._hand_over = context, lineup, off_clock, hand_over
        self._schedule = context.options.schedule
        self.number, self.action, self._ahead = 0, NONE, (-1, NONE)
        self.cycle: Cycle | None = None
        self._cycles = self._calls = 0
        self._returned = self._outside_s = 0.0
        self.is_over = False
        try:
            self._first_action = self._ask(0)
        except Exception as error:
            raise OptionError(fault("The schedule gives no action for step 0", error)) from error
        if self._schedule:
            context.folder.cycle = 0

    def _ask(self, number: int) -> ProfilerAction:
        if self._schedule is None:
            return RECORD
        if number != self._ahead[0]:
            answer = self._schedule(number)
            # torch's and MindSpore's own actions are enums of the same values.
            self._ahead = number, ProfilerAction(getattr(answer, "value", answer))
        return self._ahead[1]

    def _action_at(self, number: int) -> ProfilerAction:
        try:
            return self._ask(number)
        except Exception as error:
            self._context.note(fault(f"The schedule failed at step {number}, so all later steps were recorded", error))
            self._schedule = None
            return RECORD

    @property
    def _followers(self) -> list[Backend]:
        return [each for each in self._lineup.backends if each.follows_schedule]

    def start(self) -> None:
        """Starts all that is due at step 0. The engine comes last."""
        context, lineup, self.action = self._context, self._lineup, self._first_action
        others = [each for each in lineup.backends if each is not context.engine]
        lineup.start(each for each in others if self.action >= RECORD or not each.follows_schedule)
        if self.action >= RECORD:
            self._open_cycle()
        lineup.step(0, self.action)
        if self._schedule or lineup.steppers:
            keep_uncompiled(self._on_step.__code__)
            context.engine.listen(self._on_step, self._plan())
        lineup.start(each for each in lineup.backends if each is context.engine)

    def _open_cycle(self) -> None:
        self.cycle = Cycle(self.number, self.number, monotonic(), self._context.reported.extent())

    def _on_step(self, number: int) -> StepPlan:
        if number == LOOP_ENDED:
            if self._context.on_loop_end and not self.is_over:
                self._context.on_loop_end()
            return self._plan()
        if self._is_too_quick():
            if self._schedule:
                self._move_on(NONE)
            return StepPlan(True, True, NEVER, False)
        if number != self.number and not self.is_over:
            self._catch_up(number)
            self.number = number
            self._move_on(self._action_at(number))
            if self.cycle:
                self.cycle.last_step = number
            self._lineup.step(number, self.action)
        plan, self._returned = self._plan(), monotonic()
        return plan

    def _catch_up(self, number: int) -> None:
        """An inner loop becomes the steps only after its first passes. A cycle that ended in them is still complete."""
        while self._schedule and self.cycle and self.action is RECORD and self.number + 1 < number:
            self.number = self.cycle.last_step = self.number + 1
            self._move_on(self._action_at(self.number))

    def _is_too_quick(self) -> bool:
        self._outside_s += monotonic() - self._returned
        self._calls += 1
        if self._calls % CALLS_TO_JUDGE:
            return False
        mean_s, self._outside_s = self._outside_s / CALLS_TO_JUDGE, 0.0
        context = self._context
        if mean_s >= SHORTEST_PASS_S or context.options.step is not None or context.reported.has_step_markers:
            return False
        context.note(
            "A loop's passes were too short for a schedule or a backend to follow, so it was recorded as a whole. "
            "Use --step to name the steps."
        )
        return True

    def _plan(self) -> StepPlan:
        next_call, upcoming = self.number + 1, self._action_at(self.number + 1)
        follows_all = any(not each.follows_schedule for each in self._lineup.steppers)
        if isinstance(self._schedule, Schedule) and self.action is upcoming is NONE and not follows_all:
            busy = self._schedule.next_busy_step(next_call)
            next_call = NEVER if busy is None else busy - 1
        is_scheduled = self._schedule is not None and (next_call != NEVER or self._context.options.exact)
        return StepPlan(self.action >= RECORD, upcoming >= RECORD, next_call, is_scheduled)

    def _move_on(self, action: ProfilerAction) -> None:
        before, self.action = self.action, action
        if before is not RECORD_AND_SAVE and action in (before, RECORD_AND_SAVE if before is RECORD else before):
            return
        if self._followers or (self._hand_over and before is RECORD_AND_SAVE):
            with self._off_clock():
                self._make_transition(before, action)
        else:
            self._make_transition(before, action)

    def _make_transition(self, before: ProfilerAction, action: ProfilerAction) -> None:
        if before is RECORD_AND_SAVE or action < before:
            if before is not RECORD_AND_SAVE:
                self._context.note(
                    f"The schedule went from {before.name} to {action.name}, so that cycle was not handed over."
                )
            if before is WARMUP:
                self._lineup.start(self._followers)
            self._close_cycle(is_complete=before is RECORD_AND_SAVE)
            before = NONE
        if self.is_over:
            return
        if before is NONE and action is not NONE:
            self._context.folder.cycle = self._cycles
            self._lineup.prepare(self._followers)
        if action >= RECORD:
            self._lineup.start(self._followers)
            self._open_cycle()

    def _close_cycle(self, is_complete: bool) -> None:
        cycle, self.cycle, followers = self.cycle, None, self._followers
        self._lineup.stop(followers)
        self._lineup.collect(followers)
        self._cycles += 1
        if is_complete and cycle and self._hand_over:
            self._hand_over(cycle)
