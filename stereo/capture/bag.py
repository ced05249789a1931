"""Frame sets from a ROS bag, paired by their stamps."""

import logging
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import numpy as np

from stereo.capture.bag_images import Encoded, EncodedImages
from stereo.capture.bit_depth import SAMPLED_IMAGES
from stereo.capture.frames import FrameInfo, FrameSet
from stereo.capture.naming import name_cameras
from stereo.capture.origin import Unread
from stereo.capture.source import Losses
from stereo.capture.timestamps import MAX_SKEW_NS, SHARE_OF_GAP, unix_time
from stereo.formats.bags import COMPRESSED, IMAGE, TRANSFORMS, Bag, describe, stamp_ns
from stereo.formats.images import Image
from stereo.geometry import Rig
from stereo.support.errors import InputError

if TYPE_CHECKING:
    from stereo.formats.bag_frames import FrameTree

log = logging.getLogger(__name__)

MAX_WAITING = 64  # images of one camera whose partners have not come yet
_FIRST_IMAGES = 6  # of each camera, which show its pace


@dataclass(frozen=True)
class _Shot:
    number: int
    stamp_ns: int
    frame: str
    image: Encoded


class BagCameras:
    """The cameras of a bag.

    Args:
        patterns: A topic, or a glob that fits one, for each camera. By default, every camera in the bag.
    """

    def __init__(self, paths: Sequence[Path], patterns: Mapping[str, str] | None = None) -> None:
        self._bag, self._where = Bag(paths), paths[0]
        if patterns:
            self.topics = {name: self._topic_for(name, pattern) for name, pattern in patterns.items()}
        else:
            found = self._bag.cameras()
            self.topics = {name: found[label] for name, label in name_cameras(found).items()}
        if len(set(self.topics.values())) < len(self.topics):
            raise InputError(f"Two cameras have one topic: {describe(self.topics)}. Give each its own.")
        self.count = min(self._bag.counts[topic] for topic in self.topics.values())

    def _topic_for(self, name: str, pattern: str) -> str:
        topics = self._bag.topics_of(IMAGE, COMPRESSED)
        fitting = [topic for topic in topics if fnmatchcase(topic.lstrip("/"), pattern.lstrip("/"))]
        if len(fitting) != 1:
            raise InputError(
                f"{pattern!r}, the topic of camera {name!r}, fits {len(fitting)} in {self._where}. "
                f"Give one of {', '.join(topics)}."
            )
        return fitting[0]

    def _shots(self, unread: list[Unread]) -> Iterator[tuple[str, _Shot]]:
        names, numbers, damaged = {topic: name for name, topic in self.topics.items()}, Counter[str](), Counter[str]()
        for message in self._bag.messages(names):
            topic, content, number = message.topic, message.content, numbers[message.topic]
            numbers[topic] += 1
            if content is None:
                damaged[topic] += 1
                continue
            where = f"Image {number} of {topic} in {self._where}"
            image = Encoded.of(content, where, compressed=self._bag.types[topic] == COMPRESSED)
            # Some drivers leave the stamp at zero.
            stamp = stamp_ns(content.header) or message.received_ns
            yield names[topic], _Shot(number, stamp, content.header.frame_id, image)
        for topic in names:
            if (lost := self._bag.counts[topic] - numbers[topic] + damaged[topic]) > 0:
                unread.append(Unread(self._where, f"{lost} image(s) of {topic} are damaged or cut off. Copy it again."))

    @cached_property
    def tree(self) -> "FrameTree | None":
        """The bag's transforms, if they follow the first camera."""
        if not self._bag.topics_of(*TRANSFORMS):
            return None
        # Here, so that other bags don't wait for SciPy to load.
        from stereo.formats.bag_frames import FrameTree, is_optical

        tree, first = FrameTree(self._bag), next(iter(self.topics))
        frame = next((shot.frame for name, shot in self._shots([]) if name == first), "")
        if tree.moves(frame) and not is_optical(frame):
            log.warning("%s gives no poses: its images name %s, which is no optical frame.", self._where, frame)
        return tree if tree.moves(frame) and is_optical(frame) else None

    def read_rig(self) -> Rig:
        from stereo.formats.bag_rig import read_bag_rig

        return read_bag_rig(self._bag, self.topics)

    def deep_sample(self) -> Iterator[Image]:
        """The uint16 images among some that are spread over the whole bag."""
        every = max(1, self.count * len(self.topics) // SAMPLED_IMAGES)
        for _, shot in self._shots([]):
            with suppress(InputError):  # Its own frame set reports that.
                if shot.number % every == 0 and (image := shot.image.decode()).dtype == np.uint16:
                    yield image

    def sets(self, losses: Losses, unread: list[Unread], max_skew_s: float | None = None) -> Iterator[FrameSet]:
        """Yield the moments that every camera has an image of, and count the others."""
        limit_ns = MAX_SKEW_NS if max_skew_s is None else 1e9 * max_skew_s
        shots, period_ns = _with_period(self._shots(unread), len(self.topics))
        tolerance_ns = min(limit_ns, (SHARE_OF_GAP if max_skew_s is None else 0.5) * period_ns)
        waiting = {name: deque[_Shot](maxlen=MAX_WAITING) for name in self.topics}
        came, delivered = Counter[str](), 0
        for name, shot in shots:
            came[name] += 1
            waiting[name].append(shot)
            while all(waiting.values()):
                stamps = {name: own[0].stamp_ns for name, own in waiting.items()}
                if max(stamps.values()) - min(stamps.values()) > tolerance_ns:
                    waiting[min(stamps, key=stamps.__getitem__)].popleft()
                else:
                    delivered += 1
                    yield self._frame_set({name: own.popleft() for name, own in waiting.items()})
        if not delivered and len(came) > 1:
            raise InputError(
                f"In {self._where}, no images of {describe(self.topics)} are stamped within {tolerance_ns / 1e6:g} ms "
                "of each other. Choose cameras that share a trigger with --camera NAME=TOPIC or, for a still scene, "
                "allow more with --max-skew (max_skew_s in Python)."
            )
        moments = max(came.values(), default=0)
        losses.dropped += moments - delivered
        losses.missing += Counter({name: moments - came[name] for name in self.topics})
        for name in (name for name in came if came[name] > delivered):
            reason = f"{came[name] - delivered} of the {came[name]} images of {self.topics[name]} have no partner."
            unread.append(Unread(self._where, reason))

    def _frame_set(self, shots: Mapping[str, _Shot]) -> FrameSet:
        first, stamps = next(iter(shots.values())), [shot.stamp_ns for shot in shots.values()]
        return FrameSet(
            EncodedImages({name: shot.image for name, shot in shots.items()}),
            key=f"{first.number:06d}",
            info={
                name: FrameInfo(number=shot.number, device_time_s=shot.stamp_ns / 1e9, path=self._where)
                for name, shot in shots.items()
            },
            skew_s=(max(stamps) - min(stamps)) / 1e9,
            clock="bag",
            captured=unix_time(first.stamp_ns),
            asset_from_rig=self.tree.root_from(first.frame, first.stamp_ns) if self.tree else None,
        )


def _with_period(shots: Iterator[tuple[str, _Shot]], cameras: int) -> tuple[Iterator[tuple[str, _Shot]], float]:
    """The same images, and the usual time between the fastest camera's first ones."""
    first = list(islice(shots, _FIRST_IMAGES * cameras))
    stamps = [[shot.stamp_ns for owner, shot in first if owner == name] for name in dict(first)]
    periods_ns = [median(abs(b - a) for a, b in pairwise(own)) for own in stamps if own[1:]]
    return chain(iter(first), shots), min(periods_ns, default=np.inf)
