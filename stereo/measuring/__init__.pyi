from .locating import ASSUMED_BOX_ERROR as ASSUMED_BOX_ERROR
from .locating import depth_around as depth_around
from .locating import locate as locate
from .place import Place as Place
from .planes import surface_axes as surface_axes
