"""One round as a query rule sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from forebandit.agent.beliefs import View
from forebandit.agent.form import in_range
from forebandit.arrays import Floats
from forebandit.policies import Arm, ModelPolicy, Policy


@dataclass(slots=True)
class Round:
    """Implements `query.Situation`."""

    step: int
    left: float
    rounds_left: float
    price: float
    rng: np.random.Generator
    worth: float
    resting: bool
    _policy: Policy
    _permitted: Sequence[Arm] | None
    _view: View | None  # None without a forecast
    _penalties: Floats | None
    _points: Callable[[int], Floats]

    def rewards(self) -> Floats | None:
        if self._view is None or not self._view.informed:
            return None
        means = self._view.means if self._penalties is None else self._view.means - self._penalties
        return means if self._permitted is None else np.ascontiguousarray(means[:, self._open()])

    def slopes(self, steps: int, top: int) -> Floats | None:
        policy = self._policy
        if self._view is None or not isinstance(policy, ModelPolicy):
            return None
        places, slopes = self._open(), np.empty(steps)
        for step, point in enumerate(in_range(self._points(steps))):
            best = places[np.argsort(-policy.estimate(point).mean[places], kind="stable")[:top]]
            slopes[step] = np.linalg.norm(policy.gradient(point).mean[best], axis=1).mean()
        return slopes

    def _open(self) -> np.ndarray:
        permitted = set(self._permitted or self._policy.arms)
        return np.array([i for i, arm in enumerate(self._policy.arms) if arm in permitted])
