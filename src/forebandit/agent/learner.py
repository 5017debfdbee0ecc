"""The second half of a round: from the parts of an outcome to what is learned."""

from typing import Any

from forebandit.agent.form import plain
from forebandit.agent.guards import check_known
from forebandit.agent.ledger import Entry, Id, digest
from forebandit.agent.parts import Parts
from forebandit.arrays import Floats
from forebandit.contexts import MAX_MAGNITUDE
from forebandit.errors import InputError, finite, whole
from forebandit.policies import Arm, Exp3


def check_parts(
    context: Any = None, cost: Any = None, reward: Any = None, applied: Arm | None = None
) -> None:
    """Refuse a set of parts that no outcome can have, whatever their values."""
    if cost is not None and reward is not None:
        raise InputError("give a cost or a reward, not both; a reward is minus a cost")
    if cost is None and reward is None and context is None and applied is None:
        raise InputError("an outcome needs a context, a cost, a reward or the applied arm")


class Learner(Parts):
    """The base of `Agent`, which adds deciding."""

    def observe(
        self,
        id: Id,
        *,
        context: Any = None,
        cost: float | None = None,
        reward: float | None = None,
        applied: Arm | None = None,
    ) -> None:
        """Record any parts of a decision's outcome, whenever they come.

        The agent learns once it has both the true context and a cost or reward, and credits the
        `applied` arm, which is the chosen one unless you say otherwise by then. A repeat changes
        nothing, and a different value for a part is an error.
        """
        with self._lock:
            entry = self._ledger.find(id, self._clock.step)
            overruled = applied is not None and entry.applied is None and id == self._latest
            self._take(entry, id, context, cost, reward, applied)
            if overruled and entry.ran != entry.arm:
                self._keeper.ran_instead(entry.ran, entry.step)

    def observe_forgotten(
        self,
        step: int,
        arm: Arm,
        probability: float,
        *,
        context: Any = None,
        cost: float | None = None,
        reward: float | None = None,
        applied: Arm | None = None,
    ) -> None:
        """`observe` for a decision that has left `memory`, from your own record of it.

        Nothing is kept, so give all the parts in one call, and only once.
        """
        with self._lock:
            step = whole(step, "step", 0, self._clock.step)
            entry = Entry(step, arm, finite(probability, "the probability", 0, 1))
            self._take(entry, step, context, cost, reward, applied)

    def check_outcome(
        self,
        id: Id,
        *,
        context: Any = None,
        cost: float | None = None,
        reward: float | None = None,
        applied: Arm | None = None,
    ) -> None:
        """Raise as `observe` would, and change nothing."""
        with self._lock:
            entry = self._ledger.find(id, self._clock.step)
            self._checked_outcome(entry, id, context, cost, reward, applied)

    def _take(
        self, entry: Entry, id: Id, context: Any, cost: Any, reward: Any, applied: Arm | None
    ) -> None:
        vector, value = self._checked_outcome(entry, id, context, cost, reward, applied)
        if applied is not None:
            entry.applied = applied
        if vector is not None and entry.digest is None:
            vector = self._form.learn(context, vector)
            self._context_came(entry, vector)
            if not entry.learned:
                entry.context, entry.given = vector, None if self._beliefs else plain(context)
        if value is not None and entry.reward is None:
            entry.reward, self._in_costs = value, cost is not None
            blind = entry.context is None and self._form.width is None
            if blind and self._beliefs and entry.ran in self.arms:
                self._beliefs.learn_blind(entry.ran, value)
        ready = entry.context is not None or type(self._policy) is Exp3
        if ready and entry.reward is not None and not entry.learned:
            self._learn(entry, entry.reward)

    def _checked_outcome(
        self, entry: Entry, id: Id, context: Any, cost: Any, reward: Any, applied: Arm | None
    ) -> tuple[Floats | None, float | None]:
        check_parts(context, cost, reward, applied)
        if cost is not None:
            reward = -finite(cost, "the cost", -MAX_MAGNITUDE, MAX_MAGNITUDE)
            if self._beliefs is None:  # such a policy may declare a range
                self._policy.check_reward(reward)
        elif reward is not None:
            reward = self._policy.check_reward(reward)
        own = isinstance(applied, str | int) and applied in (entry.arm, entry.applied)
        if applied is not None and not own:  # its own may have been removed since
            check_known([applied], self.arms, "applied")
        vector = None if context is None else self._checked(context)
        entry.check(id, vector, reward, applied)
        return vector, reward

    def _context_came(self, entry: Entry, context: Floats) -> None:
        entry.digest = digest(context)
        if self._discrete:
            self._recent.append(context)
        self._show_forecaster(entry.step, context)
        if entry.query is not None and len(entry.query[1]) == len(context):
            self._reputation.check(*entry.query, context)
        entry.query = None

    def _show_forecaster(self, step: int, context: Floats) -> None:
        if (numbers := self._form.numbers(context)) is not None:
            self._timeline.record(step, numbers)

    def _learn(self, entry: Entry, reward: float) -> None:
        arm, context = entry.ran, entry.context
        if context is not None and entry.digest is None:
            self._context_came(entry, context)
        if arm in self._policy.arms:  # it may have been removed since
            if self._beliefs is not None and context is not None:
                self._beliefs.learn(self._form.padded(context), arm, reward)
            else:
                chance = entry.probability if arm == entry.arm else 1.0  # forced, so not random
                self._policy.learn_one(entry.given, arm, reward, chance)
        entry.applied, entry.learned = arm, True
        entry.context = entry.given = entry.probability = None
