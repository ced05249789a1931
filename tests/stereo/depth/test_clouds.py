import sys

import cv2
import numpy as np
import pytest

import stereo
from stereo.depth import DepthMap, PointCloud, colour_depth, read_depth, surfaces, write_depth


@pytest.fixture
def wall_at_four_metres(camera_at):
    z_m = np.full((240, 320), 4.0, np.float32)
    z_m[:10] = np.nan
    image = np.random.default_rng(0).integers(256, size=(240, 320, 3), dtype=np.uint8)
    return DepthMap(z_m=z_m, image=image, camera=camera_at(distortion=()), baseline_m=0.1)


def test_a_cloud_holds_each_known_pixel_with_its_colour(depth):
    cloud, known = depth.to_cloud(), np.isfinite(depth.z_m)
    pixels = depth.camera.project(depth.camera.camera_from_rig.apply(cloud.points_in_rig))
    np.testing.assert_allclose(pixels, np.argwhere(known)[:, ::-1], atol=1e-3)
    np.testing.assert_array_equal(cloud.colours, depth.image[known])


@pytest.mark.parametrize(("name", "stored"), [("wall.TIF", np.float32(4)), ("стена 1.png", np.uint16(4000))])
def test_metres_and_millimetres_give_the_same_cloud_at_four_metres(tmp_path, wall_at_four_metres, name, stored):
    wall = wall_at_four_metres
    write_depth(tmp_path / name, wall.z_m)
    by_opencv = cv2.imdecode(np.fromfile(tmp_path / name, np.uint8), cv2.IMREAD_UNCHANGED)
    assert (by_opencv.dtype, by_opencv[-1, -1]) == (stored.dtype, stored)
    read = DepthMap(z_m=read_depth(tmp_path / name), image=wall.image, camera=wall.camera, baseline_m=0.1)
    np.testing.assert_array_equal(read.z_m, wall.z_m)
    points = np.asarray(surfaces.to_open3d(read.to_cloud()).points)
    assert len(points) == 230 * 320
    np.testing.assert_allclose(points[:, 2], 4)


@pytest.mark.parametrize("z_m", [65.6, 0.0002, np.inf])
def test_depth_that_a_png_cannot_hold_is_refused(tmp_path, z_m):
    with pytest.raises(stereo.InputError, match="Write a TIFF"):
        write_depth(tmp_path / "depth.png", np.array([[1, z_m]], np.float32))
    assert not any(tmp_path.iterdir())


def test_other_files_are_not_taken_for_depth(tmp_path):
    stereo.write_image(tmp_path / "photo.png", np.zeros((4, 4), np.uint8))
    (tmp_path / "empty.tif").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(stereo.InputError, match="not a depth image"):
            read_depth(path)


def test_the_preview_shows_near_as_red_far_as_blue_and_unknown_as_black():
    near, far, unknown = colour_depth(np.array([[1, 5, np.nan]], np.float32))[0]
    assert (near.argmax(), far.argmax(), unknown.max()) == (0, 2, 0)
    assert not colour_depth(np.full((2, 2), np.nan, np.float32)).any()


def test_open3d_reads_our_clouds_and_meshes(tmp_path, depth, plane):
    import open3d

    cloud = surfaces.with_normals(depth.to_cloud()[::23])
    cloud.save(tmp_path / "cloud.ply")
    read = open3d.io.read_point_cloud(str(tmp_path / "cloud.ply"))
    np.testing.assert_array_equal(read.points, cloud.points_in_rig)
    np.testing.assert_allclose(np.asarray(read.colors) * 255, cloud.colours)
    assert np.median(np.asarray(read.normals) @ plane().rig_from_scene.rotation[:, 2]) < -0.99

    mesh = surfaces.to_mesh(cloud, cell_m=0.02)
    mesh.save(tmp_path / "mesh.ply")
    read = open3d.io.read_triangle_mesh(str(tmp_path / "mesh.ply"))
    np.testing.assert_array_equal(read.triangles, mesh.triangles)
    flat = plane().rig_from_scene.inverse().apply(cloud.points_in_rig)[:, :2].astype(np.float32)
    assert read.get_surface_area() == pytest.approx(cv2.contourArea(cv2.convexHull(flat)), rel=0.15)


def test_outliers_go_and_both_a_near_and_a_far_plane_are_found():
    rays = np.stack(
        [*np.meshgrid(np.linspace(-0.4, 0.4, 80), np.linspace(-0.3, 0.3, 60)), np.ones((60, 80))], -1
    ).reshape(-1, 3)
    z_m = np.where(rays[:, 0] < 0.2, 1.0, 4.0)
    z_m[::397] = 0.5
    cleaned = surfaces.remove_outliers(PointCloud(rays * z_m[:, None], np.zeros(rays.shape, np.uint8)))
    assert cleaned.points_in_rig[:, 2].min() == 1
    near, far = surfaces.find_planes(cleaned)
    np.testing.assert_allclose([near.distance_m, far.distance_m, *near.normal], [1, 4, 0, 0, -1], atol=1e-6)
    assert len(far.inliers) > 0.9 * np.sum(z_m == 4)


def test_an_empty_cloud_passes_through(tmp_path):
    empty = surfaces.with_normals(surfaces.remove_outliers(PointCloud(np.empty((0, 3)), np.empty((0, 3), np.uint8))))
    assert surfaces.find_planes(empty) == []
    surfaces.to_mesh(empty).save(tmp_path / "empty.ply")
    assert b"element face 0" in (tmp_path / "empty.ply").read_bytes()


def test_without_open3d_clouds_are_still_written_and_the_rest_names_the_packages(tmp_path, monkeypatch, depth):
    monkeypatch.setitem(sys.modules, "open3d", None)
    cloud = depth.to_cloud()
    cloud.save(tmp_path / "cloud.ply")
    assert len((tmp_path / "cloud.ply").read_bytes().partition(b"end_header\n")[2]) == 15 * len(cloud)
    with pytest.raises(ImportError, match=r"\[cloud\].*libusb-1.0-0 libegl1 libgl1"):
        surfaces.remove_outliers(cloud)
