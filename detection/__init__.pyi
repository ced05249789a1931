from .detections import Detections as Detections
from .inference import Detector as Detector
from .inspection import Inspector as Inspector
from .inspection import locate as locate
from .models import Network as Network
from .training import train as train
