from .auditing import Audit as Audit
from .auditing import audit as audit
from .dataset import Dataset as Dataset
from .dataset import Sample as Sample
from .loading import load_dataset as load_dataset
from .preparing import prepare as prepare
from .splitting import split_samples as split_samples
