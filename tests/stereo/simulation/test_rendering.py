from dataclasses import replace

import cv2
import numpy as np
import pytest

from stereo import Chessboard, InputError
from stereo import simulation as sim

RIG = sim.stereo_rig(image_size=(480, 360))
BOARD = Chessboard(inner_corners=(7, 5), square_m=0.03)


def project_with_opencv(camera, points_in_rig):
    pose = camera.camera_from_rig
    pixels, _ = cv2.projectPoints(
        points_in_rig, pose.rotation_vector, pose.translation, camera.matrix, camera.distortion
    )
    return pixels.reshape(-1, 2)


def points_in_scene(scene, camera, view):
    rays = camera.unproject(np.stack(np.meshgrid(*map(np.arange, camera.image_size)), axis=-1))
    return (camera.camera_from_rig @ scene.rig_from_scene).inverse().apply(rays * (view.z_m / rays[..., 2])[..., None])


@pytest.fixture(scope="module")
def cabinet():
    scene = sim.cabinet_scene(1, distance_m=0.8, tilt_rad=0.2, defects=sim.DEFECT_LABELS, cables=0)
    return scene, sim.render(scene, RIG["left"])


@pytest.mark.parametrize("sag", [0, 0.02])
def test_opencv_finds_the_corners_where_it_projects_them(sag):
    (pose,) = sim.board_poses(RIG, BOARD, 1, seed=2)
    image = sim.render(sim.board_scene(BOARD, pose, sag=sag), RIG["right"]).image
    _, corners = cv2.findChessboardCorners(image, (7, 5))
    corners = cv2.cornerSubPix(image[..., 1].copy(), corners, (5, 5), (-1, -1), (3, 50, 1e-4)).reshape(-1, 2)
    truth = project_with_opencv(RIG["right"], pose.apply(sim.sagged_points_m(BOARD, sag)))
    error = min(corners - truth, corners[::-1] - truth, key=np.linalg.norm)
    assert np.abs(error).max() < 0.2
    assert np.abs(error.mean(axis=0)).max() < 0.03


def test_depth_puts_every_pixel_on_the_plane():
    scene = sim.plane_scene(1.2, tilt_rad=0.5)
    points = points_in_scene(scene, RIG["right"], sim.render(scene, RIG["right"]))
    assert np.abs(points[..., 2]).max() < 1e-6


def test_a_dent_is_as_deep_and_as_wide_as_stated(cabinet):
    scene, view = cabinet
    index = view.labels.index("dent")
    dent, (x1, y1, x2, y2) = view.defects[index], view.xyxy[index].round().astype(int)
    points = points_in_scene(scene, RIG["left"], view)[y1:y2, x1:x2].reshape(-1, 3)
    assert 0.002 <= -dent.relief_m <= 0.008
    assert points[:, 2].max() == pytest.approx(-dent.relief_m, rel=0.05)
    assert np.ptp(points[points[:, 2] > 1e-5, :2], axis=0) == pytest.approx(dent.size_m, abs=0.004)


def test_each_box_is_centred_on_a_defect_of_10_to_60_mm(cabinet):
    scene, view = cabinet
    assert view.labels == sim.DEFECT_LABELS
    centres = project_with_opencv(RIG["left"], np.array([scene.position_in_rig_m(each) for each in view.defects]))
    assert view.xyxy.reshape(-1, 2, 2).mean(axis=1) - 0.5 == pytest.approx(centres, abs=1.5)
    assert all(0.01 <= max(defect.size_m) <= 0.06 for defect in view.defects)


def test_noise_has_the_stated_strength_and_follows_the_seed(cabinet):
    scene, view = cabinet
    assert (sim.render(scene, RIG["left"]).image == view.image).all()
    difference = sim.render(scene, RIG["left"], seed=1).image.astype(float) - view.image
    assert difference[view.image < 240].std() / np.sqrt(2) == pytest.approx(2, rel=0.05)


def test_a_defect_out_of_sight_has_no_box(cabinet):
    scene, _ = cabinet
    assert sim.render(scene.moved(sim.facing_pose((1.5, 0, 0), 0)), RIG["left"]).xyxy.shape == (0, 4)


def test_in_a_subtle_cabinet_a_dent_hardly_shows_and_a_loose_breaker_stays_straight():
    def dent_shading(scene):
        flattened = [replace(surface, height_m=None) for surface in scene.surfaces]
        view, flat = (sim.render(each, RIG["left"], noise=0) for each in (scene, replace(scene, surfaces=flattened)))
        x1, y1, x2, y2 = view.xyxy[0].astype(int)
        return cv2.blur(view.image.astype(float) - flat.image, (3, 3))[y1:y2, x1:x2].std()

    plain, subtle = (
        sim.cabinet_scene(3, defects=["dent", "loose_part"], cables=0, subtle=subtle) for subtle in (False, True)
    )
    assert dent_shading(subtle) < dent_shading(plain) / 2
    assert subtle.defects[1].size_m == pytest.approx((0.018, 0.048), abs=0.002)


def test_an_unknown_defect_lists_the_known():
    with pytest.raises(InputError, match=r"rust.*crack, fouling"):
        sim.cabinet_scene(0, defects=["rust"])
