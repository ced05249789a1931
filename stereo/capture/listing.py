"""Which cameras are plugged in."""

import logging

from stereo.capture.live import Device
from stereo.capture.uvc import list_uvc
from stereo.support.errors import MissingExtraError

log = logging.getLogger(__name__)


def list_devices() -> list[Device]:
    """List Basler cameras and webcams. A kind whose extra is not installed is reported and left out."""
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
