"""A decision, and the plan that comes before it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from forebandit.agent.beliefs import View
from forebandit.agent.expert import Request
from forebandit.agent.explanation import ArmOutlook, Explanation
from forebandit.agent.form import Form
from forebandit.agent.ledger import Id
from forebandit.arrays import Floats
from forebandit.forecast import band
from forebandit.policies import Arm, Choice
from forebandit.query import Verdict
from forebandit.state import saved


@saved("agent.Plan")
@dataclass
class Plan:
    """A decision that is begun. `request` is what to ask the expert, or None; it is paid for."""

    id: Id
    step: int
    eligible: Sequence[Arm] | None
    known: Floats | None = None  # the context, where it was given
    given: Any = None  # the same as it came, for a policy with no model
    samples: Floats | None = None  # of the free forecast
    point: Floats | None = None  # stands in for the samples' mean where a point is acted on
    request: Request | None = None
    verdict: tuple[bool, str, float | None, float | None] = (False, "", None, None)
    view: View | None = field(default=None, repr=False)  # saves work; never stored

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "view"}

    def centre(self) -> Floats | None:
        """The free forecast as one context."""
        if self.point is not None or self.samples is None:
            return self.point
        return np.asarray(self.samples.sum(axis=0) / len(self.samples))


@dataclass(slots=True)
class Grounds:
    """What a choice rested on, beyond its plan."""

    arms: tuple[Arm, ...]
    form: Form
    in_costs: bool
    guards: list[str]
    acted_on: Floats | None = None  # samples
    view: View | None = None
    answer: Floats | None = None
    failure: str | None = None
    skill: float | None = None


class Decision:
    """The arm to run. Hand `id` back to `Agent.observe` with the outcome."""

    __slots__ = ("_choice", "_grounds", "_plan", "_recorded", "arm", "id", "queried", "step")

    def __init__(
        self, plan: Plan, grounds: Grounds, choice: Choice, recorded: tuple[Arm, float] | None
    ) -> None:
        self.id = plan.id
        self.step = plan.step
        self.arm: Arm = choice.arm if recorded is None else recorded[0]
        self.queried = plan.request is not None
        self._plan, self._grounds, self._choice, self._recorded = plan, grounds, choice, recorded

    @property
    def probability(self) -> float:
        """The chance that this arm had, given the expert's answer and after the guards."""
        return float(self._choice.probability if self._recorded is None else self._recorded[1])

    @property
    def probabilities(self) -> Floats:
        """That chance for every arm, in the order of `agent.arms` at the time."""
        return self._choice.probabilities

    @property
    def forecast(self) -> Any:
        """The free forecast, in the form of a context. None if it was known, or nothing was."""
        centre = self._plan.centre()
        return None if centre is None else self._grounds.form.decode(centre)

    @property
    def context(self) -> Any:
        """What the choice was made for: the known context, the forecast or the corrected answer."""
        samples, form = self._grounds.acted_on, self._grounds.form
        return None if samples is None else form.decode(samples.mean(axis=0))

    def explain(self) -> Explanation:
        plan, grounds, view = self._plan, self._grounds, self._grounds.view
        verdict, chances = Verdict(*plan.verdict), self.probabilities.tolist()
        unknown: list[float | None] = [None] * len(chances)
        informed = view is not None and view.informed
        sign = -1 if grounds.in_costs else 1
        expected = (sign * view.mean).tolist() if view and informed else unknown
        spreads = view.std.tolist() if view and informed else unknown
        ties = [-view.mean] if view and informed else []
        leaders = (grounds.arms[index] for index in np.lexsort([*ties, -self.probabilities])[:2])
        spread = plan.samples is not None and not grounds.form.discrete
        low, high = band(plan.samples) if plan.samples is not None and spread else (None, None)
        return Explanation(
            arm=self.arm,
            probability=self.probability,
            runner_up=next((arm for arm in leaders if arm != self.arm), None),
            measure="cost" if grounds.in_costs else "reward",
            arms=list(map(ArmOutlook, grounds.arms, expected, spreads, chances)),
            context=_plain(self.context),
            forecast=_plain(self.forecast),
            low=self._shown(low),
            high=self._shown(high),
            queried=self.queried,
            query_reason=verdict.reason.format(score=verdict.score, bar=verdict.bar),
            query_value=verdict.score,
            answer=self._shown(grounds.answer),
            expert_failure=grounds.failure,
            expert_skill=grounds.skill,
            prior_trust=None if view is None else view.trust,
            guards=list(grounds.guards),
        )

    def _shown(self, vector: Floats | None) -> Any:
        return None if vector is None else _plain(self._grounds.form.decode(vector))

    def __repr__(self) -> str:
        return f"Decision(id={self.id!r}, arm={self.arm!r}, queried={self.queried})"


def _plain(context: Any) -> Any:
    return context.tolist() if isinstance(context, np.ndarray) else context
