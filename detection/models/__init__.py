"""The detection network, its parts and its files."""

from stereo.support.extras import needs_extra

with needs_extra("detect"):
    from detection.models.extractor import DualBranchExtractor
    from detection.models.files import load_model, save_model
    from detection.models.network import Network

__all__ = ["DualBranchExtractor", "Network", "load_model", "save_model"]
