from .catalogue import Catalogue as Catalogue
from .catalogue import read_catalogue as read_catalogue
from .cloudwatch import read_cloudwatch as read_cloudwatch
from .failures import NoDataError as NoDataError
from .failures import SourceError as SourceError
from .files import read_trace as read_trace
from .prometheus import read_prometheus as read_prometheus
from .trace import Trace as Trace
