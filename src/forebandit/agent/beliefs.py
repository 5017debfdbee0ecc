"""What reward the agent expects: the policy's model, blended with the prior where there is one."""

import functools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from forebandit.agent.evidence import Evidence, Outcome
from forebandit.agent.form import Form, in_range, plain
from forebandit.agent.prior import Prior
from forebandit.arrays import Floats, Ints
from forebandit.errors import InputError
from forebandit.policies import Arm, Choice, LinearThompson, ModelPolicy
from forebandit.state import saved

_REMEMBERED = 256
_SAMPLES = 11  # of a forecast's; more take longer and do not lower regret


@functools.cache
def _spaced(count: int) -> Ints:
    return ((np.arange(_SAMPLES) + 0.5) * count / _SAMPLES).astype(np.int64)


@dataclass(slots=True)
class View:
    """Each arm's reward under one distribution of the context."""

    means: Floats  # (samples, arms)
    mean: Floats
    std: Floats
    informed: bool  # False while these are placeholders
    trust: float | None  # in the prior
    version: int  # of the beliefs


@saved("agent.Beliefs")
class Beliefs:
    """Stands between the agent and a policy that has a reward model."""

    def __init__(self, policy: ModelPolicy, form: Form) -> None:
        self._policy = policy
        self._form = form
        self.evidence: Evidence | None = None
        self.version = 0
        self._history: deque[Outcome] = deque(maxlen=_REMEMBERED)
        self._blind: ModelPolicy | None = None  # learns while no context has ever been seen

    def _is_sound(self) -> bool:
        return self.evidence is None or self.evidence._arms == self._policy.arms

    def set_prior(self, prior: Prior | None) -> None:
        """Take a new prior, and judge it by the outcomes that are remembered."""
        arms, form = self._policy.arms, self._form
        if prior is not None:
            prior.check_arms(arms)
            if self._history:
                prior.check_context(self._history[-1][0])
                prior.try_out(form.decode(self._history[-1][0]), arms)
        self.evidence = None if prior is None else Evidence(prior, form, arms, self._history)
        self.version += 1

    def check(self, context: Any, vector: Floats) -> None:
        """Raise if the prior cannot take this context."""
        if self.evidence is not None:
            self.evidence.prior.check_context(vector)
            if not self._history:
                self.evidence.prior.try_out(plain(context), self._policy.arms)

    def view(self, samples: Floats | None) -> View:
        if samples is None or (self._blind is not None and self._form.width is None):
            return self._blind_view()
        if len(samples) > _SAMPLES:
            samples = samples.take(_spaced(len(samples)), axis=0)
        try:
            outlook = self._policy.outlook(samples)
        except InputError:  # so rare that clipping every forecast is not worth its time
            if not np.isfinite(samples).all():
                raise
            outlook = self._policy.outlook(samples := in_range(samples))
        trust = None if self.evidence is None else self.evidence.blend(samples, outlook)
        informed = trust is not None or bool(self._history) or self._policy.observations > 0
        return View(outlook.means, outlook.mean, outlook.std, informed, trust, self.version)

    def choose(self, mean: Floats, std: Floats, permitted: Sequence[Arm] | None) -> Choice:
        if self.evidence is not None:
            std = self.evidence.audited(mean, std)
        return self._policy.choose_from(mean, std, permitted, retry=self.evidence is None)

    def learn(self, context: Floats, arm: Arm, reward: float) -> None:
        self._policy.learn_one(context, arm, reward)
        self._history.append((context, arm, reward))
        if self.evidence is not None:
            self.evidence.learn(self._history)
        self._blind = None
        self.version += 1

    def learn_blind(self, arm: Arm, reward: float) -> None:
        """Take a reward from a user who may never send a context."""
        self._blind = self._blind or LinearThompson(self._policy.arms, seed=0)
        self._blind.learn_one(None, arm, reward)
        self.version += 1

    def arm_added(self, arm: Arm) -> None:
        if self._blind is not None:
            self._blind.add_arm(arm)
        self._arms_changed()

    def arm_removed(self, arm: Arm) -> None:
        if self._blind is not None:
            self._blind.remove_arm(arm)
        self._arms_changed()

    def _arms_changed(self) -> None:
        arms = set(self._policy.arms)
        self._history = deque((each for each in self._history if each[1] in arms), _REMEMBERED)
        if self.evidence is not None:
            self.evidence.set_arms(self._policy.arms, self._history)
        self.version += 1

    def _blind_view(self) -> View:
        if self._blind is None:
            zeros = np.zeros(len(self._policy.arms))
            return View(zeros[None], zeros, zeros + 1, False, None, self.version)
        estimate = self._blind.estimate(None)
        return View(estimate.mean[None], estimate.mean, estimate.std, True, None, self.version)
