"""Five views against the best pair among them, on the Tsukuba row and on simulated scenes."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from datasets import Scene, score

import stereo
from stereo import simulation
from stereo.simulation.canvas import smooth_noise

ORDER = (2, 3, 1, 4, 0)  # the middle camera is the reference


def tsukuba(folder):
    frames = {f"cam{index}": stereo.read_image(folder / f"scene1.row3.col{index + 1}.ppm") for index in range(5)}
    # The views come rectified and evenly spaced, with no calibration: any focal length and step will do.
    matrix = np.array([[400, 0, 191.5], [0, 400, 143.5], [0, 0, 1]])
    poses = [stereo.Pose(np.eye(3), np.array([-0.05 * index, 0, 0])) for index in range(5)]
    rig = stereo.Rig(
        {
            name: stereo.Camera((384, 288), matrix, camera_from_rig=pose)
            for name, pose in zip(frames, poses, strict=True)
        }
    )
    disparity = stereo.read_image(folder / "truedisp.row3.col3.pgm") / 16
    return (
        rig,
        frames,
        (400 * 0.05 / 16, 400 * 0.05 / 2),
        lambda camera: 400 * 0.05 / np.where(disparity > 0, disparity, np.nan),
    )


def simulated(seed):
    """A cabinet with its cables and parts, mottled all over so that its paint can be matched."""
    rig = simulation.stereo_rig(image_size=(640, 480), cameras=5)
    scene = simulation.cabinet_scene(seed, distance_m=0.8)
    scene = scene.moved(stereo.Pose(np.eye(3), rig["cam2"].position_in_rig_m))
    random, surfaces = np.random.default_rng(seed), []
    for surface in scene.surfaces:
        texture = surface.texture.copy()
        texture[..., :3] *= 1 + 0.15 * smooth_noise(random, texture.shape[:2], 0.003 / surface.texel_m)[..., None]
        surfaces.append(replace(surface, texture=texture))
    scene = replace(scene, surfaces=tuple(surfaces))
    frames = {name: simulation.render(scene, rig[name], seed=seed).image for seed, name in enumerate(rig)}
    return rig, frames, (0.5, 1.5), lambda camera: simulation.render(scene, camera).z_m


def errors(rig, frames, range_m, true_z_m):
    """Give, for each preset, the error of each pair and then of all five views, in disparities of one camera step."""
    names, table = [rig.names[index] for index in ORDER], []
    for cameras in [*([names[0], other] for other in names[1:]), names]:
        depths = [stereo.DepthEstimator(rig, range_m, preset=preset, cameras=cameras)(frames) for preset in PRESETS]
        scale = depths[0].camera.matrix[0, 0] * rig.baseline_m()
        seen = depths[0].pair.rectification.valid(names[0])
        scene = Scene("", None, None, np.where(seen, scale / true_z_m(depths[0].camera), np.nan), 0)
        table.append([score(scale / depth.z_m, scene)[0] for depth in depths])
    return np.transpose(table)


PRESETS = ("fast", "accurate")
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="The folder of the five Tsukuba views.")
parser.add_argument("--seeds", type=int, nargs="*", default=[1, 2, 3], help="Of the simulated scenes.")
arguments = parser.parse_args()

print("| Scenes | Preset | Error of the pairs % | Of five views % | x best pair |\n" + "|---" * 5 + "|")
for title, scenes in [("Tsukuba", [tsukuba(arguments.folder)]), ("Simulated", map(simulated, arguments.seeds))]:
    for preset, (*pairs, five) in zip(PRESETS, np.mean([errors(*scene) for scene in scenes], axis=0), strict=True):
        of_pairs = ", ".join(f"{each:.2f}" for each in pairs)
        print(f"| {title} | {preset} | {of_pairs} | {five:.2f} | {five / min(pairs):.2f} |")
