"""Learn from photos of one sound cabinet, then find and measure something that nobody named, and write a report."""

import cv2

import detection
import stereo
from detection.inspection import run_inspection
from stereo.simulation import SimulatedSource, cabinet_scene, stereo_rig

rig, cabinet = stereo_rig(image_size=(480, 360)), cabinet_scene(3, distance_m=0.6, defects=0)
moves = [stereo.Pose.from_rotation_vector([0, 0.01 * step, 0], [-0.004 * step, 0.003 * step, 0]) for step in range(7)]
*earlier, today = SimulatedSource(rig, [cabinet.moved(move) for move in moves[1:] + moves[3:4]])
for frames in earlier:
    stereo.write_image(f"example_output/good-photos/{frames.key}.png", frames["left"], overwrite=True)

learnt = detection.learn("example_output/good-photos", "example_output/normal", scale=0.7, overwrite=True)
print(learnt.summary())

# A scorch mark, 0.6 m away in both views.
for name, camera in rig.items():
    centre = camera.project(camera.camera_from_rig.apply([0.05, 0.0, 0.6]))
    cv2.circle(today[name], centre.round().astype(int).tolist(), 20, (60, 30, 10), cv2.FILLED, cv2.LINE_AA)

inspector = detection.Inspector(
    stereo.DepthEstimator(rig, (0.3, 1.5)), detection.Detector.load("example_output/normal")
)
inspection = run_inspection(inspector, {"cabinet": [dict(today)]}, "example_output/anomalies", overwrite=True)
print(*inspection.findings, *inspection.assets, sep="\n")
print("Open example_output/anomalies/report.html")
