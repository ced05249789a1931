"""mrcal's `.cameramodel` files, one a camera."""

from stereo.formats.foreign.documents import Document, Documents, Given, numbers, pinhole_matrix, size, word
from stereo.geometry import Camera, Pose, Rig
from stereo.geometry.rig import opencv_lens
from stereo.support.errors import InputError

_COEFFICIENTS = {"LENSMODEL_PINHOLE": 0} | {f"LENSMODEL_OPENCV{count}": count for count in (4, 5, 8, 12)}


def recognises(document: Document) -> bool:
    return "lensmodel" in document


def read(documents: Documents, given: Given) -> Rig:
    cameras = {path.name.partition(".")[0]: _camera(document) for path, document in documents.items()}
    if len(cameras) < len(documents):
        raise InputError("two cameras have the same name, which is a file's name up to its first dot")
    return Rig(cameras)


def _camera(document: Document) -> Camera:
    if (model := word(document, "lensmodel")) not in _COEFFICIENTS:
        raise InputError(f"the lens model {model!r} is not supported. Convert it with mrcal-convert-lensmodel")
    values = numbers(document, "intrinsics", 4 + _COEFFICIENTS[model])
    turn_and_shift = numbers(document, "rt_cam_ref" if "rt_cam_ref" in document else "extrinsics", 6)
    pose = Pose.from_rotation_vector(turn_and_shift[:3], turn_and_shift[3:])
    return Camera(size(document, "imagersize"), pinhole_matrix(*values[:4]), opencv_lens(values[4:]), values[4:], pose)
