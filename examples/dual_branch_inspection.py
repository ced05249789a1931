"""From raw stereo pairs to located findings through `dual-r50`, on simulated cabinets that cables partly hide.

As it stands, it takes one training step to show the way. Add `--full` to start from ImageNet and train in earnest,
which takes hours without a GPU.
"""

import sys

import detection
import stereo
from detection.data import prepare
from stereo.simulation import SimulatedSource, cabinet_scene, save_simulation, stereo_rig

if "--full" in sys.argv:
    rig, count, settings = stereo_rig(), 300, {"size": 960, "crop": 256, "epochs": 30}
else:
    rig, count, settings = (
        stereo_rig(image_size=(192, 128)),
        4,
        {"imagenet": False, "epochs": 1, "batch": 2, "scale": 1},
    )
estimator = stereo.DepthEstimator(rig, range_m=(0.4, 1.6))

scenes = (cabinet_scene(seed, defects=8, cables=3, subtle=True) for seed in range(count))
save_simulation(SimulatedSource(rig, scenes), "dual-pairs", overwrite=True)
prepare([stereo.Recording("dual-pairs")], estimator, "dual-data", overwrite=True)
detection.train("dual-data", "dual-run", model="dual-r50", overwrite=True, **settings)

inspector = detection.Inspector(estimator, detection.Detector.load("dual-run"))
for frames in SimulatedSource(rig, [cabinet_scene(count, cables=3, subtle=True)]):
    findings = inspector(frames).findings
    print(len(findings), "findings on an unseen cabinet", "" if "--full" in sys.argv else "(noise, after one step)")
    for finding in findings[:5]:
        print(finding.label, finding.position_in_rig_m, finding.size_m)
