"""Is switching types worth it?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from forebandit.lab.intervals import Interval
from forebandit.lab.outcomes import Outcome

if TYPE_CHECKING:
    from forebandit.lab.backtesting import Backtest

_NOT_ON_OFFER = ("true-context", "best-fixed")  # one ignores the budget; the other is the bar
_ROUNDING = 1e-9
_SMALL_SAVING = 0.01
FEWEST_DAYS, _FEWEST_ROUNDS = 14, 100
_MANY_GAPS = 0.1


@dataclass(frozen=True)
class Verdict:
    """`strategy` is the one to run, or None where the advice is to stay on `best_type`."""

    action: Literal["switch", "pin"]
    strategy: str | None
    best_type: str
    sentence: str
    remarks: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "action": self.action,
            "strategy": self.strategy,
            "type": self.best_type,
            "sentence": self.sentence,
            "remarks": list(self.remarks),
        }


def is_sure(saving: Interval, cost: float) -> bool:
    """Whether the whole interval of a saving on `cost` is above 0, by more than rounding."""
    return saving.low > _ROUNDING * cost


def type_to_beat(result: "Backtest") -> tuple[str, Outcome]:
    """The best fixed type, or the current one where that is not allowed and yet cheaper."""
    fixed, current = result.strategies["best-fixed"], result.current
    if current is not None and current.cost.value < fixed.cost.value:
        return str(result.current_type), current
    return result.best_type, fixed


def judge(result: "Backtest") -> Verdict:
    """Switch only if a strategy's whole interval of savings on the best fixed type is above 0."""
    (fixed_type, fixed), current = type_to_beat(result), result.current
    savings = {
        name: outcome.saving(fixed)
        for name, outcome in result.strategies.items()
        if name not in _NOT_ON_OFFER
    }
    lows = {name: saving.low for name, saving in savings.items()}
    winners = [name for name, saving in savings.items() if is_sure(saving, fixed.cost.value)]
    winner = "value" if "value" in winners else max(winners, key=lows.__getitem__, default=None)
    short = result.rounds < max(FEWEST_DAYS * fixed.rounds_a_day, _FEWEST_ROUNDS)
    if winner is None:
        doubt = ", but there is too little data to be sure" if short else ""
        sentence = (
            f"Pin this type, {fixed_type}: no adaptive strategy beat it beyond the 95% "
            f"interval{doubt}."
        )
        remarks = _about_staying(result, fixed)
    else:
        advised = result.strategies[winner]
        needs_prior = winner == "value" and lows.get("value-no-prior", np.inf) <= 0
        small = advised.saving(fixed).value < _SMALL_SAVING * fixed.cost.value
        worth = "may be worth it" if short or needs_prior or small else "is worth it"
        dearer = ", though its bill was higher" if advised.bill.value > fixed.bill.value else ""
        sentence = (
            f"Switching types {worth}: the {winner} strategy cost "
            f"{_against(advised, fixed)} than the best fixed type, {fixed_type}{dearer}."
        )
        remarks = _about_switching(result, winner, fixed, needs_prior)
        if small:
            remarks.append("A saving under 1% may not repay the work of automating it.")
    if current is not None and result.current_type != fixed_type:
        advised = result.strategies[winner or "best-fixed"]
        remarks.insert(
            0,
            f"Against your current type, {result.current_type}, it cost "
            f"{_against(advised, current)}, with a bill {_bill_against(advised, current)}.",
        )
    elif current is not None:
        same = "That is your current type." if winner else "You already run it; change nothing."
        remarks.insert(0, same)
    if short:
        remarks.append(
            f"Give at least two weeks and {_FEWEST_ROUNDS} rounds: learning weighs heavily in less."
        )
    remarks += _about_the_trace(result, fixed)
    return Verdict("switch" if winner else "pin", winner, fixed_type, sentence, tuple(remarks))


def _about_staying(result: "Backtest", fixed: Outcome) -> list[str]:
    if (room := fixed.regret.value) > _ROUNDING * fixed.cost.value:
        most = _percent(room / fixed.cost.value)
        remarks = [f"Even with perfect foresight, switching would save at most {most}."]
    elif fixed is result.strategies["best-fixed"]:
        remarks = ["No other type on offer was cheaper in any round."]
    else:
        remarks = ["Even with perfect foresight, the allowed types would cost more."]
    if result.guards.pinned is not None:
        remarks.append(f"Every strategy was held to {result.guards.pinned}, so none could switch.")
    if (value := result.strategies.get("value")) and value.cost.value != fixed.cost.value:
        remarks.append(f"The value strategy cost {_against(value, fixed)}.")
    return remarks


def _about_switching(
    result: "Backtest", winner: str, fixed: Outcome, needs_prior: bool
) -> list[str]:
    outcome = result.strategies[winner]
    remarks = [
        f"Cost counts latency too: the bill alone was {_bill_against(outcome, fixed)} than the "
        "best fixed type's."
    ]
    if winner == "value" and (plain := result.strategies.get("value-no-prior")):
        doubt = ", so the saving is sure only if the cost formula fits your fleet" * needs_prior
        remarks.append(f"Without the prior, it cost {_against(plain, fixed)}{doubt}.")
    if outcome.switches and not result.guards.switching_cost:
        remarks.append(
            f"It changed type {outcome.switches:,.0f} times, counted as free; at "
            f"{outcome.saving(fixed).value / outcome.switches:,.3g} a change, those would use up "
            "the saving."
        )
    if outcome.queries:
        remarks.append(
            f"It asked a simulated expert for the coming load {outcome.queries:,.0f} times; "
            "if you have no such source, use a budget of 0."
        )
    return remarks


def _about_the_trace(result: "Backtest", fixed: Outcome) -> list[str]:
    remarks = []
    if (missing := result.gaps / (result.gaps + result.rounds)) > _MANY_GAPS:
        remarks.append(f"{_percent(missing)} of the steps have no data, and are not in the totals.")
    peaks = np.sort(fixed.costs[0])[-max(result.rounds // 100, 1) :].sum()
    if result.rounds >= 24 and 3 * peaks > fixed.cost.value:
        remarks.append(
            f"Spikes of up to {result.scenario.played.max():,.6g} make up "
            f"{_percent(peaks / fixed.cost.value)} of the cost and decide this verdict; if they "
            "are glitches, such as counter resets, remove them."
        )
    return remarks


def _against(outcome: Outcome, other: Outcome) -> str:
    """Such as "4.1% less (95% interval 3.5% to 4.7%)"."""
    saving, whole = outcome.saving(other), other.cost.value or 1.0
    share = Interval(abs(saving.value) / whole, saving.margin / whole)
    span = f" (95% interval {_percent(share.low)} to {_percent(share.high)})"
    word = "less" if saving.value >= 0 else "more"
    return f"{_percent(share.value)} {word}{span if share.margin < float('inf') else ''}"


def _bill_against(outcome: Outcome, other: Outcome) -> str:
    change = (outcome.bill.value - other.bill.value) / (other.bill.value or 1.0)
    return f"{_percent(abs(change))} {'higher' if change > 0 else 'lower'}"


def _percent(share: float) -> str:
    return f"{share:z.2%}" if abs(share) < _SMALL_SAVING else f"{share:.1%}"
