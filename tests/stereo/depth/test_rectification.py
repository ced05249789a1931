from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

import stereo
from stereo import simulation
from stereo.depth import Rectification

FISHEYE = {"lens": "fisheye", "focal_px": 130, "distortion": (0.02, -0.01)}
LAYOUTS = {
    "plain": ({}, {"position_m": (0.1, 0.002, -0.003), "turn_deg": (0.5, -1, 0.7)}),
    "swapped": ({}, {"position_m": (-0.1, 0, 0)}),
    "below": ({}, {"position_m": (0, 0.1, 0)}),
    "above": ({}, {"position_m": (0, -0.1, 0)}),
    "diagonal": ({}, {"position_m": (0.08, 0.06, 0)}),
    "toed-in": ({"turn_deg": (0, 8, 0)}, {"position_m": (0.25, 0, 0), "turn_deg": (0, -8, 0)}),
    "upside-down": ({}, {"position_m": (0.1, 0, 0), "turn_deg": (0, 0, 180)}),
    "unequal": ({}, {"position_m": (0.1, 0, 0), "size": (720, 480), "focal_px": 620}),
    "fisheye": (FISHEYE, {"position_m": (0.2, 0, 0), **FISHEYE}),
}


@pytest.fixture(params=LAYOUTS)
def any_rig(request, camera_at):
    return stereo.Rig(dict(zip(("left", "right"), (camera_at(**each) for each in LAYOUTS[request.param]), strict=True)))


def test_every_layout_gives_true_depth(any_rig, plane, shoot):
    scene = plane(10)
    depth = stereo.DepthEstimator(any_rig, (0.6, 2.0))(shoot(any_rig, scene))
    error = np.abs(depth.z_m / simulation.render(scene, depth.camera).z_m - 1)
    middle = tuple(slice(3 * side // 8, 5 * side // 8) for side in error.shape)
    assert np.mean(error[middle] < 0.01) > 0.95
    assert np.mean(error < 0.01) > 0.9 * np.isfinite(error).mean()
    off_plane_m = scene.rig_from_scene.inverse().apply(depth.to_cloud().points_in_rig)[:, 2]
    assert np.median(np.abs(off_plane_m)) * depth.camera.matrix[0, 0] * depth.baseline_m < 0.12  # pixels, at 1 m
    likeness = np.corrcoef(
        depth.warped[middle][error[middle] < 1].ravel(), depth.image[middle][error[middle] < 1].ravel()
    )
    assert likeness[0, 1] > 0.9


def test_matches_share_a_line_and_the_opencv_matrices_agree(any_rig):
    rectification = Rectification(any_rig)
    points = np.random.default_rng(0).uniform([-0.15, -0.15, 0.8], [0.25, 0.15, 2], (50, 3))
    raw = {name: camera.project(camera.camera_from_rig.apply(points)) for name, camera in any_rig.items()}
    first, second = (rectification.to_rectified(name, pixels) for name, pixels in raw.items())
    axis, matrices = rectification.axis, rectification.opencv_matrices()
    np.testing.assert_allclose(first[:, 1 - axis], second[:, 1 - axis], atol=1e-6)
    np.testing.assert_allclose(rectification.to_raw("right", second), raw["right"], atol=1e-6)

    in_view = cv2.perspectiveTransform(np.column_stack([first, (first - second)[:, axis]])[None], matrices["Q"])[0]
    np.testing.assert_allclose(in_view, rectification.camera.camera_from_rig.apply(points), atol=1e-7)
    projected = np.column_stack([in_view, np.ones(50)]) @ matrices["P2"].T
    np.testing.assert_allclose(projected[:, :2] / projected[:, 2:], second, atol=1e-5)
    camera = any_rig["right"]
    if camera.lens != "fisheye":
        by_opencv = cv2.undistortPoints(
            raw["right"], camera.matrix, camera.distortion, R=matrices["R2"], P=matrices["P2"]
        )
        np.testing.assert_allclose(by_opencv.reshape(-1, 2), second, atol=0.01)


def test_the_reference_stays_upright_and_keeps_its_view(any_rig):
    rectification = Rectification(any_rig)
    right, down = rectification.to_rectified("left", [[200, 120], [160, 160]]) - rectification.to_rectified(
        "left", [160, 120]
    )
    assert right[0] > abs(right[1])
    assert down[1] > abs(down[0])
    assert rectification.retained("left") > (0.7 if any_rig["left"].lens == "fisheye" else 0.99)


def test_an_ideal_rig_is_left_as_it_is(camera_at, shifted_pair):
    rig = stereo.Rig({"left": camera_at(distortion=()), "right": camera_at((0.1, 0, 0), distortion=())})
    image = shifted_pair(0, (320, 240))[0]
    np.testing.assert_array_equal(Rectification(rig).rectify("right", image), image)
    assert Rectification(rig).valid("left").all()


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, 1), (np.uint8, 3), (np.uint16, 3), (np.float32, 1)])
def test_resampling_is_bilinear_and_black_where_unseen(any_rig, dtype, channels):
    rectification, brightest = Rectification(any_rig), 65535 if dtype == np.uint16 else 255
    for name, camera in any_rig.items():
        if camera.matrix[0, 0] > 1.5 * rectification.focal_px:
            continue  # It is blurred first.
        planes = np.random.default_rng(0).integers(0, brightest + 1, (channels, *camera.image_size[::-1]))
        valid = rectification.valid(name)
        places = rectification.to_raw(name, np.stack(np.indices(valid.shape)[::-1], axis=-1))
        np.testing.assert_array_equal(valid, camera.sees(places))
        found = np.atleast_3d(rectification.rectify(name, np.moveaxis(planes.astype(dtype), 0, -1).squeeze()))
        assert found.dtype == dtype
        assert not found[~valid].any()
        for plane, levels in zip(planes, found[valid].T, strict=True):
            expected = map_coordinates(plane, places[valid].T[::-1], float, order=1, mode="nearest")
            # Rounding, and 0.002 px each way on the steepest of edges.
            np.testing.assert_allclose(levels, expected, atol=0.5 + 0.004 * brightest)
            assert abs(np.mean(levels - expected)) < 0.0001 * brightest


def test_swapped_cameras_are_reported(camera_at, caplog):
    stereo.DepthEstimator(stereo.Rig({"left": camera_at(), "right": camera_at((-0.1, 0, 0))}))
    assert "swapped" in caplog.text


def test_boxes_map_both_ways_around_their_contents(any_rig):
    rectification, raw = Rectification(any_rig), np.zeros((240, 320), np.uint8)
    raw[60:110, 190:250] = 255
    box = rectification.boxes_to_rectified("left", [190, 60, 250, 110])
    rows, columns = np.nonzero(rectification.rectify("left", raw) > 127)
    np.testing.assert_allclose(box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.5)
    back = rectification.boxes_to_raw("left", box)
    assert (back[:2] <= [190.01, 60.01]).all()
    assert (back[2:] >= [249.99, 109.99]).all()
    corners = rectification.to_raw("left", box[[0, 1, 2, 1, 0, 3, 2, 3]].reshape(4, 2) - 0.5) + 0.5
    np.testing.assert_allclose(back, [*corners.min(axis=0), *corners.max(axis=0)], atol=0.5)


def test_a_rational_lens_that_folds_gives_no_folded_or_black_view(camera_at, caplog):
    # Like a fit to the middle of a wide lens: it turns back well inside the image.
    lens = {"lens": "rational", "focal_px": 170, "distortion": (-0.3, -0.02, 0, 0, 0, 0.05, 0.01, 0)}
    rig = stereo.Rig({"left": camera_at(**lens), "right": camera_at((0.1, 0, 0), **lens)})
    rectification = stereo.DepthEstimator(rig).rectification
    valid = rectification.valid("left")
    raw_x = rectification.rectify("left", np.tile(np.arange(320, dtype=np.uint16) * 200, (240, 1))).astype(int)
    assert valid.mean() > 0.5
    assert (np.diff(raw_x)[valid[:, 1:] & valid[:, :-1]] >= 0).all()
    assert not raw_x[~valid].any()
    assert f"keeps {rectification.retained('left'):.0%}" in caplog.text


def test_black_borders_get_no_depth(camera_at, plane, shoot):
    lens = {"distortion": (0.3,)}
    rig = stereo.Rig({"left": camera_at(**lens), "right": camera_at((0.1, 0.02, 0), (0, 0, 12), **lens)})
    depth = stereo.DepthEstimator(rig)(shoot(rig, plane()))
    rectification = depth.pair.rectification
    rows, columns = np.nonzero(np.isfinite(depth.z_m))
    in_second = np.rint(columns - depth.disparity_px[rows, columns] - rectification.offset_px).astype(int)
    assert rectification.valid("left").mean() < 0.9
    assert depth.density > 0.4
    assert rectification.valid("left")[rows, columns].all()
    assert rectification.valid("right")[rows, in_second].all()
    assert np.isnan(depth.filled().z_m[~rectification.valid("left")]).all()


@given(st.tuples(*[st.floats(-12, 12)] * 3), st.floats(0, 2 * np.pi), st.floats(-0.3, 0.3))
def test_disparity_gives_depth_for_any_pose(camera_at, turn_deg, bearing, ahead):
    second = camera_at(0.1 * np.array([np.cos(bearing), np.sin(bearing), ahead]), turn_deg)
    geometry = Rectification(stereo.Rig({"a": camera_at(), "b": second}))
    in_views = [camera.camera_from_rig.apply([0.05, -0.02, 1.3]) for camera in geometry.rig.values()]
    shift = geometry.rig["a"].project(in_views[0]) - geometry.rig["b"].project(in_views[1])
    expected = geometry.side * (geometry.focal_px * geometry.baseline_m / in_views[0][2] + geometry.offset_px)
    np.testing.assert_allclose(shift, np.eye(2)[geometry.axis] * expected, atol=1e-8)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({}, "same place"),
        ({"position_m": (0.01, 0, 0.2)}, "can't be rectified"),
        ({"position_m": (0.1, 0, 0), "turn_deg": (0, 180, 0)}, "faces away"),
    ],
)
def test_pairs_that_cannot_give_depth_are_refused(camera_at, second, message):
    with pytest.raises(stereo.InputError, match=message):
        Rectification(stereo.Rig({"a": camera_at(), "b": camera_at(**second)}))


def test_binned_cropped_and_mirrored_frames_adapt_the_rig(rig, frames, plane):
    whole = stereo.geometry.Readout((480, 360))
    estimator = stereo.DepthEstimator(stereo.Rig({name: replace(rig[name], readout=whole) for name in rig}), (0.5, 3))
    for readout, read_out in [
        (replace(whole, binning=(2, 2)), lambda image: cv2.resize(image, (240, 180), interpolation=cv2.INTER_AREA)),
        (replace(whole, origin=(64, 32)), lambda image: image[32:300, 64:400]),
        (replace(whole, mirrored=(True, False)), lambda image: image[:, ::-1]),
    ]:
        info = dict.fromkeys(rig, stereo.capture.FrameInfo(readout=readout))
        depth = estimator(stereo.FrameSet({name: read_out(frames[name]) for name in rig}, info=info))
        assert np.mean(np.abs(depth.z_m / simulation.render(plane(), depth.camera).z_m - 1) < 0.01) > 0.7
    with pytest.raises(stereo.InputError, match="240x180"):
        estimator({name: image[::2, ::2] for name, image in frames.items()})
