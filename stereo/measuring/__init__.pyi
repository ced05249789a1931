from .locating import ASSUMED_BOX_ERROR as ASSUMED_BOX_ERROR
from .locating import locate as locate
from .locating import neighbourhoods as neighbourhoods
from .place import Place as Place
from .planes import surface_axes as surface_axes
