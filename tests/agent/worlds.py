"""Small problems that the agent's tests share."""

import numpy as np

import forebandit as fb
from forebandit.vm import C4, Fleet

NAMES = list(Fleet(C4).names)


def daily_load(rounds, seed=0, noise=0.15):
    rng, hours = np.random.default_rng(seed), np.arange(rounds)
    return (20 + 14 * np.sin(hours * np.pi / 12)) * np.exp(noise * rng.normal(size=rounds))


def play(agent, loads, costs=None, start=0, noise=0.05):
    """Run the rounds from `start` on, and give their decisions."""
    costs = Fleet(C4).cost(loads) if costs is None else costs
    seen, decisions = costs + np.random.default_rng(7).normal(0, noise, costs.shape), []
    for step in range(start, len(loads)):
        decisions.append(decision := agent.decide())
        agent.observe(decision.id, context=loads[step], cost=seen[step, NAMES.index(decision.arm)])
    return decisions


def regret(decisions, costs):
    chosen = [NAMES.index(decision.arm) for decision in decisions]
    return float((costs[np.arange(len(costs)), chosen] - costs.min(axis=1)).sum())


def vm_agent(loads, **options):
    defaults = {"expert": fb.SimulatedExpert(loads), "budget": fb.Budget(share=0.1), "seed": 0}
    return fb.Agent(NAMES, **defaults | options)


def trained(means, rounds=60, **options):
    """An agent whose policy knows these costs of arms "a", "b", ... at the context 1.0."""
    arms = list("abcdefgh"[: len(means)])
    policy, rng = fb.LinearThompson(arms, seed=0), np.random.default_rng(0)
    rewards = -np.tile(means, rounds) + rng.normal(0, 0.01, rounds * len(means))
    policy.learn_many(np.ones(len(rewards)), arms * rounds, rewards)
    return fb.Agent(arms, policy=policy, **options)
