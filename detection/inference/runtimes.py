"""Running an export's graph. Each runtime takes one input image and returns the network's raw output."""

import pickle
import threading
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from detection.card import ModelCard
from stereo.support.errors import InputError
from stereo.support.libraries import load_library

Output = tuple[NDArray[np.float32], ...]
"""From a trained model: (4, cells) boxes in input pixels, (classes, cells) scores and, unless it is an export of
version 1, (channels, rows, columns) features at stride 32; then, with outlines, the mixes and maps of `Outliner`.
From a model of good photos: (cells,) scores."""
Runtime = Callable[[NDArray[np.uint8], float], Output]
"""Takes a (height, width, channels) image of the card's input size, and a score below which cells may be left out.
Threads may share one."""

CARD_KEY = "rigsight"
_ANY = -1
CHECKSUM_KEY = "rigsight_weights_crc32"


class Session:
    """An open model. It pickles as the means to open it again, weights included, so the file may have gone by then."""

    def __init__(self, open_model: Callable[[], tuple[Runtime, ModelCard]]) -> None:
        self._open_model = open_model
        self._run, self.card = open_model()

    def __call__(self, image: NDArray[np.uint8], least_score: float) -> Output:
        return self._run(image, least_score)

    def __reduce__(self) -> tuple[Any, ...]:
        # As plain bytes, or a process pool would hold a file open for each of PyTorch's tensors.
        return _reopen, (pickle.dumps(self._open_model),)


def _reopen(pickled: bytes) -> Session:
    return Session(pickle.loads(pickled))


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or not a model. Copy it again, or export it again.")


def _checked_card(text: str | None, input_shape: list[Any], path: Path) -> ModelCard:
    if text is None:
        raise InputError(f"{path} is not a Rigsight export. Make one with `stereo-detect export`.")
    try:
        card = ModelCard.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or from a newer Rigsight. Export it again.") from error
    height, width = (_ANY, _ANY) if card.good_photos else card.input_size[::-1]
    if [side if isinstance(side, int) else _ANY for side in input_shape] != [1, height, width, card.channels]:
        raise _damaged(path)
    return card


def weights_checksum(weights: bytes) -> str:
    """OpenVINO keeps weights in a second file, and would run those of another model without complaint."""
    return str(zlib.crc32(weights))


def open_export(path: Path, runtime: str, threads: int | None) -> Session:
    if runtime == "onnxruntime":
        return Session(partial(_open_onnxruntime, path, path.read_bytes(), threads))
    weights = None
    if path.suffix.lower() == ".xml":
        if not path.with_suffix(".bin").is_file():
            raise InputError(f"{path} has no {path.stem}.bin beside it. Copy the export's whole folder.")
        weights = path.with_suffix(".bin").read_bytes()
    return Session(partial(_open_openvino, path, path.read_bytes(), weights, threads))


def _open_onnxruntime(path: Path, graph: bytes, threads: int | None) -> tuple[Runtime, ModelCard]:
    onnxruntime = load_library("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 4
    # Idle threads that spin would take the cores that stereo matching needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no other base.
        raise _damaged(path) from error
    text = session.get_modelmeta().custom_metadata_map.get(CARD_KEY)
    card = _checked_card(text, [side for entry in session.get_inputs() for side in entry.shape], path)

    def run(image: NDArray[np.uint8], _least_score: float) -> Output:
        return tuple(output[0] for output in session.run(None, {"image": image[None]}))

    return run, card


def _open_openvino(path: Path, graph: bytes, weights: bytes | None, threads: int | None) -> tuple[Runtime, ModelCard]:
    core = load_library("openvino").Core()
    try:
        model = core.read_model(graph, weights or b"")
    except RuntimeError as error:
        raise _damaged(path) from error

    def stored(key: str) -> str | None:
        place = ["framework", key] if weights is None else [key]
        return model.get_rt_info(place).astype(str) if model.has_rt_info(place) else None

    shape = [side.get_max_length() for entry in model.inputs for side in entry.partial_shape]
    card = _checked_card(stored(CARD_KEY), shape, path)
    if weights is not None and weights_checksum(weights) != stored(CHECKSUM_KEY):
        raise InputError(f"{path.with_suffix('.bin')} is damaged, or from another export. Copy both files again.")
    # Where the processor has bfloat16, OpenVINO uses it unasked, which would move boxes by pixels.
    precision = {} if card.good_photos else {"INFERENCE_PRECISION_HINT": "f32"}
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads or 0, "ENABLE_CPU_PINNING": False}
    own = _OwnRequest(core.compile_model(model, "CPU", settings | precision))

    def run(image: NDArray[np.uint8], _least_score: float) -> Output:
        own.image.shape = 1, *image.shape
        own.image.data[0] = image
        return tuple(output[0] for output in own.request.infer().to_tuple())

    return run, card


class _OwnRequest(threading.local):
    """Each thread gets one when it first asks."""

    def __init__(self, compiled: Any) -> None:
        self.request = compiled.create_infer_request()
        self.image = self.request.get_input_tensor()
