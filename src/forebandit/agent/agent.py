"""The round loop: forecast, perhaps ask, choose, and later learn."""

import copy
import logging
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from forebandit.agent.beliefs import View
from forebandit.agent.decision import Decision, Grounds, Plan
from forebandit.agent.expert import Request, consult
from forebandit.agent.form import in_range, plain
from forebandit.agent.guards import arm_list, check_known
from forebandit.agent.learner import Learner
from forebandit.agent.ledger import Entry, Id
from forebandit.agent.reputation import is_startling
from forebandit.agent.situation import Round
from forebandit.arrays import Floats
from forebandit.errors import InputError, finite
from forebandit.policies import Arm, Choice, Exp3
from forebandit.state import saved

_log = logging.getLogger("forebandit")


@saved("agent.Agent")
class Agent(Learner):
    """Chooses an arm before the context is known, and may buy a better guess from an expert.

    Every method may be called from several threads. The expert is called outside the lock, so a
    slow one holds up only its own decision. To save an agent that other threads are using, hold
    `agent.lock`. A call that raises `InputError` has changed nothing.

    >>> import forebandit as fb
    >>> loads = [10.0, 30.0, 12.0, 28.0] * 50
    >>> agent = Agent(["small", "large"], expert=fb.SimulatedExpert(loads),
    ...               budget=fb.Budget(20, rounds=200), seed=0)
    >>> for load in loads:
    ...     decision = agent.decide()
    ...     cost = load / 10 if decision.arm == "small" else 2.0
    ...     agent.observe(decision.id, context=load, cost=cost)
    >>> agent.decide(context=10.0).arm, agent.decide(context=30.0).arm, agent.spent <= 20
    ('small', 'large', True)
    """

    def decide(
        self,
        *,
        at: datetime | None = None,
        context: Any = None,
        eligible: Iterable[Arm] | None = None,
        covariates: Any = None,
        id: Id | None = None,
    ) -> Decision:
        """Choose an arm for the next period, or for the one that holds the time `at`.

        Give `context` if it is known already, `eligible` to limit this choice, and `covariates`
        for numbers known ahead that help the forecast.
        """
        plan = self.begin(at=at, context=context, eligible=eligible, covariates=covariates, id=id)
        if plan.request is None:
            return self.finish(plan)
        answer, failure = self.consult(plan.request)
        return self.finish(plan, answer, failure=failure)

    def begin(
        self,
        *,
        at: datetime | None = None,
        context: Any = None,
        eligible: Iterable[Arm] | None = None,
        covariates: Any = None,
        id: Id | None = None,
        ask: bool | None = None,
    ) -> Plan:
        """The first half of `decide`: forecast, and pay for a query if there is to be one.

        `ask` overrules the query rule, for replaying a journal. It cannot overrule the budget.
        """
        with self._lock:
            step, id, arms = self._clock.step_at(at), self._ledger.new_id(id), self._policy.arms
            if eligible is not None:
                check_known(eligible := arm_list(eligible, "eligible"), arms, "eligible")
                eligible = tuple(dict.fromkeys(eligible))
            permitted, _ = self._keeper.permitted(arms, eligible, step)
            if ask and self._account.left(step) < 1:
                raise InputError("the budget has no query left, so ask=True cannot be obeyed")
            known_ahead = None if covariates is None else self._checked_covariates(covariates)
            plan = Plan(id, step, eligible)
            context = () if context is None and self._form.width == 0 else context
            vector = None if context is None else self._checked(context)
            if self._clock.step < 0:
                self._timeline.start_after(self._clock.lead_in(at))
            if vector is None:
                self._forecast(plan, known_ahead)
            else:
                plan.known = self._form.learn(context, vector)
                plan.given = None if self._beliefs else plain(context)
                self._show_forecaster(step, plan.known)
            self._judge(plan, permitted, known_ahead)
            if known_ahead is not None:
                self._timeline.expect(step, self._covariates.learn(covariates))
            self._clock.advance(step, at)
            if ask is not None and ask != plan.verdict[0]:
                plan.verdict = (ask, "the caller overruled the query rule", None, None)
            if plan.verdict[0]:
                centre = plan.centre()
                guess = None if centre is None else self._form.decode(centre)
                plan.request = Request(step, id, at, guess)
            self._account.record(step, plan.request is not None)
            self._ledger.open(id, Entry(step, context=plan.known, given=plan.given))
            return plan

    def consult(self, request: Request) -> tuple[Any, str | None]:
        """Call the expert: its answer, or None and why it failed. The agent does not change."""
        if (expert := self._expert) is None:
            return None, "there is no expert"
        answer, failure = consult(expert, request, self._timeout)
        if failure is not None:
            _log.warning("the expert failed in round %d: %r", request.step, failure)
        return answer, failure

    def finish(
        self,
        plan: Plan,
        answer: Any = None,
        recorded: tuple[Arm, float] | None = None,
        failure: str | None = None,
    ) -> Decision:
        """The second half of `decide`: choose, given the expert's answer or None.

        `recorded` is an (arm, probability) from a journal, which replaces the choice.
        """
        with self._lock:
            entry, arms = self._ledger.entries.get(plan.id), self._policy.arms
            if entry is not None and entry.arm is not None:
                raise InputError(f"decision {plan.id!r} is finished already; begin another")
            if recorded is not None:
                check_known([recorded[0]], arms, "the recorded choice")
                recorded = recorded[0], finite(recorded[1], "the recorded probability", 0, 1)
            eligible = plan.eligible and [arm for arm in plan.eligible if arm in arms]
            if eligible is not None and not eligible:
                raise InputError("every eligible arm has been removed since; begin again")
            permitted, acted = self._keeper.permitted(arms, eligible, plan.step)
            grounds = Grounds(arms, self._form, self._in_costs, acted, self._acted_on(plan))
            view, entry = plan.view, entry or Entry(plan.step)
            if plan.request is not None:
                self._hear(plan, entry, grounds, answer, failure)
                view = view if grounds.answer is None else None
            choice = self._choose(plan, grounds, view, permitted)
            decision = Decision(plan, grounds, choice, recorded)
            entry.arm = decision.arm
            if self._beliefs is None:
                entry.probability = min(decision.probability, 1.0)
            if self._keeper.guards.switching_cost and grounds.view and grounds.view.informed:
                self._keeper.stayed(grounds.view.mean, arms.index(decision.arm))
            self._keeper.chose(decision.arm, plan.step)
            self._latest = plan.id
            return decision

    def _forecast(self, plan: Plan, covariates: Floats | None) -> None:
        plan.samples = self._timeline.samples(plan.step, covariates)
        pointed = self._paper or self._beliefs is None
        if pointed and (points := self._timeline.points(plan.step, 1, covariates)) is not None:
            plan.point = points[0]
        if self._recent:
            self._resample(plan, np.array([self._form.padded(each) for each in self._recent]))

    def _resample(self, plan: Plan, seen: Floats) -> None:
        """Make the forecast from contexts that can occur: those `seen` lately."""
        numbers, centre = plan.samples, plan.centre()
        plan.samples, plan.point = seen, seen[-1].copy()
        if numbers is None or centre is None:
            return
        if self._beliefs is None:  # such a policy may keep a table of contexts
            apart = np.abs(seen[::-1, : len(centre)] - centre).sum(axis=1)
            plan.point = seen[-1 - np.argmin(apart)]
        else:  # the stride, a prime, keeps the categories' order apart from the quantiles'
            plan.samples = seen[np.arange(len(numbers)) * 53 % len(seen)]
            plan.samples[:, : len(centre)], plan.point[: len(centre)] = numbers, centre

    def _acted_on(self, plan: Plan) -> Floats | None:
        if plan.known is not None:
            return self._form.padded(plan.known)[None]
        if plan.point is not None and (self._paper or self._beliefs is None):
            return self._form.padded(plan.point)[None]
        return None if plan.samples is None else self._form.padded(plan.samples)

    def _judge(self, plan: Plan, permitted: Sequence[Arm] | None, known: Floats | None) -> None:
        step, account, reputation = plan.step, self._account, self._reputation
        if plan.known is not None:
            reason = "the context was known"
        elif self._expert is None:
            reason = "there is none"
        elif len(permitted or self._policy.arms) == 1:
            reason = "only one arm could be chosen"
        else:
            left, samples = account.left(step), self._acted_on(plan)
            if self._beliefs and self._query.needs_model and samples is not None:
                plan.view = self._beliefs.view(samples)

            def points(steps: int) -> Floats:
                path = None if self._form.discrete else self._timeline.points(step, steps, known)
                if path is None:
                    return np.tile(self._form.padded(np.asarray(plan.centre())), (steps, 1))
                return path

            verdict = self._query.judge(
                Round(
                    step, left, account.rounds_left(step), account.budget.price, self._rng,
                    reputation.worth(step), step < reputation.rest_until, self._policy, permitted,
                    plan.view, self._keeper.penalties(self._policy.arms), points,
                )
            )  # fmt: skip
            if left >= 1:
                plan.verdict = bool(verdict.ask), verdict.reason, verdict.score, verdict.bar
                return
            reason = "the budget has no query left"
        plan.verdict = (False, reason, None, None)

    def _hear(
        self, plan: Plan, entry: Entry, grounds: Grounds, answer: Any, failure: str | None
    ) -> None:
        vector, failure = None, failure or "it gave no answer"
        # A noisy answer may lie where no true context can, and the prior has to bear that.
        lenient = self._beliefs is not None and self._form.width is not None
        try:
            if answer is not None:
                vector = (
                    self._form.encode(answer, unnamed=True) if lenient else self._checked(answer)
                )
        except Exception as error:  # EXP4's own experts see the answer, and may raise anything
            failure = f"its answer was not a context: {error}"
            _log.warning("the expert failed in round %d: %r", plan.step, failure)
        self._reputation.attended(plan.step, vector is not None)
        if vector is None:
            grounds.failure = failure
            return
        first = self._form.width is None
        if first:  # only a true context may fix the form, or one junk answer would bar them all
            grounds.form = copy.deepcopy(self._form)
        if not lenient:
            vector = grounds.form.learn(answer, vector)
        grounds.answer, grounds.acted_on, free = vector, vector[None], plan.samples
        if not (self._paper or self._discrete or (first and grounds.form.named)):
            if free is None:
                entry.query = vector, vector, False
            else:
                entry.query = free.sum(axis=0) / len(free), vector, is_startling(free, vector)
                grounds.acted_on = self._reputation.combine(free, *entry.query[1:])

    def _choose(
        self, plan: Plan, grounds: Grounds, view: View | None, permitted: Sequence[Arm] | None
    ) -> Choice:
        policy, keeper, samples = self._policy, self._keeper, grounds.acted_on
        grounds.skill = self._reputation.skill if self._reputation.checked else None
        if (beliefs := self._beliefs) is None:
            if samples is not None:
                if (x := plan.given) is None:
                    x = grounds.form.decode(in_range(samples.sum(axis=0) / len(samples)))
                return policy.choose(x, permitted)
            if type(policy) is not Exp3:  # nothing to go on yet, so any arm will do
                policy = Exp3(policy.arms, seed=int(self._rng.integers(2**32)))
            return policy.choose(None, permitted)
        if view is None or view.version != beliefs.version:
            view = beliefs.view(samples)
        grounds.view, mean = view, view.mean
        if not keeper.guards.needs_model:
            return beliefs.choose(mean, view.std, permitted)
        within = keeper.capped(policy.arms, permitted, mean if view.informed else None)
        if within is not permitted:
            grounds.guards.append("exploration_cap")
        if (penalties := keeper.penalties(policy.arms)) is not None:
            mean = mean - penalties
            if len(within or policy.arms) > 1:
                grounds.guards.append("switching_cost")
        return beliefs.choose(mean, view.std, within)
