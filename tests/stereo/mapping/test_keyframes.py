import cv2
import numpy as np

import stereo
from stereo import simulation
from stereo.depth import Rectification
from stereo.mapping import Keyframe


def test_the_edges_of_a_cabinet_have_their_parallax_even_among_like_parts():
    rig = Rectification(simulation.stereo_rig(image_size=(1280, 960))).rig
    scene = simulation.cabinet_scene(1004, defects=0, cables=0)
    views = {name: simulation.render(scene, rig[name], seed=seed) for seed, name in enumerate(rig)}
    keyframe = Keyframe.of(stereo.DepthEstimator(rig)({name: view.image for name, view in views.items()}))
    z_m = cv2.resize(views["left"].z_m, keyframe.camera.image_size, interpolation=cv2.INTER_AREA)
    true_px = keyframe.camera.matrix[0, 0] * keyframe.baseline_m / z_m
    edges = np.abs(cv2.Sobel(cv2.cvtColor(keyframe.image, cv2.COLOR_RGB2GRAY), cv2.CV_32F, 1, 0)) > 100
    error_px = np.abs(keyframe.parallax_px - true_px)[edges]
    assert np.mean(error_px < 1) > 0.65
    assert np.mean(error_px > 3) < 0.01
