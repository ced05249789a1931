"""Share a GigE link between cameras that are triggered together."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stereo.capture.genicam.camera import Camera
from stereo.support.errors import CaptureError

log = logging.getLogger(__name__)

USABLE_SHARE = 0.9  # The rest carries resent packets and commands.
_ETHERNET_BYTES = 1500
_HEADER_BYTES = 36  # IP, UDP and GVSP, inside the packet size
_FRAMING_BYTES = 38  # Ethernet's preamble, header, checksum and gap, outside it


@dataclass(frozen=True)
class Stream:
    frame_bytes: int
    packet_bytes: int
    port_bps: float  # the speed of the camera's own port

    @property
    def packet_bits(self) -> int:
        return 8 * (self.packet_bytes + _FRAMING_BYTES)

    @property
    def frame_bits(self) -> int:
        return math.ceil(self.frame_bytes / (self.packet_bytes - _HEADER_BYTES)) * self.packet_bits


def plan_packet_delays(streams: Sequence[Stream], link_bps: float, rate_hz: float | None) -> list[float]:
    """Give the pause in seconds that each camera must leave between packets, or refuse a rate that doesn't fit.

    Without pauses all send at full speed after a trigger, and the switch drops packets however low the frame rate.
    """
    total_bits = sum(stream.frame_bits for stream in streams)
    slowest_s = max(total_bits / link_bps, *(stream.frame_bits / stream.port_bps for stream in streams))
    set_s = slowest_s / USABLE_SHARE
    if rate_hz is not None and rate_hz > 1 / set_s:
        needed_gbps = 8 * sum(stream.frame_bytes for stream in streams) * rate_hz / 1e9
        raise CaptureError(
            f"{len(streams)} camera(s) at {rate_hz:g} frames a second need {needed_gbps:.2f} Gb/s, and share a link of "
            f"{link_bps / 1e9:g} Gb/s. Ask for at most {math.floor(10 / set_s) / 10:g} frames a second, send fewer "
            "pixels, or give each camera its own port. If the computer's port is faster, say so with --link-gbps."
        )
    return [stream.packet_bits * (set_s / stream.frame_bits - 1 / stream.port_bps) for stream in streams]


def share_links(cameras: Iterable[Camera], rate_hz: float | None, link_gbps: float | None) -> float:
    """Set the packet delays of cameras on the same port of the computer. Return the longest transfer, in seconds."""
    by_port: dict[str, list[Camera]] = defaultdict(list)
    for camera in cameras:
        if camera.port is not None:
            by_port[camera.port].append(camera)
    return max((_share(sharing, rate_hz, link_gbps) for sharing in by_port.values()), default=0.0)


def _share(cameras: Sequence[Camera], rate_hz: float | None, link_gbps: float | None) -> float:
    streams = [_stream(camera) for camera in cameras]
    link_bps = link_gbps * 1e9 if link_gbps else max(stream.port_bps for stream in streams)
    delays_s = plan_packet_delays(streams, link_bps, rate_hz)
    transfer_s = streams[0].frame_bits * (1 / streams[0].port_bps + delays_s[0] / streams[0].packet_bits)
    start_s = 0.0
    for camera, stream, delay_s in zip(cameras, streams, delays_s, strict=True):
        with camera.talking():
            if not (_set_ticks(camera, "GevSCPD", delay_s) or _set_byte_rate(camera, stream, delay_s)):
                log.warning(
                    "%s can't pause long enough between packets to share its link. If frames come damaged, use "
                    "smaller packets (--set GevSCPSPacketSize=1500), or give it a port of its own.",
                    camera.label,
                )
            _set_ticks(camera, "GevSCFTD", start_s)
            camera.allow_transfer(transfer_s)
        start_s += stream.packet_bits / link_bps
    return transfer_s


def _stream(camera: Camera) -> Stream:
    with camera.talking():
        nodes = camera.nodes
        # GevLinkSpeed is in Mb/s, and DeviceLinkSpeed in bytes a second.
        port_bps = nodes.get("GevLinkSpeed", 0) * 1e6 or nodes.get("DeviceLinkSpeed", 125_000_000) * 8
        return Stream(nodes.get("PayloadSize"), nodes.get("GevSCPSPacketSize", _ETHERNET_BYTES), port_bps)


def _set_ticks(camera: Camera, name: str, seconds: float) -> bool:
    """Set a delay, or the longest that the camera takes. Say whether it is long enough."""
    if (node := camera.nodes.find(name)) is None:
        return False
    least, most = node.limits
    needed, possible = math.ceil(max(0.0, seconds * camera.tick_hz - least) / node.step), (most - least) // node.step
    if (ticks := least + min(needed, possible) * node.step) != node.value:  # It may be streaming already.
        camera.nodes.set(name, ticks)
    return needed <= possible


def _set_byte_rate(camera: Camera, stream: Stream, delay_s: float) -> bool:
    """The same pause, for Allied Vision's cameras, which take a rate in its place."""
    if (node := camera.nodes.find("StreamBytesPerSecond")) is None:
        return False
    least, most = node.limits
    allowed = int(stream.packet_bytes / (delay_s + stream.packet_bits / stream.port_bps))
    if (rate := least + max(0, min(allowed, most) - least) // node.step * node.step) != node.value:
        camera.nodes.set("StreamBytesPerSecond", rate)
    return allowed >= least
