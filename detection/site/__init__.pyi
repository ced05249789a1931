from .labelling import Labelled as Labelled
from .page import ReviewPage as ReviewPage
from .recording import Recorded as Recorded
from .records import Decision as Decision
from .site import Site as Site
from .store import SiteError as SiteError
