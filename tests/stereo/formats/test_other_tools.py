"""One known rig, written out by each tool's own conventions, must read back as that rig."""

import gzip
import json
import re

import cv2
import numpy as np
import pytest
import scipy.io
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import stereo
from stereo import InputError, read_calibration

SIZE = (1280, 720)
K1, K2 = (np.array([[f, 0, cx], [0, f + 1, cy], [0, 0, 1]]) for f, cx, cy in [(700.0, 642, 358), (715.0, 650, 364)])
D1, D2 = np.array([-0.2, 0.05, 0.001, -0.002, 0.01]), np.array([-0.1, 0.02, 0.003, 0.001, -0.02])
TURN, T = np.array([0.01, 0.02, -0.005]), np.array([-0.12, 0.001, 0.002])
R = cv2.Rodrigues(TURN)[0]
POINTS = np.random.default_rng(0).uniform([-0.3, -0.2, 1], [0.3, 0.2, 2], (20, 3))
CAMERAS = [(K1, D1, np.zeros(3), np.zeros(3)), (K2, D2, TURN, T)]
TRUTH = np.array([cv2.projectPoints(POINTS, turn, t, k, d)[0][:, 0] for k, d, turn, t in CAMERAS])
ARRAYS = (K1, D1, K2, D2, R, T * 1000)
GIVEN = {"unit_m": 0.001, "image_size": SIZE}


def words(*arrays):
    return " ".join(str(value) for array in arrays for value in np.ravel(array).tolist())


def pinhole(k):
    return [k[0, 0].item(), k[1, 1].item(), *k[:2, 2].tolist()]


def storage(keys, suffix=".yml", flags=0, values=ARRAYS):
    file = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY | flags)
    file.writeComment("Calibrated at http://localhost today.")
    for key, value in zip(keys.split(), values, strict=True):
        file.write(key, value)
    return file.releaseAndGetString()


def camera_info(case, **changes):
    r1, r2, p1, p2 = cv2.stereoRectify(K1, D1, K2, D2, SIZE, R, T[:, None])[:4]
    for name, matrices in {"left": (K1, D1, r1, p1), "right": (K2, D2, r2, p2)}.items():
        message = {"header": {"frame_id": name}, "height": 720, "width": 1280, "distortion_model": "plumb_bob"}
        message |= {key: each.ravel().tolist() for key, each in zip(case("kdrp"), matrices, strict=True)}
        message |= {"binning_x": 0, "binning_y": 0, "roi": {"x_offset": 0, "height": 0, "width": 0}} | changes
        yield f"{name}.yaml", f"{yaml.safe_dump(message)}---\n" * 2


def zed():
    text = f"[STEREO]\nBaseline=120\nTY=-1\nTZ=-2\nRX_HD={TURN[0]}\nCV_HD={TURN[1]}\nRZ_HD={TURN[2]}\nCV_2K=9\n"
    keys = ["fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3"]
    for side, k, d in [("LEFT", K1, D1), ("RIGHT", K2, D2)]:
        lines = (f"{key}={value} \n" for key, value in zip(keys, [*pinhole(k), *d], strict=True))
        text += f"[{side}_CAM_HD] \n{''.join(lines)}\n"
    return text


def depthai():
    def camera(k, d, to=-1, rotation=R, shift_m=T):
        link = {"rotationMatrix": rotation.tolist(), "translation": dict(zip("xyz", shift_m * 100, strict=True))}
        lens = {"intrinsicMatrix": k.tolist(), "distortionCoeff": [*d, *[0] * 9], "cameraType": 0}
        return lens | {"width": 1280, "height": 720, "extrinsics": link | {"toCameraSocket": to}}

    cameras = [[2, camera(K2, D2, 0, R.T, -T / 2)], [0, camera(K1, D2)], [1, camera(K1, D1, 2)]]
    return json.dumps(
        {"cameraData": cameras, "stereoRectificationData": {"leftCameraSocket": 1, "rightCameraSocket": 2}}
    )


def kitti():
    return "calib_time: 09-Jan-2012 13:57:47\n" + "".join(
        f"S_0{n}: 1.28e+03 7.2e+02\nK_0{n}: {words(k)}\nD_0{n}: {words(d)}\nR_0{n}: {words(cv2.Rodrigues(turn)[0])}\n"
        f"T_0{n}: {words(t)}\nS_rect_0{n}: 1242 375\nP_rect_0{n}: 700 0 600 {-350 * n} 0 700 170 0 0 0 1 0\n"
        for n, (k, d, turn, t) in enumerate(CAMERAS)
    )


TEXTS = {
    "counted from 0": {"c.yml": storage("K0 D0 K1 D1 R T")},
    "sides as letters": {"c.xml": storage("mtxL distL mtxR distR R t", ".xml")},
    "sides first": {"c.yml": storage("left_K left_distortion right_K right_distortion Rotation Translation")},
    "no space": {"c.yml": storage("M1 D1 M2 D2 R T").replace("data: [", "data:[")},
    **{
        f"base64 in {suffix}": {f"c{suffix}": storage("M1 D1 M2 D2 R T", suffix, cv2.FILE_STORAGE_BASE64)}
        for suffix in (".yml", ".xml", ".json")
    },
    "JSON with comments": {"c.json": storage("M1 D1 M2 D2 R T", ".json")},
    "a file for each camera": {
        "a_right.yml": storage("K D R", values=(K2, D2, np.eye(3))),
        "b_left.yml": storage("K D R", values=(K1, D1, np.eye(3))),
        "pose.yml": storage("R T", values=ARRAYS[4:]),
        "notes.json": "{}",
    },
    "ROS 1 topic": dict(camera_info(str.upper)),
    "ROS 2 topic": dict(camera_info(str.lower)),
    "ZED": {"SN1.conf": zed()},
    "DepthAI": {"calib.json": depthai()},
    "KITTI": {"calib_cam_to_cam.txt": kitti()},
    "COLMAP": {
        "cameras.txt": "# Number of cameras: 2\n"
        + "".join(
            f"{n} FULL_OPENCV 1280 720 {words(np.add(pinhole(k), [0, 0, 0.5, 0.5]), d)} 0 0 0\n"
            for n, k, d in [(2, K2, D2), (1, K1, D1)]
        ),
        "rigs.txt": f"1 2 CAMERA 1 CAMERA 2 1 {words(np.roll(Rotation.from_matrix(R).as_quat(), 1), T * 1000)}\n",
    },
    "mrcal": {
        f"camera-{n}.cameramodel": f"# Made today\n{{\n'lensmodel': 'LENSMODEL_OPENCV5',\n'imagersize': [1280, 720,],\n"
        f"'intrinsics': {[*pinhole(k), *d.tolist()]},\n'extrinsics': {[*turn.tolist(), *t.tolist()]},"
        "'more': b'{#',\n}"
        for n, (k, d, turn, t) in enumerate(CAMERAS)
    },
}
MIDDLEBURY = """cam0=[700 0 300; 0 700 240; 0 0 1]
cam1=[700 0 330; 0 700 240; 0 0 1]
doffs=30
baseline=178
width=640
height=480"""


def read(folder, files, **options):
    for name, text in files.items():
        (folder / name).write_text(text, newline="\r\n")
    return read_calibration(folder, **options)


def assert_true_rig(rig):
    pixels = np.array([camera.project(camera.camera_from_rig.apply(POINTS)) for camera in rig.values()])
    np.testing.assert_allclose(pixels, TRUTH, atol=1e-6)
    assert [camera.image_size for camera in rig.values()] == [SIZE] * 2


@pytest.mark.parametrize("tool", TEXTS)
def test_each_text_format_projects_as_opencv_does(tmp_path, tool):
    assert_true_rig(read(tmp_path, TEXTS[tool], **GIVEN))


def test_packed_and_binary_arrays_are_read(tmp_path):
    arrays = dict(zip(["K1", "D1", "K2", "D2", "R", "T"], ARRAYS, strict=True)) | {"map": np.zeros((50, 50))}
    np.savez_compressed(tmp_path / "c.npz", **arrays, pickled=np.array([{}]))
    scipy.io.savemat(tmp_path / "c.mat", arrays)
    (tmp_path / "c.yml.gz").write_bytes(gzip.compress(storage("M1 D1 M2 D2 R T").encode()))
    (tmp_path / "c.yml").write_text(storage("M1 D1 M2 D2 R T"), "utf-16")
    for path in tmp_path.iterdir():
        assert_true_rig(read_calibration(path, **GIVEN))
        path.write_bytes(path.read_bytes()[:101])
        with pytest.raises(InputError, match=path.name):
            read_calibration(path, **GIVEN)


def test_matlabs_struct_counts_pixels_from_1_and_is_transposed(tmp_path):
    struct = {"RotationOfCamera2": R.T, "TranslationOfCamera2": T * 1000}
    for number, (k, d, *_) in enumerate(CAMERAS, 1):
        struct[f"CameraParameters{number}"] = {
            "IntrinsicMatrix": np.add(k, [[0, 0, 1], [0, 0, 1], [0, 0, 0]]).T,
            "RadialDistortion": d[[0, 1, 4]],
            "TangentialDistortion": d[2:4],
            "ImageSize": SIZE[::-1],
            "WorldUnits": "millimeters",
        }
    scipy.io.savemat(tmp_path / "rig.mat", {"s": struct})
    assert_true_rig(read_calibration(tmp_path / "rig.mat"))


def test_kitti_is_rectified_unless_the_raw_size_is_given(tmp_path):
    rig = read(tmp_path, TEXTS["KITTI"])
    assert (rig.names, rig["image_01"].image_size) == (("image_00", "image_01"), (1242, 375))
    assert rig["image_01"].position_in_rig_m == pytest.approx([0.5, 0, 0])


def test_middlebury_gives_its_own_formulas_depth(tmp_path):
    rig = read(tmp_path, {"calib.txt": MIDDLEBURY})
    point = stereo.triangulate(rig, {"left": [[400, 200]], "right": [[360, 200]]}).points_in_rig[0]
    assert point[2] == pytest.approx(0.178 * 700 / (40 + 30))


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ({"c.yml": storage("K D xi", values=(K1, D1, 1.3))}, GIVEN, "'xi' makes it an omnidirectional"),
        ({"c.yml": storage("K D model_type", values=(K1, D1, "MEI"))}, GIVEN, "'model_type' is 'mei'"),
        ({"c.yml": storage("M1 D1 Other D2 R T")}, GIVEN, "no 'M2'"),
        ({"c.yml": storage("M1 D1 K1 D2 R T")}, GIVEN, "'M1' and 'K1' differ"),
        ({"c.yml": storage("K D imageSize", values=(K1, D1, np.array([720.0, 1280])))}, {}, "height first"),
        ({name: storage("K D", values=(K1, D1)) for name in ("a.yml", "b.yml")}, GIVEN, "left or right in its name"),
        (TEXTS["counted from 0"], GIVEN | {"unit_m": 1}, "baseline 120 m"),
        (TEXTS["counted from 0"], GIVEN | {"image_size": (640, 480)}, "outside an image of 640x480"),
        (dict(camera_info(str.lower, binning_x=2)), {}, "'binning_x'"),
        (dict(camera_info(str.lower, roi={"width": 640, "height": 480})), {}, "'roi'"),
        (TEXTS["ZED"], {}, "--image-size: 1280x720"),
        ({"SN1.conf": zed() + "k4=0.1"}, GIVEN, "'k4'"),
        ({"calib.txt": MIDDLEBURY.replace("doffs=30", "doffs=0")}, {}, "'doffs'"),
        ({"cameras.txt": TEXTS["COLMAP"]["cameras.txt"]}, {}, "also a rigs.txt"),
        ({"cameras.txt": "1 FOV 640 480 500 500 320 240 0.9"}, {}, "'FOV' is not supported"),
        (TEXTS["DepthAI"] | TEXTS["no space"], GIVEN, r"more than one calibration \(DepthAI, OpenCV\)"),
    ],
)
def test_a_field_that_changes_the_meaning_is_never_passed_over(tmp_path, files, options, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, files, **options)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("tool", ["ROS 2 topic", "ZED", "DepthAI", "KITTI", "COLMAP", "mrcal", "base64 in .json"])
@given(
    place=st.floats(0, 1, exclude_max=True), word=st.sampled_from(["", "0", "1e999", "nan", "[]", "{}", "x", "None"])
)
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, tool, place, word):
    name, text = max(TEXTS[tool].items())
    found = list(re.finditer(r"[\w.+-]+", text))
    start, stop = found[int(place * len(found))].span()
    try:
        read(tmp_path_factory.mktemp("damaged"), TEXTS[tool] | {name: text[:start] + word + text[stop:]}, **GIVEN)
    except InputError as error:
        assert name in str(error)


def test_a_written_chain_says_which_cameras_overlap(tmp_path):
    behind = stereo.Pose.from_rotation_vector([0, np.pi, 0], [0, 0, -0.1])
    poses = [stereo.Pose.identity(), stereo.Pose(R, T), behind]
    rig = stereo.Rig({str(n): stereo.Camera(SIZE, K1, camera_from_rig=pose) for n, pose in enumerate(poses)})
    stereo.write_calibration(rig, tmp_path / "chain.yaml", "kalibr")
    chain = yaml.safe_load((tmp_path / "chain.yaml").read_text())
    assert [camera["cam_overlaps"] for camera in chain.values()] == [[1], [0], []]
