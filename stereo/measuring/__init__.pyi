from .place import Place as Place
from .places import ASSUMED_BOX_ERROR as ASSUMED_BOX_ERROR
from .places import locate as locate
from .places import neighbourhoods as neighbourhoods
from .planes import surface_axes as surface_axes
