from .deployment import Deployment as Deployment
from .journal import read_decisions as read_decisions
from .messages import DecisionRequest as DecisionRequest
from .messages import Outcome as Outcome
