"""Record a simulated cabinet in good order, then see a burn appear and grow. No model is needed."""

import tempfile
from datetime import datetime

import detection
import stereo
from detection.site import Site
from stereo.simulation import Revisit, SimulatedSource, cabinet_scene, stereo_rig

rig = stereo_rig(image_size=(640, 480))
estimator = stereo.DepthEstimator(rig)


def photos(revisit=None):
    return SimulatedSource(rig, [cabinet_scene(7, defects=0, revisit=revisit)])


visits = {
    datetime(2026, 3, 1): Revisit(seed=1, move_m=0.05, turn_rad=0.1, add=["burn"]),
    datetime(2026, 4, 1): Revisit(seed=2, move_m=0.05, turn_rad=0.1, add=["burn"], grow={0: 1.6}),
}
with tempfile.TemporaryDirectory() as folder:
    site = Site(folder, create=True)
    site.add_baseline(estimator, photos(), "cabinet 7")
    inspector = detection.Inspector(estimator, site)
    for day, revisit in visits.items():
        found = detection.run_inspection(
            inspector, photos(revisit), "example_output/round", visited=day, overwrite=True
        )
        print(f"{day:%B}:", *found.findings, *found.assets, sep="\n  ")
print("Open example_output/round/report.html")
