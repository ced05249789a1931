from .detector import Detector as Detector
from .drawing import draw_detections as draw_detections
from .predicting import predict as predict
from .results import Predictions as Predictions
