"""The tree of coordinate frames that a bag's `tf` topics describe."""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from operator import matmul

import numpy as np
from scipy.spatial.transform import Rotation

from stereo.formats.bags import TRANSFORMS, Bag, stamp_ns
from stereo.geometry import Pose
from stereo.geometry.arrays import Floats

MAX_GAP_NS = 10**9  # Between transforms further apart, the motion is unknown.


@dataclass(frozen=True)
class _Link:
    """A frame's pose in its parent over time: each row is a translation, then a quaternion as x, y, z, w."""

    parent: str
    times_ns: np.ndarray
    rows: Floats
    moves: bool

    def at(self, time_ns: int) -> Pose | None:
        row = self.rows[0]
        if self.moves:
            after = int(np.searchsorted(self.times_ns, time_ns))
            if after == len(self.rows):
                return None
            row = self.rows[after]
            if self.times_ns[after] != time_ns:
                gap_ns = self.times_ns[after] - self.times_ns[after - 1]
                if after == 0 or gap_ns > MAX_GAP_NS:
                    return None
                return _between(self.rows[after - 1], row, (time_ns - self.times_ns[after - 1]) / gap_ns)
        return Pose(Rotation.from_quat(row[3:]).as_matrix(), row[:3])


def _between(first: Floats, second: Floats, share: float) -> Pose:
    start, end = Rotation.from_quat(first[3:]), Rotation.from_quat(second[3:])
    turned = start * Rotation.from_rotvec(share * (start.inv() * end).as_rotvec())
    return Pose(turned.as_matrix(), first[:3] + share * (second[:3] - first[:3]))


class FrameTree:
    """Every transform of a bag. It takes 64 bytes for each."""

    def __init__(self, bag: Bag) -> None:
        times: dict[tuple[str, str], array[int]] = defaultdict(lambda: array("q"))
        rows: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
        for message in bag.messages(bag.topics_of(*TRANSFORMS)):
            for one in message.content.transforms if message.content else ():
                frames = one.child_frame_id.lstrip("/"), one.header.frame_id.lstrip("/")
                shift, turn = one.transform.translation, one.transform.rotation
                row = shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w
                if any(row[3:]) and abs(sum(row)) < np.inf:  # A tracker that is lost sends zeros or NaN.
                    times[frames].append(stamp_ns(one.header))
                    rows[frames].extend(row)
        self._links: dict[str, _Link] = {}
        for child, parent in sorted(times, key=lambda frames: len(times[frames])):
            order = np.argsort(times[child, parent], kind="stable")
            own = np.reshape(rows[child, parent], (-1, 7))[order]
            self._links[child] = _Link(
                parent, np.array(times[child, parent])[order], own, bool(np.ptp(own, axis=0).any())
            )

    def _chain(self, frame: str) -> dict[str, _Link]:
        """The links from a frame up to its root, by their children."""
        chain: dict[str, _Link] = {}
        frame = frame.lstrip("/")
        while frame in self._links and frame not in chain:
            chain[frame] = self._links[frame]
            frame = chain[frame].parent
        return chain

    def moves(self, frame: str) -> bool:
        """Whether the tree follows a frame's motion. One that only has a fixed mount may be moving all the same."""
        return any(link.moves for link in self._chain(frame).values())

    def root_from(self, frame: str, time_ns: int) -> Pose | None:
        """A frame's pose in the root of its tree, such as `map` or `odom`. None where a link's is unknown."""
        poses = [link.at(time_ns) for link in reversed(self._chain(frame).values())]
        return None if None in poses else reduce(matmul, poses, Pose.identity())

    def fixed_pose(self, target: str, source: str) -> Pose | None:
        """`target_from_source`, if the two frames are fixed to each other."""
        ups = self._chain(target), self._chain(source)
        if self._root(target) != self._root(source):
            return None
        poses = []
        for own, other in (ups, ups[::-1]):
            links = [link for child, link in reversed(own.items()) if child not in other]
            if any(link.moves for link in links):
                return None
            poses.append(reduce(matmul, (link.at(0) for link in links), Pose.identity()))
        return poses[0].inverse() @ poses[1]

    def _root(self, frame: str) -> str:
        return [frame.lstrip("/"), *(link.parent for link in self._chain(frame).values())][-1]


def is_optical(frame: str) -> bool:
    """By ROS's conventions a `_link` frame has x forward, though some drivers give one for an image."""
    return "optical" in frame or not frame.endswith("link")
