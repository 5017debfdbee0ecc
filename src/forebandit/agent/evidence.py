"""What the outcomes say about a prior: its parameters, and how far it can be trusted."""

from collections.abc import Sequence

import numpy as np

from forebandit.agent.form import Form
from forebandit.agent.prior import Prior
from forebandit.arrays import Floats
from forebandit.policies import Arm
from forebandit.state import saved

CANDIDATES = 512


@saved("agent.Evidence")
class Evidence:
    def __init__(self, prior: Prior) -> None:
        self.prior = prior
        rng = np.random.default_rng(0)
        positions = (np.arange(CANDIDATES)[:, None] + 0.5) / CANDIDATES
        self._values = prior.values(
            rng.permuted(positions.repeat(len(prior.parameters), 1), axis=0)
        )
        self._errors = np.zeros(CANDIDATES)
        self._count = 0.0
        self._likely = self._values[:8]
        self._misfit = 0.0

    @property
    def parameters(self) -> dict[str, float]:
        best = self._values[np.argmin(self._errors)]
        return dict(zip(self.prior.parameters, best.tolist(), strict=True))

    def check(self, context: object, vector: Floats, arms: Sequence[Arm]) -> None:
        self.prior.check_context(vector)

    def predictions(self, context: Floats, arm: Arm, form: Form) -> Floats:
        return self.prior.costs(context[None], (arm,), self._values, form)[:, 0, 0]

    def learn(self, predictions: Floats, cost: float) -> None:
        self._errors += np.nan_to_num(np.abs(predictions - cost))
        self._count += 1
        weights = np.cumsum(((self._errors.min() + 1e-12) / (self._errors + 1e-12)) ** self._count)
        self._likely = self._values[
            np.searchsorted(weights, weights[-1] * (np.arange(8) + 0.5) / 8)
        ]
        self._misfit = 1.25 * float(self._errors.min()) / self._count

    def blend(
        self, samples: Floats, arms: Sequence[Arm], form: Form, means: Floats, std: Floats,
        noise: float,
    ) -> tuple[Floats, Floats, Floats, float]:  # fmt: skip
        table = -self.prior.costs(samples, arms, self._likely, form)
        doubt = table.mean(1).var(0) + max(self._misfit**2 - noise**2, 0) + 1e-12
        trust = np.nan_to_num(std**2 / (std**2 + doubt))
        means = means + trust * np.nan_to_num(table.mean(0) - means)
        return means, means.mean(0), std * np.sqrt(1 - trust), float(trust.mean())
