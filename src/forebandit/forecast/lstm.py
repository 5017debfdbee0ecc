"""An LSTM trained online with PyTorch."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forebandit.arrays import Floats, Ints
from forebandit.errors import import_extra, whole
from forebandit.forecast.checks import MAX_PERIOD, Checked, as_row, check_steps
from forebandit.state import saved

_SEQUENCE = 12
_BATCH = 32
_LEARNING_RATE = 0.005
_DAYS_KEPT = 56


@saved("forecast.LSTM")
class LSTM(Checked):
    """A one-layer LSTM that takes one Adam step a period, on sequences replayed from its history.

    At each of 12 steps it reads the last value, the values a day and a week before the one to
    come, and the time of day and week. A linear layer over its output and last input forecasts the
    change from the last value, for the least absolute error. It leaves PyTorch's global generator
    and thread count alone. Needs the `lstm` extra.
    """

    def __init__(self, period: int = 24, *, hidden: int = 32, seed: int | None = 0) -> None:
        self.period = whole(period, "period", 1, MAX_PERIOD)
        self.hidden = whole(hidden, "hidden", 1, 1024)
        self._random = np.random.default_rng(None if seed is None else whole(seed, "seed"))
        import_extra("torch", "lstm")
        self._width: int | None = None
        self._past = np.empty((0, 0))  # gaps hold the forecast
        self._seen = np.empty(0, bool)
        self._dropped = self._trained = 0
        # Weights live in NumPy, so that they are saved and copied like any other state.
        self._weights = self._averaged = self._momentum = self._energy = np.empty(0, np.float32)

    def update(self, x: ArrayLike | None) -> None:
        """Take this period's value, or None for a gap."""
        if x is None and self._width is None:
            return
        row = self.predict()[0] if x is None else as_row(x, self._width)
        if self._width is None:
            self._start(len(row))
        excess = int(len(self._past) >= max(_DAYS_KEPT * self.period, 1000))
        self._past = np.vstack([self._past[excess:], row])
        self._seen = np.append(self._seen[excess:], x is not None)
        self._dropped += excess
        if x is not None and len(self._past) > 1:
            self._train()

    def predict(self, steps: int = 1) -> Floats:
        """The next `steps` values, of shape (steps, d)."""
        width = check_steps(steps, self._width)
        torch = import_extra("torch", "lstm")
        known, centre, scale = self._standardised()
        series, weights = np.vstack([known, np.zeros((steps, width))]), self._averaged
        for time in range(len(known), len(series)):
            change = self._network(torch.from_numpy(weights), series, np.array([time]))
            series[time] = series[time - 1] + change.numpy()[0]
        path: Floats = centre + scale * series[len(known) :]
        return path

    def _start(self, width: int) -> None:
        self._width, self._past = width, np.empty((0, width))
        sizes, bound = [math.prod(shape) for shape in self._shapes()], self.hidden**-0.5
        self._weights = self._random.uniform(-bound, bound, sum(sizes)).astype(np.float32)
        self._weights[-sum(sizes[-2:]) :] = 0  # the first forecast is the last value
        self._averaged = self._weights.copy()
        self._momentum, self._energy = np.zeros_like(self._weights), np.zeros_like(self._weights)

    def _shapes(self) -> list[tuple[int, ...]]:
        width, gates = self._past.shape[1], 4 * self.hidden
        recurrent = [(gates, 3 * width + 4), (gates, self.hidden), (gates,), (gates,)]
        return [*recurrent, (self.hidden + 3 * width + 4, width), (width,)]

    def _standardised(self) -> tuple[Floats, Floats, Floats]:
        centre = self._past.mean(axis=0)
        scale = np.abs(self._past - centre).mean(axis=0)
        return (self._past - centre) / np.where(scale > 0, scale, 1), centre, scale

    def _inputs(self, series: Floats, targets: Ints) -> NDArray[np.float32]:
        """Of shape (sequence, targets, features). Reads only what comes before each target."""
        times = np.maximum(targets + np.arange(1 - _SEQUENCE, 1)[:, None], 1)
        day = np.where(times >= self.period, times - self.period, times - 1)
        week = np.where(times >= 7 * self.period, times - 7 * self.period, day)
        angles = (times + self._dropped)[..., None] * (2 * np.pi / self.period) / [1, 7]
        parts = [series[times - 1], series[day], series[week], np.sin(angles), np.cos(angles)]
        return np.concatenate(parts, axis=2, dtype=np.float32)

    def _network(self, weights: Any, series: Floats, targets: Ints) -> Any:
        """The forecast change at each target, as a tensor of shape (targets, d)."""
        torch, shapes = import_extra("torch", "lstm"), self._shapes()
        pieces = weights.split([math.prod(shape) for shape in shapes])
        *recurrent, head, bias = (p.view(shape) for p, shape in zip(pieces, shapes, strict=True))
        rest = weights.new_zeros((1, len(targets), self.hidden))
        inputs = torch.from_numpy(self._inputs(series, targets))
        outputs, _, _ = torch.lstm(
            inputs, (rest, rest), recurrent,
            has_biases=True, num_layers=1, dropout=0.0, train=weights.requires_grad,
            bidirectional=False, batch_first=False,
        )  # fmt: skip
        return torch.cat([outputs[-1], inputs[-1]], dim=1) @ head + bias

    def _train(self) -> None:
        torch, series = import_extra("torch", "lstm"), self._standardised()[0]
        targets = self._random.choice(np.flatnonzero(self._seen[1:]) + 1, _BATCH)
        targets[0] = len(series) - 1
        with torch.inference_mode(False), torch.enable_grad():
            weights = torch.from_numpy(self._weights).requires_grad_()
            change = torch.from_numpy((series[targets] - series[targets - 1]).astype(np.float32))
            (self._network(weights, series, targets) - change).abs().mean().backward()
        gradient = weights.grad.numpy()
        self._trained += 1
        self._momentum += 0.1 * (gradient - self._momentum)
        self._energy += 0.001 * (gradient**2 - self._energy)
        rate = _LEARNING_RATE * math.sqrt(1 - 0.999**self._trained) / (1 - 0.9**self._trained)
        self._weights -= rate * self._momentum / (np.sqrt(self._energy) + 1e-8)
        self._averaged += 0.1 * (self._weights - self._averaged)  # smooths out Adam's jitter
