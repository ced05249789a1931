from .anomalies import AnomalyEvaluation as AnomalyEvaluation
from .coco import coco_metrics as coco_metrics
from .evaluating import evaluate as evaluate
from .results import Evaluation as Evaluation
from .thresholds import box_error as box_error
from .thresholds import choose_thresholds as choose_thresholds
