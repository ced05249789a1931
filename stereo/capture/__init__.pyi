from .frames import FrameInfo as FrameInfo
from .frames import FrameSet as FrameSet
from .recorder import Recorder as Recorder
from .recorder import record as record
from .recording import Recording as Recording
from .source import Losses as Losses
from .source import Source as Source
