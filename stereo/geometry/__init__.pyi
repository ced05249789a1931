from .camera import Camera as Camera
from .pose import Pose as Pose
from .readout import Readout as Readout
from .rig import Rig as Rig
from .rig import ScaleCheck as ScaleCheck
from .triangulation import Triangulation as Triangulation
from .triangulation import triangulate as triangulate
from .uncertainty import position_covariance as position_covariance
