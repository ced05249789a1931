"""The rig that a bag's `camera_info` topics describe."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from stereo.formats.bag_frames import FrameTree, is_optical
from stereo.formats.bags import CAMERA_INFO, Bag, is_rectified, namespace_of
from stereo.geometry import Camera, Pose, Rig
from stereo.support.errors import InputError

_LENSES = {"": "brown", "plumb_bob": "brown", "rational_polynomial": "rational", "equidistant": "fisheye"}


def read_bag_rig(bag: Bag, topics: Mapping[str, str]) -> Rig:
    """Read the rig that fits these image topics, by camera name. Rectified topics get cameras without distortion."""
    infos = {name: _info_beside(bag, topic) for name, topic in topics.items()}
    cameras = {name: _camera(info, topics[name]) for name, info in infos.items()}
    first, *others = topics
    if len(others) == 1 and any(camera.camera_from_rig.translation.any() for camera in cameras.values()):
        return Rig(cameras).in_first_camera_frame()
    # Without a baseline in their projections, the cameras were calibrated one by one.
    tree = FrameTree(bag) if others else None
    placed = {first: replace(cameras[first], camera_from_rig=Pose.identity())}
    for name in others:
        frames = infos[name]["header"].frame_id, infos[first]["header"].frame_id
        pose = tree.fixed_pose(*frames) if tree and all(map(is_optical, frames)) else None
        if pose is None or not pose.translation.any():
            raise InputError(
                f"Neither camera_info nor tf in {bag.paths[0]} places {topics[name]} beside {topics[first]}. "
                "Choose a stereo pair with Recording(bag, cameras={NAME: TOPIC}).read_rig(), or calibrate the rig."
            )
        placed[name] = replace(cameras[name], camera_from_rig=pose)
    return Rig(placed)


def _info_beside(bag: Bag, image_topic: str) -> dict[str, Any]:
    topics = [topic for topic in bag.topics_of(CAMERA_INFO) if namespace_of(topic) == namespace_of(image_topic)]
    info = next((message.content for message in bag.messages(topics) if message.content), None)
    # ROS 1 names the matrices in capitals.
    fields = {name.lower(): value for name, value in vars(info).items()} if info else {}
    if not fields or not fields["k"].any():
        raise InputError(f"{bag.paths[0]} holds no calibrated camera_info for {image_topic}. Calibrate the rig.")
    return fields


def _camera(info: Mapping[str, Any], topic: str) -> Camera:
    region, size = info["roi"], (info["width"], info["height"])
    if max(info["binning_x"], info["binning_y"]) > 1 or (region.width, region.height) not in ((0, 0), size):
        raise InputError(f"The camera_info of {topic} has a binning or a roi. Calibrate at the size of the images.")
    if info["distortion_model"] not in _LENSES:
        raise InputError(
            f"{topic} has the {info['distortion_model']!r} lens model, not {', '.join(filter(None, _LENSES))}."
        )
    matrix = info["k"].reshape(3, 3)
    projection = info["p"].reshape(3, 4) if info["p"].any() else np.column_stack([matrix, np.zeros(3)])
    rectified_from_rig = Pose(np.eye(3), np.linalg.solve(projection[:, :3], projection[:, 3]))
    if is_rectified(topic):
        return Camera(size, projection[:, :3], "brown", np.zeros(5), rectified_from_rig)
    rectified_from_camera = Pose(info["r"].reshape(3, 3) if info["r"].any() else np.eye(3), np.zeros(3))
    lens, distortion = (_LENSES[info["distortion_model"]], info["d"]) if len(info["d"]) else ("brown", np.zeros(5))
    return Camera(size, matrix, lens, distortion, rectified_from_camera.inverse() @ rectified_from_rig)
