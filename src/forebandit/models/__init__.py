"""What reward is to be expected, and how surely."""

from forebandit.models.base import Estimate, Gradient, Model, Outlook
from forebandit.models.kernel_ridge import KernelModel
from forebandit.models.linear import LinearModel
from forebandit.models.shared import SharedModel

__all__ = ["Estimate", "Gradient", "KernelModel", "LinearModel", "Model", "Outlook", "SharedModel"]
