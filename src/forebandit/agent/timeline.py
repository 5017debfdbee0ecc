"""Rounds in time, and the forecaster's view of them."""

from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias

from forebandit.agent.form import Form
from forebandit.arrays import Floats
from forebandit.contexts import named_fields
from forebandit.errors import InputError
from forebandit.forecast import Forecaster, Seasonal, with_samples
from forebandit.forecast.checks import MAX_PERIOD, as_table
from forebandit.forecast.protocol import given
from forebandit.state import saved

Rows: TypeAlias = list[tuple[Floats | None, Floats | None]]  # contexts and covariates

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_GAP = timedelta(days=3660)
_BACKLOG = 336  # rounds that are held for the forecaster
_FURTHEST = 168  # rounds that it is asked to look ahead; a longer silence is a gap
_LONGEST_REPLAY = 20_160  # empty rounds; whole multiples, which keep days and weeks, are skipped


@saved("agent.Clock")
class Clock:
    """Numbers the periods from 0. They start at whole multiples of `period` since 1970, in UTC."""

    def __init__(self, period: timedelta) -> None:
        if not isinstance(period, timedelta) or period <= timedelta(0):
            raise InputError(f"period must be a timedelta above zero; got {period!r:.60}")
        self.period = period
        self.step = -1  # that of the latest decision
        self._first: int | None = None  # step 0, in periods since 1970
        self._after_history: int | None = None

    def history_ends(self, end: datetime | None) -> None:
        self._after_history = None if end is None else self._slot(end)

    def lead_in(self, at: datetime | None) -> int:
        """The periods between the warm-up history and a first decision at `at`."""
        if at is None or self._after_history is None:
            return 0
        if (periods := self._slot(at) - self._after_history) < 0:
            raise InputError(f"at={at.isoformat()} is before the history's end; check the clock")
        return periods

    def step_at(self, at: datetime | None) -> int:
        """The step of a decision made at `at`, or of the next period without it."""
        if at is None:
            return self.step + 1
        slot = self._slot(at)
        if self._first is None:
            return self.step + 1
        step = slot - self._first
        if step < self.step or step - self.step > max(_LONGEST_GAP / self.period, 1):
            latest = _EPOCH + (self._first + self.step) * self.period
            raise InputError(
                f"at={at.isoformat()} is {'before' if step < self.step else 'over ten years after'}"
                f" the latest round, which began at {latest.isoformat()}; check the clock"
            )
        return step

    def advance(self, step: int, at: datetime | None) -> None:
        self.step = step
        if at is not None and self._first is None:
            self._first = self._slot(at) - step

    def _slot(self, at: datetime) -> int:
        if not isinstance(at, datetime) or at != at:  # pandas' NaT is a datetime
            raise InputError(f"at must be a datetime; got {at!r:.60}")
        return ((at if at.tzinfo else at.replace(tzinfo=UTC)) - _EPOCH) // self.period


@saved("agent.Timeline")
class Timeline:
    """Puts contexts that come late and out of order before the forecaster, one a period, in order.

    They are held until a forecast is wanted, so an agent whose contexts are always known pays
    nothing. A period that is still missing by then, with a later one known, is a gap.
    """

    def __init__(self, forecaster: Forecaster | None, period: timedelta) -> None:
        if forecaster is None:
            daily = round(timedelta(days=1) / period)
            forecaster = Seasonal(period=daily if 1 <= daily <= MAX_PERIOD else 1)
        self._forecaster = with_samples(forecaster)
        self._next = 0  # the first step that the forecaster has not been shown
        self._contexts: dict[int, Floats] = {}
        self._covariates: dict[int, Floats] = {}
        self._started = False

    def warm(self, rows: Rows) -> None:
        for context, covariates in rows:
            self._show(context, covariates)

    def start_after(self, periods: int) -> None:
        self._next = -periods

    def expect(self, step: int, covariates: Floats) -> None:
        self._covariates[step] = covariates
        if len(self._covariates) > _BACKLOG:
            del self._covariates[next(iter(self._covariates))]

    def record(self, step: int, context: Floats) -> None:
        if step < self._next:
            return
        self._contexts[step] = context
        if len(self._contexts) >= 2 * _BACKLOG:
            kept = sorted(self._contexts)[-_BACKLOG:]
            if self._started:
                self._show_before(kept[0])
            self._contexts, self._next = {step: self._contexts[step] for step in kept}, kept[0]

    def ahead(self, step: int) -> int | None:
        """Bring the forecaster up to date; how far it must look for `step`, if it can at all."""
        if step - 1 in self._contexts:
            self._show_before(step)
        else:
            newest = max(
                [known for known in self._contexts if known < step], default=self._next - 1
            )
            self._show_before(max(newest + 1, step + 1 - _FURTHEST))
        return step + 1 - self._next if self._started else None

    def samples(self, ahead: int, covariates: Floats | None) -> Floats:
        return self._forecaster.samples(ahead, **given(covariates))

    def points(self, ahead: int, steps: int, covariates: Floats | None) -> Floats:
        return self._forecaster.predict(ahead + steps - 1, **given(covariates))[ahead - 1 :]

    def _show_before(self, end: int) -> None:
        while self._next < end:
            if end - self._next > _LONGEST_REPLAY:
                empty = min([end, *self._contexts]) - self._next
                self._next += max(empty - 1, 0) // _LONGEST_REPLAY * _LONGEST_REPLAY
            self._show(self._contexts.get(self._next), self._covariates.pop(self._next, None))
            self._contexts.pop(self._next, None)
            self._next += 1

    def _show(self, context: Floats | None, covariates: Floats | None) -> None:
        if self._started or context is not None:
            self._forecaster.update(context, **given(covariates))
            self._started = True


def history_rows(history: Any, covariates: Any, scratch: Form) -> tuple[Rows, Any]:
    """Past contexts as checked rows, and the first that is not a gap, as it came."""
    if hasattr(history, "columns"):
        history = [history[row : row + 1] for row in range(len(history))]
    if isinstance(history, list | tuple) and any(map(named_fields, history)):
        fields = [named_fields(row) for row in history]
        if sum(row is None for row in fields) > sum(row is None for row in history):
            raise InputError(
                "some rows of the history have named fields and some not; keep one form"
            )
        whole = [row if row and all(v == v and v is not None for v in row.values()) else None
                 for row in fields]  # fmt: skip
        vectors = [row and scratch.learn(row, scratch.encode(row)) for row in whole]
        if scratch.discrete:
            raise InputError("a context with categories has no forecaster to warm; leave warm out")
        return as_table(vectors, covariates), next(filter(None, whole), None)  # type: ignore[arg-type]
    rows = as_table(history, covariates)
    return rows, next((context for context, _ in rows if context is not None), None)
