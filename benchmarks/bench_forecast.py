"""Forecast error and calibration on public traces, and the default forecaster's speed."""

import os
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, seconds
from forebandit.arrays import Floats
from forebandit.forecast import Forecaster, Seasonal, make_forecaster, score, warm, with_samples

HOURS = 1440
PEERS = {"seasonal-naive": "seasonal naive", "arima": "ARIMA", "lstm": "LSTM"}


def run() -> Iterator[Row]:
    yield from speed()
    folder = Path(os.environ["FOREBANDIT_TEST_DATA"]) / "hourly"
    traces = {
        path.stem: np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)
        for path in sorted(folder.glob("*.csv"))
    }
    yield from accuracy({name: values[:HOURS] for name, values in traces.items()})
    for name, values in traces.items():
        coverage = 100 * score(Seasonal(), values).coverage
        case = f"90% intervals on all of {name} cover {coverage:.1f}%"
        yield Row(case, "points off 90", abs(coverage - 90), "allowed", 3, target=1)


def accuracy(traces: dict[str, Floats]) -> Iterator[Row]:
    """From a cold start, leaving out the first day."""
    scores = {
        name: [score(make_forecaster(name), values) for values in traces.values()]
        for name in ["seasonal", *PEERS]
    }
    errors = {name: [100 * s.relative_error for s in each] for name, each in scores.items()}
    sizes = [np.abs(values[24:]).mean() for values in traces.values()]
    crps = {
        name: [100 * s.crps / float(size) for s, size in zip(each, sizes, strict=True)]
        for name, each in scores.items()
    }
    unit = "% of mean load"
    for measure, table in {"one-step error": errors, "CRPS": crps}.items():
        case = f"{measure}, mean of {len(traces)} traces' first {HOURS:,} hours"
        ours = statistics.fmean(table["seasonal"])
        for peer, label in PEERS.items():
            yield Row(case, unit, ours, label, statistics.fmean(table[peer]), target=1)
    for number, name in enumerate(traces):
        error, best = min((errors[peer][number], label) for peer, label in PEERS.items())
        ours = errors["seasonal"][number]
        yield Row(f"one-step error, {name}", unit, ours, f"best of the three: {best}", error)


def speed() -> Iterator[Row]:
    """Beside seasonal naive with samples from its errors, the cheapest calibrated baseline."""
    for case, rounds, width, period in [
        ("720 rounds", 720, 1, 24),
        ("7,200 rounds", 7200, 1, 24),
        ("10 dimensions", 1440, 10, 24),
        ("256 dimensions", 720, 256, 24),
        ("5-minute steps", 7200, 1, 288),
    ]:
        series = generated(rounds, width, period)
        ours, theirs = (
            1e6 / rounds * seconds(partial(play, name, period, series))
            for name in ("seasonal", "seasonal-naive")
        )
        yield Row(f"update and samples, {case}", "µs", ours, "seasonal naive", theirs)
    series = generated(720, 1, 24)
    known = np.random.default_rng(1).normal(size=(720, 4))
    plain = 1e6 / 720 * seconds(partial(play, "seasonal", 24, series))
    ours = 1e6 / 720 * seconds(partial(play, "seasonal", 24, series, known))
    yield Row("update and samples, 4 covariates", "µs", ours, "no covariates", plain)
    year = generated(8760, 1, 24)
    yield Row("warm from a year of hours", "ms", 1e3 * seconds(lambda: warm(Seasonal(), year)))
    forecaster: Forecaster = Seasonal()
    warm(forecaster, year)
    yield Row("predict 24 steps", "µs", 1e6 * seconds(lambda: forecaster.predict(24), 101))


def generated(rounds: int, width: int, period: int) -> Floats:
    wave: Floats = 100 + 40 * np.sin(2 * np.pi * np.arange(rounds) / period)
    return wave[:, None] + np.random.default_rng(0).normal(0, 3, (rounds, width))


def play(name: str, period: int, series: Floats, covariates: Floats | None = None) -> None:
    forecaster = with_samples(make_forecaster(name, period))
    forecaster.update(series[0])
    for time in range(1, len(series)):
        known = None if covariates is None else covariates[time]
        forecaster.samples(1, known)
        forecaster.update(series[time], known)
