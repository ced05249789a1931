"""Rendered rigs, boards and cabinets, with exact ground truth."""

from stereo.simulation.cabinets import TAG_SIDE_M, cabinet_scene
from stereo.simulation.defects import DEFECT_LABELS, UNTRAINED_LABELS
from stereo.simulation.rendering import View, render
from stereo.simulation.revisits import Revisit
from stereo.simulation.rigs import stereo_rig
from stereo.simulation.scene import Defect, Light, Scene, Surface
from stereo.simulation.source import SimulatedSource
from stereo.simulation.storage import describe_defects, save_simulation
from stereo.simulation.targets import board_poses, board_scene, facing_pose, plane_scene, sagged_points_m

__all__ = [
    "DEFECT_LABELS",
    "TAG_SIDE_M",
    "UNTRAINED_LABELS",
    "Defect",
    "Light",
    "Revisit",
    "Scene",
    "SimulatedSource",
    "Surface",
    "View",
    "board_poses",
    "board_scene",
    "cabinet_scene",
    "describe_defects",
    "facing_pose",
    "plane_scene",
    "render",
    "sagged_points_m",
    "save_simulation",
    "stereo_rig",
]
