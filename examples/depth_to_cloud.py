"""Turn a raw stereo pair into metric depth, a preview and a coloured point cloud."""

from pathlib import Path

import numpy as np

import stereo
from stereo.depth import colour_depth, write_depth

data = Path(__file__).parents[1] / "calibration_data"
estimator = stereo.DepthEstimator(stereo.Rig.load(data / "true_rig.json"), range_m=(0.4, 3.0))
depth = estimator(next(iter(stereo.Recording(data / "cabinets"))))

print(f"{depth.density:.0%} of the pixels have a depth. Plain paint has none.")
print(f"The median is {np.nanmedian(depth.z_m):.3f} m.")

write_depth("example_output/depth.tiff", depth.z_m, overwrite=True)
stereo.write_image("example_output/depth_preview.png", colour_depth(depth.z_m), overwrite=True)
depth.to_cloud().save("example_output/cloud.ply", overwrite=True)
