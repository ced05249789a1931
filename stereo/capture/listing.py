"""Which cameras are plugged in."""

import logging

from stereo.capture.live import Device
from stereo.capture.uvc import list_uvc
from stereo.support.errors import MissingExtraError
from stereo.support.files import PathLike

log = logging.getLogger(__name__)


def list_devices(producer: PathLike | None = None) -> list[Device]:
    """List Basler cameras and webcams. A kind whose extra is not installed is reported and left out.

    Args:
        producer: List the cameras of this GenTL producer instead.
    """
    if producer is not None:
        from stereo.capture.gentl import Producer

        return Producer.load(producer).devices()
    devices: list[Device] = []
    for kind, find in {"Basler cameras": _basler, "Webcams": _webcams}.items():
        try:
            devices += find()
        except MissingExtraError as error:
            log.warning("%s are not listed. %s", kind, error)
    return devices


def _basler() -> list[Device]:
    from stereo.capture.basler import Bus

    return Bus().devices()


def _webcams() -> list[Device]:
    return [device.summary for device in list_uvc()]
