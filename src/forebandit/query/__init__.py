"""Is the expert worth asking?"""

from forebandit.query.budget import Budget
from forebandit.query.rule import Rule, Situation, Verdict
from forebandit.query.simple import Always, Never, Random
from forebandit.query.slope import Threshold, Window
from forebandit.query.value import Value

RULES: dict[str, type[Rule]] = {
    "never": Never,
    "always": Always,
    "random": Random,
    "threshold": Threshold,
    "window": Window,
    "value": Value,
}

__all__ = [
    "RULES",
    "Always",
    "Budget",
    "Never",
    "Random",
    "Rule",
    "Situation",
    "Threshold",
    "Value",
    "Verdict",
    "Window",
]
