"""ROS 1 and 2 bags: which topics are cameras, and their messages.

Only ROS's standard message types are used. The definitions within a bag are never compiled.
"""

import re
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from stereo.support.errors import InputError
from stereo.support.extras import needs_extra

with needs_extra("ros"):
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_MAX_PAUSE_NS = 2 * 10**9  # between the parts of one split recording
_NO_PHOTOS = re.compile(r"(?i)depth|disparity|confidence|mask|debug|thumbnail")


@dataclass(frozen=True)
class Message:
    topic: str
    received_ns: int
    content: Any  # None if it is damaged


class Bag:
    """One recording: a file, the folder of a ROS 2 bag, or the files that a recording was split into.

    Attributes:
        types, counts: Each topic's message type, and how many messages the index lists.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.types: dict[str, str] = {}
        self.counts: dict[str, int] = defaultdict(int)
        self._unused: dict[Path, tuple[ExitStack, Any]] = {}
        spans = {}
        for path in paths:
            with ExitStack() as opened:
                reader = opened.enter_context(_opened(path))
                spans[path] = reader.start_time, reader.end_time
                for connection in reader.connections:
                    self.types[connection.topic] = connection.msgtype
                    self.counts[connection.topic] += connection.msgcount
                if len(paths) == 1:  # Reading the index again would take a tenth as long as all the images.
                    self._unused[path] = (kept := opened.pop_all()), reader
                    weakref.finalize(self, kept.close)
        self.paths = sorted(paths, key=spans.__getitem__)
        for before, after in pairwise(self.paths):
            if abs(spans[after][0] - spans[before][1]) > _MAX_PAUSE_NS:
                raise InputError(f"{before} and {after.name} are separate recordings. Give one of them.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_unused": {}}

    def topics_of(self, *types: str) -> list[str]:
        return sorted(topic for topic, kind in self.types.items() if kind in types and self.counts[topic])

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """Yield the topics' messages, in the order in which they were recorded."""
        for path in self.paths:
            opened, reader = self._unused.pop(path, (ExitStack(), None))
            with opened:
                reader = reader or opened.enter_context(_opened(path))
                decode = _decoder(isinstance(reader, rosbag1.Reader))
                connections = [connection for connection in reader.connections if connection.topic in topics]
                for connection, received_ns, data in reader.messages(connections) if connections else ():
                    kind = TRANSFORMS[0] if connection.msgtype in TRANSFORMS else connection.msgtype
                    try:
                        content = decode(memoryview(data), kind)  # A view spares a copy of each image.
                    except Exception:  # The library leaves damage to whichever of its parts meets it.
                        content = None
                    yield Message(connection.topic, received_ns, content)

    def cameras(self) -> dict[str, str]:
        """Each camera's image topic, by the part of its namespace that tells it from the others."""
        photos = [topic for topic in self.topics_of(IMAGE, COMPRESSED) if not _NO_PHOTOS.search(topic)]
        if not photos:
            raise InputError(f"{self.paths[0]} holds no camera's images. Record the topics of the images too.")
        best: dict[tuple[str, ...], str] = {}
        for topic in sorted(photos, key=self._remoteness):
            best.setdefault(namespace_of(topic), topic)
        shared = set.intersection(*map(set, best))
        labels = {"_".join(part for part in parts if part not in shared) or "camera": best[parts] for parts in best}
        return labels if len(labels) == len(best) else {"_".join(parts): topic for parts, topic in best.items()}

    def _remoteness(self, topic: str) -> tuple[bool, ...]:
        """Of one camera's topics, the sensor's own image comes first, then the one without losses."""
        return is_rectified(topic), self.types[topic] != IMAGE, "raw" not in topic


def namespace_of(topic: str) -> tuple[str, ...]:
    """What is left of a topic such as `/stereo/left/image_raw/compressed` without its kind of image."""
    parts = topic.strip("/").removesuffix("/compressed").split("/")
    return tuple(parts[:-1] if re.fullmatch(r"camera_info|image(_(raw|rect|color|mono))*", parts[-1]) else parts)


def is_rectified(topic: str) -> bool:
    return "rect" in re.split("[/_]", topic)


def stamp_ns(header: Any) -> int:
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def describe(topics: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({topic})" for name, topic in topics.items())


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") if path.is_file() else (path / "metadata.yaml").open("rb") as file:
            is_ros1 = file.read(len("#ROSBAG")) == b"#ROSBAG" or path.suffix == ".bag"
        with rosbag1.Reader(path) if is_ros1 else rosbag2.Reader(path) as reader:
            yield reader
    except Exception as error:  # Its decompressors and its database each raise their own.
        raise InputError(
            f"{path} is damaged, or its recorder was killed ({str(error).rstrip('.')}). Copy it again, or repair it "
            "with `rosbag reindex`, `ros2 bag reindex` or `mcap recover`."
        ) from error


@cache
def _decoder(is_ros1: bool) -> Any:
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if TRANSFORMS[0] not in store.types:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS[0]))
    return store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
