"""Is switching types worth it?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from forebandit.lab.intervals import Interval
from forebandit.lab.outcomes import Outcome

_NOT_ON_OFFER = ("true-context", "best-fixed")  # one ignores the budget; the other is the bar
_SMALL_SAVING = 0.01
_SHORT_DAYS = 14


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


def judge(
    strategies: Mapping[str, Outcome],
    best_type: str,
    current_type: str | None,
    current: Outcome | None,
    switching_cost: float,
) -> Verdict:
    """Switch only if a strategy's whole interval of savings on the best fixed type is above 0."""
    fixed = strategies["best-fixed"]
    savings = {
        name: outcome.saving(fixed)
        for name, outcome in strategies.items()
        if name not in _NOT_ON_OFFER
    }
    winners = [name for name, saving in savings.items() if saving.low > 1e-9 * fixed.cost.value]
    surest = max(winners, key=lambda name: savings[name].low, default=None)
    winner = "value" if "value" in winners else surest
    if winner is None:
        sentence = (
            f"Pin this type, {best_type}: no adaptive strategy beat it beyond the 95% interval."
        )
        remarks = _about_staying(strategies, fixed)
    else:
        sentence = (
            f"Switching types is worth it: the {winner} strategy cost "
            f"{_against(strategies[winner], fixed)} than the best fixed type, {best_type}."
        )
        remarks = _about_switching(strategies, winner, winners, switching_cost)
    if current is not None and (winner or current_type != best_type):
        advised = strategies[winner or "best-fixed"]
        remarks.insert(
            0,
            f"Against your current type, {current_type}, it cost {_against(advised, current)}, "
            f"with a bill {_bill_against(advised, current)}.",
        )
    elif current is not None:
        remarks.insert(0, "You already run it, so nothing needs to change.")
    if fixed.arms.shape[1] < _SHORT_DAYS * fixed.rounds_a_day:
        remarks.append("The trace is under two weeks long, so learning weighs heavily in it.")
    return Verdict("switch" if winner else "pin", winner, best_type, sentence, tuple(remarks))


def _about_staying(strategies: Mapping[str, Outcome], fixed: Outcome) -> list[str]:
    if (room := fixed.regret.value) > 1e-9 * fixed.cost.value:
        most = _percent(room / fixed.cost.value)
        remarks = [f"Even with perfect foresight, switching would save at most {most}."]
    else:
        remarks = ["No other type was cheaper in any round."]
    if "value" in strategies and strategies["value"].cost.value != fixed.cost.value:
        remarks.append(f"The value strategy cost {_against(strategies['value'], fixed)}.")
    return remarks


def _about_switching(
    strategies: Mapping[str, Outcome], winner: str, winners: list[str], switching_cost: float
) -> list[str]:
    outcome, fixed = strategies[winner], strategies["best-fixed"]
    remarks = [
        f"Cost counts latency too: the bill alone was {_bill_against(outcome, fixed)} than the "
        "best fixed type's."
    ]
    if winner == "value" and (plain := strategies.get("value-no-prior")):
        sure = "value-no-prior" in winners
        doubt = "" if sure else ", so the saving is sure only if the cost formula fits your fleet"
        remarks.append(f"Without the prior, it cost {_against(plain, fixed)}{doubt}.")
    if not switching_cost:
        remarks.append(
            f"It changed type {outcome.switches:,.0f} times, and changes were counted as free."
        )
    if outcome.saving(fixed).value < _SMALL_SAVING * fixed.cost.value:
        remarks.append("A saving under 1% may not repay the work of automating it.")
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
