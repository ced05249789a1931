import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from stereo import InputError, Pose, Rig
from stereo.cli import app
from stereo.formats.foreign import read_calibration, write_calibration
from stereo.simulation import stereo_rig

POINTS = np.random.default_rng(0).uniform([-0.3, -0.2, 1], [0.3, 0.2, 2], (20, 3))
RIG = stereo_rig(seed=1)
SIZE = RIG["left"].image_size
DISTORTIONS = {"brown": [-0.2, 0.05, 1e-5, 1e-3], "rational": [0.5, 0, 0, 0, 0.1, 0.7], "fisheye": [0.1, 0, 0, 1e-7]}

OPENCV_TEXT = """{header}
M1: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 8.0e+02, 0., 320., 0., 800., 240., 0., 0., 1. ]
D1: !!opencv-nd-matrix
   sizes: [ 5 ]
   dt: d
   data: [ -2e-1, 0., 0., 0., 0. ]
"""
KALIBR_CAMERA = {
    "camera_model": "pinhole",
    "intrinsics": [800, 800, 320, 240],
    "distortion_model": "radtan",
    "distortion_coeffs": [-0.2, 0, 0, 0],
    "resolution": [640, 480],
}


def projections(rig):
    return np.array([camera.project(camera.camera_from_rig.apply(POINTS)) for camera in rig.values()])


def opencv_arguments(rig):
    left, right = rig.values()
    pose = right.camera_from_rig
    return left.matrix, left.distortion, right.matrix, right.distortion, pose.rotation, pose.translation[:, None]


def write_storage(path, **entries):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in entries.items():
        storage.write(key, value)
    storage.release()


@given(
    st.sampled_from(["opencv:a.yml", "opencv:a.XML", "opencv:a.json", "ros:a", "kalibr:a.yaml", "rigsight:a.json"]),
    st.sampled_from(list(DISTORTIONS)),
    st.floats(0, 2 * np.pi),
)
def test_projections_survive_every_format(tmp_path_factory, target, lens, bearing):
    format, name = target.split(":")
    lens = "brown" if (format, lens) == ("kalibr", "rational") else lens
    pose = Pose.from_rotation_vector([0.02, -0.1, 0.03], [0.1 * np.cos(bearing), 0.1 * np.sin(bearing), 0.01])
    cameras = {"upper": RIG["left"], "lower": replace(RIG["right"], camera_from_rig=pose)}
    rig = Rig({key: replace(camera, lens=lens, distortion=DISTORTIONS[lens]) for key, camera in cameras.items()})
    path = tmp_path_factory.mktemp("стенд") / name
    write_calibration(rig, path, format)
    loaded = read_calibration(path)
    assert loaded.names == rig.names
    assert projections(loaded) == pytest.approx(projections(rig), abs=1e-6)


@pytest.mark.parametrize("format", ["opencv", "kalibr"])
def test_four_cameras_survive(tmp_path, format):
    rig = stereo_rig(cameras=4)
    write_calibration(rig, tmp_path / "rig.yaml", format)
    assert projections(read_calibration(tmp_path / "rig.yaml")) == pytest.approx(projections(rig), abs=1e-6)


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_the_two_files_of_opencvs_sample_are_read(tmp_path, suffix):
    m1, d1, m2, d2, rotation, translation = opencv_arguments(RIG)
    write_storage(tmp_path / f"intrinsics{suffix}", M1=m1, D1=d1, M2=m2, D2=d2)
    write_storage(tmp_path / f"extrinsics{suffix}", R=rotation, T=translation / 0.025)
    (tmp_path / f"._intrinsics{suffix}").write_bytes(b"\xff\x00")
    assert projections(read_calibration(tmp_path, unit_m=0.025, image_size=SIZE)) == pytest.approx(projections(RIG))
    with pytest.raises(InputError, match=r"unit of T, whose length here is 3\.2\b.*--unit"):
        read_calibration(tmp_path, image_size=SIZE)
    with pytest.raises(InputError, match="--image-size"):
        read_calibration(tmp_path, unit_m=1)
    with pytest.raises(InputError, match="extrinsics too"):
        read_calibration(tmp_path / f"intrinsics{suffix}", unit_m=1, image_size=SIZE)


@pytest.mark.parametrize("header", ["%YAML:1.0", "%YAML:1.0\n---", "%YAML 1.2\n---", "\ufeff%YAML:1.0", ""])
def test_every_header_of_opencv_is_read(tmp_path, header):
    (tmp_path / "a.yml").write_text(OPENCV_TEXT.format(header=header), encoding="utf-8", newline="\r\n")
    camera = read_calibration(tmp_path / "a.yml", image_size=(640, 480))["cam0"]
    assert camera.project([0.1, 0, 1]) == pytest.approx([399.84, 240])


def test_opencv_reads_what_we_write(tmp_path):
    write_calibration(RIG, tmp_path / "a.yml", "opencv")
    storage = cv2.FileStorage(str(tmp_path / "a.yml"), cv2.FILE_STORAGE_READ)
    m2, d2, rotation, translation = (storage.getNode(key).mat() for key in ("M2", "D2", "R", "T"))
    pixels = cv2.projectPoints(POINTS, cv2.Rodrigues(rotation)[0], translation, m2, d2)[0]
    assert pixels.reshape(-1, 2) == pytest.approx(projections(RIG)[1], abs=1e-6)


def test_four_coefficients_are_not_guessed_at(tmp_path):
    write_storage(tmp_path / "a.yml", K1=RIG["left"].matrix, D1=np.array([0.1, 0, 0, 0]))
    with pytest.raises(InputError, match="--fisheye"):
        read_calibration(tmp_path, image_size=SIZE)
    assert read_calibration(tmp_path, image_size=SIZE, fisheye=True)["cam0"].lens == "fisheye"


def test_a_ros_pair_is_read_whatever_order_its_files_come_in(tmp_path):
    m1, d1, m2, d2, rotation, translation = opencv_arguments(RIG)
    r1, r2, p1, p2 = cv2.stereoRectify(m1, d1, m2, d2, SIZE, rotation, translation)[:4]
    keys = "camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"
    for name, matrices in {"b": (m1, d1, r1, p1), "a": (m2, d2, r2, p2)}.items():
        content = {key: {"data": matrix.ravel().tolist()} for key, matrix in zip(keys, matrices, strict=True)}
        content |= {"image_width": SIZE[0], "image_height": SIZE[1], "camera_name": f"narrow_stereo/{name}"}
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(content))
    rig = read_calibration(tmp_path)
    assert rig.names == ("left", "right")
    assert projections(rig) == pytest.approx(projections(RIG), abs=1e-6)
    (tmp_path / "a.yaml").write_text((tmp_path / "b.yaml").read_text())
    with pytest.raises(InputError, match="not one stereo calibration"):
        read_calibration(tmp_path)


def test_our_ros_files_rectify_a_point_onto_one_row(tmp_path):
    write_calibration(RIG, tmp_path / "ros", "ros")
    rectified = []
    for name, pixels in zip(RIG, projections(RIG), strict=True):
        content = yaml.safe_load((tmp_path / "ros" / f"{name}.yaml").read_text())
        k, d, r, p = (
            np.reshape(part["data"], (part["rows"], -1)) for part in content.values() if isinstance(part, dict)
        )
        rectified.append(cv2.undistortPoints(pixels[:, None], k, d, R=r, P=p).reshape(-1, 2))
    disparity, row_gap = (rectified[0] - rectified[1]).T
    assert np.abs(row_gap).max() < 1e-3
    assert -p[0, 3] / disparity == pytest.approx(POINTS[:, 2], rel=0.01)
    assert p[1:, 3].tolist() == [0, 0]


@pytest.mark.parametrize("key", ["T_cn_cnm1", "T_cam_imu", "T_imu_cam"])
def test_kalibrs_poses_point_the_documented_way(tmp_path, key):
    first = Pose.from_rotation_vector([0.5, 1, 0], [1, 2, 3])
    second_from_first = Pose.from_rotation_vector([0, 0.1, 0], [-0.1, 0, 0])
    poses = {
        "T_cn_cnm1": (Pose.identity(), second_from_first),
        "T_cam_imu": (first, second_from_first @ first),
        "T_imu_cam": (first.inverse(), (second_from_first @ first).inverse()),
    }[key]
    chain = {f"cam{index}": KALIBR_CAMERA | {key: pose.matrix.tolist()} for index, pose in enumerate(poses)}
    (tmp_path / "chain.yaml").write_text(yaml.safe_dump(chain))
    assert read_calibration(tmp_path)["cam1"].camera_from_rig.matrix == pytest.approx(second_from_first.matrix)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (yaml.safe_dump({"cam0": KALIBR_CAMERA | {"camera_model": "omni"}}), "'omni' .* not supported"),
        (yaml.safe_dump({"cam0": KALIBR_CAMERA | {"intrinsics": ["800,5", 800, 320, 240]}}), "'intrinsics' holds"),
        (yaml.safe_dump({"cam0": KALIBR_CAMERA | {"intrinsics": [800]}}), "1 numbers, where 4"),
        (yaml.safe_dump({"cam0": KALIBR_CAMERA | {"resolution": [[[640]], 480]}}), "not a small array"),
        ("a: !!python/object/apply:os.getcwd []", "no calibration was found"),
        ("cam0: [1, 2", "not valid YAML"),
        ("", "it is empty"),
        ("just words", "no calibration was found"),
    ],
)
def test_what_cant_be_read_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "odd.yaml").write_text(text)
    with pytest.raises(InputError, match=f"odd.yaml.*{cause}"):
        read_calibration(tmp_path / "odd.yaml")


@pytest.mark.parametrize(
    ("format", "change", "cause"),
    [
        ("kalibr", {"distortion": [0, 0, 0, 0, 0.1]}, "--fix k3"),
        ("ros", {"matrix": [[800, 1, 320], [0, 800, 240], [0, 0, 1]]}, "skew"),
    ],
)
def test_a_lens_that_a_format_lacks_is_refused(tmp_path, format, change, cause):
    with pytest.raises(InputError, match=cause):
        write_calibration(Rig({**RIG, "right": replace(RIG["right"], **change)}), tmp_path / "out", format)
    assert list(tmp_path.iterdir()) == []


def test_the_command_converts_there_and_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RIG.save("rig.json")
    assert CliRunner().invoke(app, "convert rig.json -o chain.yaml").exit_code == 2
    assert CliRunner().invoke(app, "convert rig.json -o chain.yaml --to kalibr").exit_code == 0
    result = CliRunner().invoke(app, "convert chain.yaml -o back.json --name a --name b --json")
    assert json.loads(result.stdout)["baseline_m"] == pytest.approx(0.08)
    assert Rig.load("back.json").names == ("a", "b")
