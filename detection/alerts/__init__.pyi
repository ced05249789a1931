from .broker import Broker as Broker
from .message import Message as Message
from .publisher import Alerts as Alerts
from .sink import AlertSink as AlertSink
from .sink import SinkUnavailableError as SinkUnavailableError
from .sink import Station as Station
from .spool import SpoolError as SpoolError
from .webhook import Webhook as Webhook
