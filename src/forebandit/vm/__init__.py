"""What do instance types cost?"""

from forebandit.vm.builder import AgentSettings, build_agent, candidates, cost_prior
from forebandit.vm.fleet import Fleet, load_per_vcpu, undominated
from forebandit.vm.instances import C4, InstanceType, arm_features
from forebandit.vm.prior import CostModel

__all__ = [
    "C4",
    "AgentSettings",
    "CostModel",
    "Fleet",
    "InstanceType",
    "arm_features",
    "build_agent",
    "candidates",
    "cost_prior",
    "load_per_vcpu",
    "undominated",
]
