from .broker import Broker as Broker
from .publisher import Alerts as Alerts
from .spool import SpoolError as SpoolError
