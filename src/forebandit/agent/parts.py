"""What an agent is made of, and what can be seen and changed between rounds."""

import copy
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from forebandit.agent import options
from forebandit.agent.beliefs import Beliefs
from forebandit.agent.clock import Clock
from forebandit.agent.expert import Expert
from forebandit.agent.form import Form, plain
from forebandit.agent.guards import Guards, Keeper
from forebandit.agent.history import history_rows, refuse_categories
from forebandit.agent.ledger import Id, Ledger, State
from forebandit.agent.prior import Prior
from forebandit.agent.reputation import Reputation
from forebandit.agent.timeline import Timeline
from forebandit.arrays import Floats
from forebandit.contexts import Encoder
from forebandit.errors import InputError, finite, whole
from forebandit.forecast import Forecaster
from forebandit.models import Estimate
from forebandit.policies import Arm, ContextualExp3, ModelPolicy, Policy
from forebandit.query import Budget, Rule
from forebandit.query.budget import Account

_RECENT = 48  # contexts that stand as the forecast where contexts are discrete


class Parts:
    """The base of `Learner` and `Agent`, which add the two halves of a round."""

    def __init__(
        self,
        arms: int | Iterable[Arm],
        *,
        expert: Expert | None = None,
        budget: Budget | str | None = None,
        policy: Policy | str | None = None,
        forecaster: Forecaster | str | None = None,
        query: Rule | str | None = None,
        prior: Prior | Callable[..., Any] | None = None,
        guards: Guards | None = None,
        seed: int | None = None,
        period: timedelta = timedelta(hours=1),
        paper: bool = False,
        timeout: float | None = None,
        memory: int = 10_000,
        expiry: timedelta | None = None,
    ) -> None:
        """Put an agent together. It takes over the policy and the forecaster that it is given.

        Args:
            arms: A list of names, or a count for arms 0..n−1.
            expert: Called with a `Request`; returns a context, or None. It may raise.
            budget: A `Budget`, or text such as "10%" or "10/day". Without one there is no limit.
            policy: A policy or its name. By default kernel-thompson.
            forecaster: A forecaster or its name. By default seasonal.
            query: A rule or its name. By default value; random for a policy with no model.
            prior: A `Prior`, or a function (x, arm) -> cost.
            guards: Limits on the choice.
            seed: Makes the run repeatable. A policy that you build has its own.
            period: The length of a round.
            paper: Act on a point forecast, take the expert at its word, and default to window.
            timeout: Seconds to wait for the expert, which then runs in a thread of its own.
            memory: How many of the latest decisions can still take an outcome.
            expiry: How long a decision can take one.
        """
        self._lock = threading.RLock()
        seed = None if seed is None else whole(seed, "seed")
        self._policy = policy = options.checked_policy(arms, policy, seed)
        self._paper = bool(paper)
        self._query = options.checked_rule(query, policy, self._paper)
        self._rng = np.random.default_rng(None if seed is None else [seed, 1])
        self._clock = Clock(period)
        self._timeline = Timeline(forecaster, period)
        self._beliefs: Beliefs | None = None
        if isinstance(policy, ModelPolicy):
            self._form = Form(policy.encoder)
            self._beliefs = Beliefs(policy, self._form)
        else:
            self._form = Form(Encoder(), matrices=True)
        self._covariates = Encoder()
        self._recent: deque[Floats] = deque(maxlen=_RECENT)
        self._account = Account(options.checked_budget(budget, period))
        self._keeper = Keeper(options.checked_guards(guards, policy))
        self._reputation = Reputation()
        self._ledger = Ledger(1, None)
        self._timeout = None if timeout is None else finite(timeout, "timeout", 0, 1e6, above=True)
        self._latest: Id | None = None
        self._in_costs = prior is not None
        self.expert, self.prior, self.memory, self.expiry = expert, prior, memory, expiry

    @property
    def arms(self) -> tuple[Arm, ...]:
        return self._policy.arms

    @property
    def policy(self) -> Policy:
        return self._policy

    @property
    def lock(self) -> AbstractContextManager[Any]:
        """While a thread holds this, no other can change the agent."""
        return self._lock

    @property
    def paper(self) -> bool:
        return self._paper

    @property
    def current(self) -> Arm | None:
        """The arm that is running: the latest chosen, or applied in its place."""
        return self._keeper.current

    @property
    def spent(self) -> int:
        """Queries made, answered or not."""
        return self._account.spent

    @property
    def remaining(self) -> float:
        """Queries open to the next round. Infinite without a limit."""
        with self._lock:
            return self._account.left(self._clock.step + 1)

    @property
    def pending(self) -> list[Id]:
        """The decisions that still await part of their outcome, oldest first."""
        with self._lock:
            return [id for id in self._ledger.entries if self.state(id) == "pending"]

    def state(self, id: Id) -> State | None:
        """Where a decision stands. None if it was never made, or is no longer remembered."""
        with self._lock:
            return self._ledger.state(id, self._clock.step)

    @property
    def expert(self) -> Expert | None:
        return self._expert

    @expert.setter
    def expert(self, expert: Expert | None) -> None:
        if expert is not None and not callable(expert):
            raise InputError(f"expert must be a function of a request; got {expert!r:.60}")
        self._expert = expert

    @property
    def budget(self) -> Budget:
        """Setting it keeps what has been spent."""
        return self._account.budget

    @budget.setter
    def budget(self, budget: Budget | str | None) -> None:
        with self._lock:
            self._account.change(options.checked_budget(budget, self._clock.period))

    @property
    def guards(self) -> Guards:
        return self._keeper.guards

    @guards.setter
    def guards(self, guards: Guards | None) -> None:
        with self._lock:
            self._keeper.guards = options.checked_guards(guards, self._policy)
            if self._keeper.current is None:
                self._keeper.current = self.guards.baseline

    @property
    def prior(self) -> Prior | None:
        """Setting it keeps what has been learned, and fits the new one to recent outcomes."""
        evidence = self._beliefs and self._beliefs.evidence
        return evidence.prior if evidence else None

    @prior.setter
    def prior(self, prior: Prior | Callable[..., Any] | None) -> None:
        if prior is not None:
            options.require_model(self._policy, "a prior", "no prior")
            prior = prior if isinstance(prior, Prior) else Prior(prior)
        with self._lock:
            if self._beliefs is not None:
                self._beliefs.set_prior(prior)

    @property
    def prior_parameters(self) -> dict[str, float]:
        """The values of the prior's unknowns that fit best so far."""
        with self._lock:
            evidence = self._beliefs and self._beliefs.evidence
            return evidence.parameters if evidence else {}

    @property
    def memory(self) -> int:
        return self._ledger.memory

    @memory.setter
    def memory(self, memory: int) -> None:
        self._ledger.memory = whole(memory, "memory", 1)

    @property
    def expiry(self) -> timedelta | None:
        return None if self._ledger.expiry is None else self._ledger.expiry * self._clock.period

    @expiry.setter
    def expiry(self, expiry: timedelta | None) -> None:
        if expiry is not None and not (isinstance(expiry, timedelta) and expiry > timedelta(0)):
            raise InputError(f"expiry must be a timedelta above zero; got {expiry!r:.60}")
        self._ledger.expiry = None if expiry is None else expiry / self._clock.period

    def estimate(self, x: Any = None) -> Estimate:
        """Each arm's expected reward at `x`, prior included. A cost is minus that."""
        with self._lock:
            if self._beliefs is None:
                return self._policy.estimate(x)
            blind = x is None and self._form.width is None
            view = self._beliefs.view(None if blind else self._checked(x)[None])
            return Estimate(view.mean, view.std)

    def warm(self, history: Any, *, end: datetime | None = None, covariates: Any = None) -> None:
        """Show the forecaster past contexts, one a period, oldest first. None or NaN is a gap.

        They are taken to lead straight up to the first decision. If time passes in between, give
        the `end` of the last one's period here, and `at=` there.
        """
        with self._lock:
            if self._clock.step >= 0:
                raise InputError("warm comes before the first decision; use observe from then on")
            known = copy.deepcopy(self._covariates)
            rows, last = history_rows(history, covariates, copy.deepcopy(self._form), Form(known))
            vector = None if last is None else self._checked(last)
            self._timeline.check(rows)
            self._clock.history_ends(end)
            self._timeline.warm(rows)
            self._covariates = known
            if vector is not None:
                vector = self._form.learn(last, vector)
                self._recent.extend([vector] if self._discrete else [])

    def add_arm(self, arm: Arm, features: Any = None) -> None:
        with self._lock:
            self._policy.add_arm(arm, features)
            self._keeper.forget_losses()
            if self._beliefs is not None:
                self._beliefs.arm_added(arm)

    def remove_arm(self, arm: Arm) -> None:
        """Outcomes that still come for it are accepted, and teach nothing."""
        with self._lock:
            if arm in self.guards.named():
                raise InputError(f"a guard names the arm {arm!r}; change the guards first")
            self._policy.remove_arm(arm)
            self._keeper.forget_losses()
            if self._beliefs is not None:
                self._beliefs.arm_removed(arm)

    @property
    def _discrete(self) -> bool:
        return type(self._policy) is ContextualExp3 or self._form.discrete

    def _checked(self, context: Any) -> Floats:
        """The vector of a context that every part will accept. Changes nothing."""
        vector = self._form.encode(context)
        if self._beliefs is None:
            self._policy.estimate(plain(context))
        else:
            self._beliefs.check(context, vector)
        return vector

    def _checked_covariates(self, covariates: Any) -> Floats:
        """Changes nothing. One that the forecaster refused later would block every forecast."""
        vector = self._covariates.encode(covariates)
        refuse_categories(covariates)
        self._timeline.check([(None, vector)])
        return vector

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
