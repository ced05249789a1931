"""A rig of Basler cameras as a source of frame sets."""

from collections.abc import Mapping
from functools import partial

from stereo.capture.basler.bus import Bus
from stereo.capture.basler.camera import BaslerCamera
from stereo.capture.genicam.source import GenicamSource
from stereo.capture.genicam.triggers import PTP_TIMEOUT_S
from stereo.capture.live import TIMEOUT_S
from stereo.capture.settings import CameraSettings


class BaslerSource(GenicamSource):
    """Basler cameras, chosen by serial and triggered together.

    Args:
        serials: Each camera's serial by its name, with the rig's first camera first.
        settings: For all cameras, or for each by name.
        trigger: "software"; "line:Line1" for pulses from elsewhere; "leader:Line2:Line1" for a wire from the first
            camera's Line2 to the others' Line1; "ptp"; or "free", for cameras that keep their own pace.
        rate_hz: Sets a second. By default, as fast as they are read. With pulses from elsewhere, their rate.
        projector: The first camera's output line that lights a pattern, as for a strobe. Each set then has a second
            exposure.
        max_skew_s: Sets whose exposures start further apart are dropped. By default it suits the trigger.
        link_gbps: The speed of the computer's GigE port. By default, that of the fastest camera on it.
        timeout_s: The longest wait for a set, or for an unplugged camera to return.
        reconnect: Wait for a lost camera and restore its settings, instead of raising at once.

    Attributes:
        cameras: The open cameras by name. Each one's `device` is pypylon's `InstantCamera`.
    """

    def __init__(
        self,
        serials: Mapping[str, str],
        settings: CameraSettings | Mapping[str, CameraSettings] | None = None,
        *,
        trigger: str = "software",
        rate_hz: float | None = None,
        projector: str | None = None,
        max_skew_s: float | None = None,
        link_gbps: float | None = None,
        timeout_s: float = TIMEOUT_S,
        ptp_timeout_s: float = PTP_TIMEOUT_S,
        reconnect: bool = True,
        bus: Bus | None = None,
    ) -> None:
        super().__init__(
            partial(BaslerCamera, bus or Bus()),
            serials,
            settings,
            trigger=trigger,
            rate_hz=rate_hz,
            projector=projector,
            max_skew_s=max_skew_s,
            link_gbps=link_gbps,
            timeout_s=timeout_s,
            ptp_timeout_s=ptp_timeout_s,
            reconnect=reconnect,
        )
