"""Checks on how an agent is put together."""

import copy
from collections.abc import Iterable
from datetime import timedelta

from forebandit.agent.guards import Guards, check_known
from forebandit.errors import InputError
from forebandit.policies import POLICIES, Arm, KernelThompson, ModelPolicy, Policy, arm_names
from forebandit.query import RULES, Budget, Random, Rule, Value, Window


def checked_policy(
    arms: int | Iterable[Arm], policy: Policy | str | None, seed: int | None
) -> Policy:
    if policy is None:
        return KernelThompson(arms, seed=seed)
    if isinstance(policy, str) and policy in POLICIES:
        return POLICIES[policy](arms, seed=seed)
    if not isinstance(policy, Policy):
        raise InputError(
            f"policy must be one such as fb.KernelUCB(arms), or one of {', '.join(POLICIES)}; "
            f"got {policy!r:.60}"
        )
    if (names := arm_names(arms)) != policy.arms:
        raise InputError(
            f"the policy's arms are {policy.arms!r:.200} and the agent's {names!r:.200}; "
            "give both the same list"
        )
    return policy


def checked_rule(query: Rule | str | None, policy: Policy, paper: bool) -> Rule:
    """The agent's own copy of the rule, which holds state."""
    modelled = isinstance(policy, ModelPolicy)
    if query is None:
        return (Window() if paper else Value()) if modelled else Random()
    if isinstance(query, str) and query in RULES:
        query = RULES[query]()
    if not isinstance(query, Rule):
        raise InputError(
            f"query must be a rule from fb.query or one of {', '.join(RULES)}; got {query!r:.60}"
        )
    if query.needs_model:
        require_model(policy, f"the {type(query).__name__.lower()} rule", "never, always or random")
    if paper and isinstance(query, Value):
        raise InputError(
            "the value rule needs a forecast distribution, and paper=True acts on a point; "
            "leave one of them out"
        )
    return copy.deepcopy(query)


def checked_budget(budget: Budget | str | None, period: timedelta) -> Budget:
    if isinstance(budget, str):
        budget = Budget.parse(budget)
    if budget is not None and not isinstance(budget, Budget):
        raise InputError(
            f'budget must be a Budget, or text such as "10%", "72" or "10/day"; got {budget!r:.60}'
        )
    return (budget or Budget()).in_rounds_of(period)


def checked_guards(guards: Guards | None, policy: Policy) -> Guards:
    if guards is not None and not isinstance(guards, Guards):
        raise InputError(f"guards must be a Guards(...); got {guards!r:.60}")
    guards = guards or Guards()
    check_known(guards.named(), policy.arms, "a guard")
    if guards.needs_model:
        require_model(policy, "a switching cost or an exploration cap", "the other guards")
    return guards


def require_model(policy: Policy, what: str, instead: str) -> None:
    if not isinstance(policy, ModelPolicy):
        raise InputError(
            f"{what} needs a model of each arm's reward, which {type(policy).__name__} does not "
            f"keep; use {instead}, or a kernel or linear policy"
        )
