"""A NumPy function as an objective with exact gradients."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.native.structs import Vector
from thalweg.problem.objective import FunctionObjective, Objective, Single
from thalweg.problem.task import Start, Task
from thalweg.tracing.trace import Untraceable

CALLS_TO_TRACE = 10  # a budget no larger than this is not spent on a trace
_MOST_KEPT = 4  # traces of different branches
_FEWEST_EVALUATIONS = 15  # that a solve can be expected to take
_COSTLY = 1_000_000  # operations in one evaluation
_SAME = 1e-12  # of a value: a larger difference from the trace's calls for a fresh trace


class Undefined(Untraceable):
    """The function has no trace at a point because it has no value there."""


class TracedObjective(Objective):
    """It is traced again wherever the function takes another branch."""

    def __init__(self, function: FunctionObjective) -> None:
        self.function, self.calls = function, 0
        self._recordings: list[Any] = []
        self._start: Vector | None = None  # where its first trace has been run already

    def value(self, x: Vector) -> float:
        return self.function.value(x)

    def evaluate(self, x: Vector, g: Vector) -> float:
        start, self._start = self._start, None
        if start is not None and self._recordings and np.array_equal(x, start):
            g[:] = self._recordings[0].gradient
            return self._recordings[0].value  # type: ignore[no-any-return]
        for age, recording in enumerate(self._recordings):
            value = recording.program.evaluate(x, g)
            if value is not None and (math.isfinite(value) or not recording.may_raise):
                if age:
                    self._recordings.insert(0, self._recordings.pop(age))
                return value  # type: ignore[no-any-return]
        try:
            recording = self._record(x)
        except Undefined:
            g[:] = math.nan
            return math.nan
        g[:] = recording.gradient
        return recording.value  # type: ignore[no-any-return]

    def whole_program(self) -> Any:
        """The latest trace's, if compiled code can run it by itself."""
        program = self._recordings[0].program if self._recordings else None
        return program if program and program.is_whole else None

    def needs_no_python(self) -> bool:
        """Whether that program holds at every point, so that the function is never asked."""
        program = self.whole_program()
        return bool(program) and not (len(program.machine.guards) or program.machine.may_raise)

    def twin(self, x: Vector) -> TracedObjective:
        """With a trace of its own, for another thread."""
        (other := TracedObjective(self.function))._record(x)
        if not other.needs_no_python():
            raise Untraceable("it takes another course at each call")
        return other

    def count(self, evaluations: int) -> None:
        """Those that compiled code has made of that program."""
        for recording in self._recordings[:1]:
            recording.program.count(evaluations)

    def _record(self, x: Vector) -> Any:
        from thalweg.tracing.recording import record

        self.calls += 1
        try:
            recording = record(self.function.function, self.function.call, x)
        except Untraceable as reason:
            if reason.__cause__:  # an error of the function's own should come as it is
                self.calls += 1
                if math.isnan(self.function.value(x)):
                    raise Undefined(str(reason)) from None
            raise
        self.costly = recording.program.work > _COSTLY
        if recording.repeatable:
            self._recordings[:] = [recording, *self._recordings[: _MOST_KEPT - 1]]
        return recording

    def begin(self, start: Start, value: float) -> None:
        """Trace it at the start, where a plain call has just given this value."""
        from thalweg.tracing.recording import check_nearby

        (recording := self._record(start.x)).check(value)
        recording.program.count(_FEWEST_EVALUATIONS)
        self._start = None if recording.program.is_whole else start.x
        if math.isfinite(value) and not np.isfinite(recording.gradient).all():
            raise Untraceable("its exact slope is not finite at the start")
        if recording.doubtful:
            self.calls += 1
            check_nearby(recording, self.function.value, start.x, start.box)

    def confirm(self, x: Vector, traced: float) -> float:
        """The function's own value at x, unless it is no longer the function that was traced."""
        self.calls += 1
        value = self.function.value(x)
        if math.isfinite(traced) and not abs(value - traced) <= _SAME * abs(value):
            self.release()
            if (again := self._record(x)).value != traced or not again.agrees_with(value):
                raise Untraceable("its value at one point changes, as if it were random")
        return value

    def follow(self, x: Vector) -> None:
        """Drop the traces if the function has changed."""
        value, traced = self.function.value(x), self.evaluate(x, np.empty_like(x))
        if not abs(value - traced) <= _SAME * abs(value):
            self.release()

    def release(self) -> None:
        """Let go of the traces, and so of their memory and of the function's data."""
        self._recordings.clear()


def with_trace[R](
    task: Task, work: Callable[[Task], R], confirmed: Callable[[TracedObjective, R], R]
) -> R:
    """Do the work on a trace of the task's function if that can be trusted, and else on calls."""
    function = task.objective
    if task.constraints or not (isinstance(function, FunctionObjective) and function.traceable):
        return work(task)
    traced = TracedObjective(function)
    value, traced.calls = function.value(task.start.x), 1
    try:
        if not math.isfinite(value) or type(value) is Single:
            raise Untraceable("")
        traced.begin(task.start, value)
        return confirmed(traced, work(dataclasses.replace(task, objective=traced)))
    except Untraceable as reason:
        function.untraced, function.calls_spent = str(reason), traced.calls
    finally:
        traced.release()
    return work(task)
