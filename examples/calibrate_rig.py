"""Calibrate a stereo rig from photos of a chessboard, and read the verdict."""

from pathlib import Path

import stereo

photos = Path(__file__).parents[1] / "calibration_data" / "boards"
board = stereo.Chessboard(inner_corners=(9, 6), square_m=0.03)

calibration = stereo.calibrate(stereo.find_corners(stereo.Recording(photos), board))
verdict = calibration.verdict_at(working_distance_m=1.0)
baseline = verdict.intervals["right"]["baseline_m"]

print(f"RMS {calibration.rms_px:.3f} px, held out {verdict.held_out_px:.3f} px")
print(f"Baseline {1000 * baseline.value:.3f} +/- {1000 * baseline.margin:.3f} mm")
print(f"Depth error at 1 m: {verdict.depth_error_mm:.2f} mm")
print("Good." if verdict.good else "\n".join(verdict.advice))

calibration.save("calibrated/rig.json", overwrite=True)
calibration.write_report("calibrated/rig.report.html", verdict=verdict, overwrite=True)
