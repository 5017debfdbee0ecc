"""What do instance types cost?"""

from forebandit.vm.fleet import Fleet, load_per_vcpu, undominated
from forebandit.vm.instances import C4, InstanceType, arm_features

__all__ = ["C4", "Fleet", "InstanceType", "arm_features", "load_per_vcpu", "undominated"]
