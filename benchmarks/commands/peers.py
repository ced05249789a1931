"""What a user would glue together for each job, with OpenCV or Ultralytics. It imports nothing of Rigsight."""

import os
import sys
from pathlib import Path

import cv2
import numpy as np


def pairs(folder, flags=cv2.IMREAD_COLOR):
    for left in sorted(Path(folder, "left").iterdir()):
        yield left.stem, [cv2.imread(str(Path(folder, name, left.name)), flags) for name in ("left", "right")]


def calibrate(folder, output):
    board = np.zeros((54, 3), np.float32)
    board[:, :2] = 0.025 * np.mgrid[:9, :6].T.reshape(-1, 2)
    views, stop = [], (cv2.TERM_CRITERIA_EPS + cv2.TERM_CRITERIA_COUNT, 30, 0.01)
    for _, images in pairs(folder, cv2.IMREAD_GRAYSCALE):
        found = [cv2.findChessboardCorners(image, (9, 6))[1] for image in images]
        if all(corners is not None for corners in found):
            views.append([cv2.cornerSubPix(*each, (5, 5), (-1, -1), stop) for each in zip(images, found, strict=True)])
    boards, size, sides = [board] * len(views), images[0].shape[::-1], list(zip(*views, strict=True))
    lenses = [part for side in sides for part in cv2.calibrateCamera(boards, side, size, None, None)[1:3]]
    np.savez(output, *cv2.stereoCalibrate(boards, *sides, *lenses, size)[1:7])


def rectified(folder, rig):
    file = cv2.FileStorage(rig, cv2.FILE_STORAGE_READ)
    m1, d1, m2, d2, r, t = (file.getNode(key).mat() for key in ("M1", "D1", "M2", "D2", "R", "T"))
    size = tuple(file.getNode("image_size1").mat()[0].tolist())
    r1, r2, p1, p2, q, *_ = cv2.stereoRectify(m1, d1, m2, d2, size, r, t.reshape(3, 1))
    maps = [cv2.initUndistortRectifyMap(*each, size, cv2.CV_16SC2) for each in [(m1, d1, r1, p1), (m2, d2, r2, p2)]]
    for key, images in pairs(folder):
        yield key, [cv2.remap(image, *each, cv2.INTER_LINEAR) for image, each in zip(images, maps, strict=True)], q


def rectify(folder, rig, output):
    Path(output).mkdir()
    for key, images, _ in rectified(folder, rig):
        for name, image in zip(("left", "right"), images, strict=True):
            cv2.imwrite(f"{output}/{key}_{name}.png", image)


def depth(folder, rig, near_m, output):
    Path(output).mkdir()
    for key, images, q in rectified(folder, rig):
        levels = 16 * int(np.ceil(q[2, 3] / abs(q[3, 2]) / float(near_m) / 16))
        matcher = cv2.StereoSGBM_create(0, levels, 5, 50, 1200, 1, 63, 10, 400, 1, cv2.STEREO_SGBM_MODE_SGBM_3WAY)
        sixteenths = matcher.compute(*(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in images))
        points, known = cv2.reprojectImageTo3D(sixteenths * np.float32(1 / 16), q), sixteenths > 0
        preview = cv2.applyColorMap(cv2.convertScaleAbs(sixteenths, alpha=16 / levels), cv2.COLORMAP_TURBO)
        for name, image in [("depth.tiff", points[..., 2]), ("image.png", images[0]), ("preview.png", preview)]:
            cv2.imwrite(f"{output}/{key}_{name}", image)
        np.hstack([points[known].view(np.uint8), images[0][known]]).tofile(f"{output}/{key}.cloud")


def predict(folder, model, size, output):
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", OPENVINO_TELEMETRY_OPTOUT="1")
    import ultralytics

    ultralytics.settings.update({"sync": False})
    settings = {"imgsz": int(size), "save": True, "save_txt": True, "project": output, "verbose": False}
    for _ in ultralytics.YOLO(model, task="detect").predict(folder, stream=True, **settings):
        pass


if __name__ == "__main__":
    {job.__name__: job for job in (calibrate, rectify, depth, predict)}[sys.argv[1]](*sys.argv[2:])
