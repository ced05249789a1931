"""A trained model, ready to find objects in images."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeGuard

import numpy as np
from numpy.typing import NDArray

from detection.card import COLOUR_CHANNELS, STEREO_CHANNELS, ModelCard
from detection.data.channels import stereo_channels
from detection.data.preprocessing import Size, fit_scale, network_input, scaled_size
from detection.data.stretching import stretched
from detection.detections import Detections
from detection.inference.anomalies import by_tiles, find_anomalies, shown_window, to_cells
from detection.inference.decoding import decode
from detection.inference.familiarity import UNFAMILIAR, Familiarity, Look, look_of, shown_cells
from detection.inference.outlining import Placing, with_outlines
from detection.inference.runtimes import Runtime, Session, open_export
from detection.inference.tiling import HEARD_SHARE, Window, detect_in_tiles
from detection.views import Scope, View
from stereo.formats.images import Image, filled_bits
from stereo.support.errors import InputError
from stereo.support.extras import needs_extra
from stereo.support.files import PathLike
from stereo.support.libraries import is_installed
from stereo.support.limits import check_file_size

if TYPE_CHECKING:
    from detection.models.good_photos import GoodPhotosNetwork
    from detection.models.network import Network
    from stereo.depth import DepthMap

_RUNTIMES: dict[str, tuple[str, ...]] = {  # For each kind of file, the fastest first.
    ".xml": ("openvino",),
    ".onnx": ("openvino", "onnxruntime"),
    ".safetensors": ("torch",),
}
MAX_SHRINK = 1.4
"""An image is tiled if it would have to shrink this much more than the training images did."""
MAX_TILES = 20_000
MAX_MODEL_MB = 2048


def find_model_file(path: PathLike) -> Path:
    """The model file that a path means: itself, or the one in a run's or an export's folder."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} doesn't exist. Give a run folder, a model file or an export.")
    options = [path / f"model{suffix}" for suffix in _RUNTIMES] if path.is_dir() else [path]
    options = [option for option in options if option.is_file() and option.suffix.lower() in _RUNTIMES]
    if not options:
        raise InputError(
            f"{path} is not a Rigsight model. Give what `stereo-detect train`, `learn` or `export` wrote: "
            "a folder, or its .safetensors, .onnx or .xml file."
        )
    file = options[-1]  # An export that lies beside a run's weights may be older than they are.
    check_file_size(file, MAX_MODEL_MB, "a model")
    return file


def _is_depth_map(image: object) -> "TypeGuard[DepthMap]":
    if isinstance(image, np.ndarray):
        return False
    from stereo.depth import DepthMap  # This loads Numba, which plain photos need not wait for.

    return isinstance(image, DepthMap)


def _open_torch(network: "Network | GoodPhotosNetwork", card: ModelCard) -> tuple[Runtime, ModelCard]:
    from detection.inference.torch_runtime import open_good_photos, open_network
    from detection.models import Network

    return open_network(network) if isinstance(network, Network) else open_good_photos(network), card


@dataclass(frozen=True, eq=False)
class Detector:
    """Finds objects in images. Make one with `Detector.load`; threads may share it, and it pickles."""

    card: ModelCard
    runtime: str
    run: Runtime

    @classmethod
    def load(cls, path: PathLike, *, runtime: str | None = None, threads: int | None = None) -> Self:
        """Open a run folder, a model file or an export. Loading never runs code from the file.

        Args:
            runtime: "torch", "openvino" or "onnxruntime". By default, the fastest one installed that reads the file.
            threads: For an export; by default one a core. PyTorch follows `torch.set_num_threads`.
        """
        file = find_model_file(path)
        able = _RUNTIMES[file.suffix.lower()]
        runtime = runtime or next(filter(is_installed, able), able[0])
        if runtime not in able:
            raise InputError(f"{file} runs on {' or '.join(able)}, not on {runtime}. Export it to a format that does.")
        if runtime != "torch":
            session = open_export(file, runtime, threads)
            return cls(session.card, runtime, session)
        with needs_extra("detect", "Or export the model where that extra is installed."):
            import torch

            from detection.models.files import load_any_model
        network, card = load_any_model(file)
        return cls.from_network(network.to("cuda" if torch.cuda.is_available() else "cpu"), card)

    @classmethod
    def from_network(cls, network: "Network | GoodPhotosNetwork", card: ModelCard) -> Self:
        """Run a copy of a live network."""
        return cls(card, "torch", Session(partial(_open_torch, copy.deepcopy(network), card)))

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.card.class_names

    @property
    def needs_depth(self) -> bool:
        return self.card.channels == STEREO_CHANNELS

    @property
    def scope(self) -> Scope:
        return Scope(
            classes=self.class_names,
            notices_unknown=self.card.good_photos is not None,
            needs_depth=self.needs_depth,
            box_error=self.card.box_error,
        )

    def detect(self, view: View) -> Detections:
        """Find the objects in what an `Inspector` shows."""
        return self(view.depth if self.needs_depth else view.image, bit_depth=view.bit_depth, valid=view.valid)

    def __call__(
        self,
        image: "Image | DepthMap",
        *,
        min_score: float | None = None,
        tile: bool = True,
        bit_depth: int | None = None,
        valid: NDArray[np.bool_] | None = None,
    ) -> Detections:
        """Find the objects in an image, best first, with boxes in its pixels.

        The result has a `refusal` if the image is unlike all that the model learnt from.

        Args:
            image: RGB or grey, uint8 or uint16. Or a depth map, which a stereo model needs; boxes are in its image.
            min_score: Replaces the saved threshold of every class.
            tile: Look at a large image in tiles too, at the scale that the model was trained at. A model of
                good photos always does.
            bit_depth: The bits that the sensor fills in a uint16 image. By default, those of the training images.
            valid: Where the image shows the scene. A blank rim is then taken for nothing strange.
        """
        if min_score is not None and not 0 <= min_score <= 1:
            raise InputError(f"The least score lies from 0 to 1, not at {min_score}.")
        pixels, bits = self._pixels(image, bit_depth or self.card.bit_depth)
        thresholds = self.card.thresholds if min_score is None else (min_score,)
        if self.card.good_photos:
            size = pixels.shape[1], pixels.shape[0]
            x1, y1, x2, y2 = window = shown_window(size, valid)
            canvas = to_cells(pixels[y1:y2, x1:x2], self.card.good_photos.cells, bits)
            grid = by_tiles(canvas, lambda part: self.run(part, 0)[0])
            return find_anomalies(grid, size, self.card.good_photos, thresholds[0], window)
        seen, features = self._find(pixels, bits, thresholds, tile, valid)
        # The scene may be known at the tiles' scale, or at that of the last pass, which sees it whole.
        familiar = self._knows(features[-1:]) or (len(features) > 1 and self._knows(features[:-1]))
        familiar = familiar and (not self._familiarity or self._familiarity.knows_tint(pixels))
        return seen if familiar else replace(seen, refusal=UNFAMILIAR)

    def look(self, image: Image) -> Look:
        """What an image looks like to a trained model, at the scale of its training."""
        _, features = self._find(*self._pixels(image, self.card.bit_depth), (1.0,), tile=True, valid=None)
        return look_of(features[:-1] or features)

    @cached_property
    def _familiarity(self) -> Familiarity | None:
        return Familiarity(self.card.looks) if self.card.looks else None

    def _find(
        self, pixels: Image, bits: int | None, thresholds: Sequence[float], tile: bool, valid: NDArray[np.bool_] | None
    ) -> tuple[Detections, list[NDArray[np.float32]]]:
        """A trained model's boxes, and the features of each of its passes."""
        size, features = (pixels.shape[1], pixels.shape[0]), list[NDArray[np.float32]]()
        tile_size = self.tile_size(size) if tile else None
        least_scores = np.array(thresholds, np.float32) * (HEARD_SHARE if tile_size else 1)

        def detect(window: Window) -> Detections:
            x1, y1, x2, y2 = window
            scale = self.pass_scale((x2 - x1, y2 - y1))
            canvas, scale_xy = network_input(pixels[y1:y2, x1:x2], scale, self.card.input_size, bits)
            xyxy, scores, *more = self.run(canvas, float(least_scores.min()))
            shown = None if valid is None else valid[y1:y2, x1:x2]
            features.extend(shown_cells(grid, scaled_size((x2 - x1, y2 - y1), scale), shown) for grid in more[:1])
            seen, cells = decode(xyxy, scores, self.class_names, least_scores)
            if self.card.outlined:
                seen = with_outlines(seen, more[1][cells], more[2], self.card, Placing(scale_xy, window, size))
            corners = seen.xyxy.reshape(-1, 2, 2)
            np.clip(corners / scale_xy + (x1, y1), (x1, y1), (x2, y2), out=corners)
            has_area = (corners[:, 1] > corners[:, 0]).all(axis=1)
            return seen if has_area.all() else seen[has_area]

        if not tile_size:
            return detect((0, 0, *size)), features
        seen = detect_in_tiles(detect, size, tile_size, lambda: self._knows(features[-1:]))
        least = np.resize(np.array(thresholds, np.float32), len(self.class_names))
        return seen[seen.scores >= least[seen.class_ids]], features

    def _knows(self, features: Sequence[NDArray[np.float32]]) -> bool:
        """Whether some passes look like the training photos. A model that remembers none takes all for familiar."""
        return not (self._familiarity and features) or self._familiarity.strangeness(look_of(features)) <= 1

    def pass_scale(self, size: Size) -> float:
        """Network pixels per image pixel, when an image of this size is seen in one pass."""
        fitting = fit_scale(size, self.card.input_size)
        return min(fitting, self.card.scale) if self.card.cropped else fitting

    def tile_size(self, size: Size) -> Size | None:
        """The size of the tiles for an image of this size, or None if one pass sees it well enough."""
        if self.pass_scale(size) * (1.1 if self.card.cropped else MAX_SHRINK) >= self.card.scale:
            return None
        width, height = scaled_size(self.card.input_size, 1 / self.card.scale)
        if size[0] * size[1] > MAX_TILES * width * height:
            raise InputError(
                f"A {size[0]}x{size[1]} image fills over {MAX_TILES:,} of this model's {width}x{height} tiles. "
                "Shrink it to the scale of the training images."
            )
        return width, height

    def refuse_without_depth(self) -> None:
        """Raise if this model can't work from plain images."""
        if self.needs_depth:
            raise InputError(
                "This model was trained on stereo input, and was given no depth. Use `stereo-detect inspect` with a "
                "rig, or in Python pass it the DepthMap that a DepthEstimator returns."
            )

    def _pixels(self, image: "Image | DepthMap", bits: int | None) -> tuple[Image, int | None]:
        """Check the input, and settle one bit depth for all its tiles."""
        pixels = np.asarray(image.image if _is_depth_map(image) else image)
        if pixels.dtype not in (np.uint8, np.uint16) or pixels.ndim not in (2, 3) or not pixels.size:
            raise InputError(
                f"An image is a (height, width) or (height, width, 3) array of uint8 or uint16, "
                f"not {type(image).__name__} {pixels.shape} of {pixels.dtype}."
            )
        if pixels.dtype == np.uint16:
            brightest = pixels.max(keepdims=True)
            needed = brightest.item().bit_length()
            if bits is not None and needed > bits:
                raise InputError(
                    f"The image fills {needed} bits, but {bits} are expected. "
                    "Give the sensor's with --bit-depth (bit_depth= in Python)."
                )
            bits = bits or filled_bits(brightest)
        if self.needs_depth and _is_depth_map(image):
            return stereo_channels(image, bits, self.card.stretch), bits
        channels = pixels.shape[2] if pixels.ndim == 3 else 1
        if channels in (1, COLOUR_CHANNELS):
            self.refuse_without_depth()
        if channels not in (1, self.card.channels):
            takes = "8 channels of stereo input" if self.needs_depth else "grey or RGB images"
            raise InputError(f"This model takes {takes}, but the image has {channels} channels. Convert it.")
        pixels = stretched(pixels, self.card.stretch)
        return pixels[..., 0] if channels == 1 and pixels.ndim == 3 else pixels, bits
