from .files import read_trace as read_trace
from .trace import Trace as Trace
