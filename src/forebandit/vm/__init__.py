"""What do instance types cost?"""

from forebandit.vm.fleet import Fleet, undominated
from forebandit.vm.instances import C4, InstanceType, arm_features

__all__ = ["C4", "Fleet", "InstanceType", "arm_features", "undominated"]
