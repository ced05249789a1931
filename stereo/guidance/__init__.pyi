from .guide import Guide as Guide
from .monitor import Monitor as Monitor
from .page import LivePage as LivePage
from .session import CaptureSummary as CaptureSummary
from .session import run_capture as run_capture
