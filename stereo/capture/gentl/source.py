"""A rig of any maker's GenICam cameras as a source of frame sets."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from stereo.capture.genicam.source import GenicamSource
from stereo.capture.gentl.camera import GentlCamera
from stereo.capture.gentl.producer import Producer
from stereo.capture.settings import CameraSettings
from stereo.support.files import PathLike


class GentlSource(GenicamSource):
    """GenICam cameras of any maker, chosen by serial and triggered together. It takes the options of `BaslerSource`.

    Args:
        producer: The `.cti` file of the cameras' driver.
        trigger: By default "software" or, for cameras that have no such trigger, "free".

    Attributes:
        cameras: The open cameras by name. Each one's `device` is Harvesters' `ImageAcquirer`.
    """

    reconnects_singly = False  # Harvesters finds a camera again only while all are closed.

    def __init__(
        self,
        serials: Mapping[str, str],
        settings: CameraSettings | Mapping[str, CameraSettings] | None = None,
        *,
        producer: PathLike | Producer,
        trigger: str | None = None,
        **options: Any,
    ) -> None:
        loaded = producer if isinstance(producer, Producer) else Producer.load(producer)
        super().__init__(partial(GentlCamera, loaded), serials, settings, trigger=trigger, **options)
