"""What the outcomes say about a prior: its parameters, and how far it can be trusted.

Candidate parameters are scored by absolute error, which with its scale integrated out gives the
posterior weight error^(−n). The formula's estimate and the policy's are then averaged by precision.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from forebandit.agent.form import Form
from forebandit.agent.prior import Prior
from forebandit.arrays import Floats, Ints
from forebandit.jit import lean
from forebandit.models import Outlook
from forebandit.policies import Arm
from forebandit.state import saved

Outcome: TypeAlias = tuple[Floats, Arm, float]  # a context, the arm that ran, and its reward

_CANDIDATES, _ELITE, _DRAWS = 256, 32, 8
_FIRST_REFIT, _LONGEST_WAIT = 8, 128
_SD_PER_ERROR = math.sqrt(math.pi / 2)
_CAUTION = 1.5  # a formula fits worse where it was not fitted
_UNTRIED = 0.25  # the part of the policy's doubt about an arm that no formula removes


@lean
def _score(errors: Floats, arm: int, predictions: Floats, cost: float, cap: float) -> bool:
    """Add each candidate's error to the arm's row and to the last, the total."""
    worst = -1.0
    for guess in predictions:
        if abs(guess - cost) > worst:
            worst = abs(guess - cost)
    for i in range(len(predictions) if worst >= 0.0 else 0):
        error = min(worst if math.isnan(predictions[i]) else abs(predictions[i] - cost), cap)
        errors[arm, i] += error
        errors[-1, i] += error
    return worst >= 0.0


@lean
def _summarise(errors: Floats, counts: Floats, work: Floats, draws: Ints, misfit: Floats) -> None:
    """Fill `draws` with evenly spaced posterior quantiles, and `misfit` with each arm's error."""
    total, count, best = errors[-1], counts[-1], 0
    for i in range(len(total)):
        if total[i] < total[best]:
            best = i
    least, mass = total[best] + 1e-300, 0.0
    limit = least * math.exp(20.0 / (count + 1e-9))
    for i in range(len(total)):
        if total[i] <= limit:
            mass += (least / (total[i] + 1e-300)) ** count
        work[i] = mass
    i = 0
    for draw in range(len(draws)):
        while work[i] < mass * (draw + 0.5) / len(draws):
            i += 1
        draws[draw] = i
    for arm in range(len(misfit)):
        pooled = (errors[arm, best] + total[best] / max(count, 1.0)) / (counts[arm] + 1.0)
        misfit[arm] = _SD_PER_ERROR * pooled


@lean
def _blend(
    costs: Floats, misfit: Floats, tried: Floats, noise: float, means: Floats, mean: Floats,
    std: Floats, caution: float, untried: float,
) -> float:  # fmt: skip
    """Move the policy's beliefs toward the formula's, in place. Returns the mean trust."""
    (draws, samples, arms), all_trust = costs.shape, 0.0
    for arm in range(arms):
        centre = squares = 0.0
        for draw in range(draws):
            level = 0.0
            for sample in range(samples):
                level -= costs[draw, sample, arm] / samples
            step = level - centre
            centre += step / (draw + 1)
            squares += step * (level - centre)
        if not math.isfinite(squares):
            continue
        spread, own = squares / draws, std[arm] ** 2
        wrong = caution**2 * max(misfit[arm] ** 2 - noise**2, 0.0)
        wrong += own * (untried / (1.0 + tried[arm])) ** 2
        trust = (own + spread) / (own + spread + wrong + 1e-300)
        for sample in range(samples):
            reward = 0.0
            for draw in range(draws):
                reward -= costs[draw, sample, arm] / draws
            means[sample, arm] += trust * (reward - means[sample, arm])
        mean[arm] += trust * (centre - mean[arm])
        std[arm] = math.sqrt(trust**2 * (spread + wrong) + (1.0 - trust) ** 2 * own)
        all_trust += trust
    return all_trust / arms


@saved("agent.Evidence")
class Evidence:
    """A prior fitted to outcomes. Per-arm arrays are in the order of `arms`."""

    def __init__(
        self, prior: Prior, form: Form, arms: Sequence[Arm], history: Sequence[Outcome]
    ) -> None:
        self.prior = prior
        self._form = form
        self._rng = np.random.default_rng(0)
        self._positions = self._scattered(_CANDIDATES if prior.parameters else 1)
        self._arms: tuple[Arm, ...] = ()
        self._tried = np.zeros(0)
        self._seen = len(history)
        self.set_arms(arms, history)
        self._tried = self._counts[:-1].copy()

    @property
    def parameters(self) -> dict[str, float]:
        best = self._values[np.argmin(self._errors[-1])]
        return dict(zip(self.prior.parameters, best.tolist(), strict=True))

    def set_arms(self, arms: Sequence[Arm], history: Sequence[Outcome]) -> None:
        tried = dict(zip(self._arms, self._tried, strict=True))
        self._arms, self._tried = tuple(arms), np.array([tried.get(arm, 0.0) for arm in arms])
        self._refit(history)

    def learn(self, history: Sequence[Outcome]) -> None:
        """Take in the last outcome of `history`."""
        context, arm, reward = history[-1]
        index = self._arms.index(arm)
        self._tried[index] += 1
        self._seen += 1
        if self._seen >= self._next_refit:
            self._refit(history)
            return
        costs = self.prior.costs(context[None], (arm,), self._values, self._form)
        if _score(self._errors, index, costs.ravel(), -reward, self._cap):
            self._counts[index] += 1
            self._counts[-1] += 1
            self._draw()

    def blend(self, samples: Floats, outlook: Outlook) -> float:
        """Mix the formula into `outlook`, in place. Returns the trust put in it, from 0 to 1."""
        costs = self.prior.costs(samples, self._arms, self._likely, self._form)
        return _blend(
            costs, self._misfit, self._tried, outlook.noise, outlook.means, outlook.mean,
            outlook.std, _CAUTION, _UNTRIED,
        )  # fmt: skip

    def _draw(self) -> None:
        draws = np.empty(min(_DRAWS, len(self._values)), np.int64)
        _summarise(self._errors, self._counts, np.empty(len(self._values)), draws, self._misfit)
        self._likely = self._values.take(draws, axis=0)

    def _refit(self, history: Sequence[Outcome]) -> None:
        """Judge by recent outcomes alone, and move the candidates toward those that fit."""
        self._rescore(history)
        for _ in range(
            2 * min(len(self.prior.parameters), 4) if len(history) >= _FIRST_REFIT else 0
        ):
            self._breed()
            self._rescore(history)
        self._next_refit = max(self._seen + min(self._seen, _LONGEST_WAIT), _FIRST_REFIT)
        self._misfit = np.zeros(len(self._arms))
        self._draw()

    def _rescore(self, history: Sequence[Outcome]) -> None:
        self._values, self._cap = self.prior.values(self._positions), math.inf
        self._errors = np.zeros((len(self._arms) + 1, len(self._values)))
        self._counts = np.zeros(len(self._arms) + 1)
        groups: dict[Arm, list[Outcome]] = {}
        for outcome in history:
            groups.setdefault(outcome[1], []).append(outcome)
        costs = np.array([-reward for *_, reward in history])
        if len(costs) >= _FIRST_REFIT:  # so that one wild bill cannot discredit the formula
            self._cap = 10 * float(np.median(np.abs(costs - np.median(costs)))) or math.inf
        for index, arm in enumerate(self._arms):
            if arm in groups:
                contexts = np.array([self._form.padded(context) for context, *_ in groups[arm]])
                table = self.prior.costs(contexts, (arm,), self._values, self._form)[:, :, 0]
                for predictions, (*_, reward) in zip(table.T.copy(), groups[arm], strict=True):
                    self._counts[index] += _score(
                        self._errors, index, predictions, -reward, self._cap
                    )
        self._counts[-1] = self._counts.sum()

    def _breed(self) -> None:
        """Keep the best, search around them at every scale, and scatter some afresh."""
        rng, count = self._rng, _CANDIDATES - 3 * _ELITE
        elite = self._positions[np.argsort(self._errors[-1], kind="stable")[:_ELITE]]
        parent, one, other = elite[(_ELITE * rng.random((3, count)) ** 2).astype(int)]
        jitter = rng.normal(size=parent.shape) * 10 ** rng.uniform(-4, -1, (count, 1))
        children = np.clip(parent + rng.random((count, 1)) * (one - other) + jitter, 0, 1)
        self._positions = np.concatenate([elite, children, self._scattered(2 * _ELITE)])

    def _scattered(self, count: int) -> Floats:
        """A Latin hypercube."""
        strata = np.tile(np.arange(count)[:, None], (1, len(self.prior.parameters)))
        strata[:, 1:] = self._rng.permuted(strata[:, 1:], axis=0)
        return (strata + self._rng.random(strata.shape)) / count
