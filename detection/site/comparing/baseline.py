"""One view of an asset in good order, and its stored form."""

import io
import zipfile
import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.depth import DepthMap
from stereo.geometry import Camera, Pose
from stereo.mapping import Keyframe, PoseEstimate, Signature
from stereo.mapping.features import Features
from stereo.mapping.partners import Partner
from stereo.mapping.reducing import reduced
from stereo.support.errors import InputError

VERSION = 1
_MOST_BYTES = 64_000_000  # unpacked; the largest keyframe takes a tenth of this
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


@dataclass(frozen=True, eq=False)
class BaselineView:
    """What an asset should look like from one place.

    Attributes:
        asset_from_rig: Where it was taken from.
        ignored: Where it may change, as a mask of the keyframe's size; or None.
        vouches: Where it says what the asset should look like, likewise; None for everywhere.
    """

    keyframe: Keyframe
    asset_from_rig: PoseEstimate
    ignored: NDArray[np.bool_] | None = None
    vouches: NDArray[np.bool_] | None = None

    @classmethod
    def of(
        cls,
        view: DepthMap | Keyframe,
        asset_from_rig: PoseEstimate | Pose | None = None,
        *,
        bit_depth: int | None = None,
    ) -> "BaselineView":
        """Keep a view. Without a pose, the asset's frame is the rig's frame at this view."""
        pose = Pose.identity() if asset_from_rig is None else asset_from_rig
        return cls(Keyframe.of(view, bit_depth=bit_depth), PoseEstimate.exact(pose) if isinstance(pose, Pose) else pose)

    @property
    def image(self) -> NDArray[np.uint8]:
        """The picture to show, and to mark zones in."""
        return self.keyframe.image

    @cached_property
    def signature(self) -> Signature:
        """What a `Recogniser` needs of it."""
        return Signature.of(self.keyframe)

    def ignoring(self, *zones: ArrayLike) -> "BaselineView":
        """Leave out more: masks of `image` or of the whole view, or (M, 2) polygons in edge coordinates of `image`."""
        masks = [self.mask_of(zone) for zone in zones] + ([] if self.ignored is None else [self.ignored])
        return replace(self, ignored=np.logical_or.reduce(masks) if masks else None)

    def mask_of(self, zone: ArrayLike) -> NDArray[np.bool_]:
        """Give a zone, in any form that `ignoring` takes, as a mask of `image`."""
        zone, shape, shrink = np.asarray(zone), self.keyframe.valid.shape, self.keyframe.shrink
        if zone.shape == shape:
            return zone > 0
        if zone.shape == self.keyframe.view_size[::-1]:
            return reduced((zone > 0).astype(np.float32), shrink) > 0
        if zone.ndim == 2 and zone.shape[1] == 2 and len(zone) >= 3 and (np.abs(zone) < 1e6).all():
            corners = np.rint(16 * (zone - 0.5)).astype(np.int32)
            return cv2.fillPoly(np.zeros(shape, np.uint8), [corners], (1,), shift=4) > 0
        raise InputError(
            f"A zone must be a mask of shape {shape}, or a polygon of three or more finite (x, y) points, "
            f"but this one has the shape {zone.shape}."
        )

    def to_bytes(self) -> bytes:
        """Give a NumPy archive of plain arrays. The image in it is a JPEG, and the parallax has 16 bits."""
        view, features, file = self.keyframe, self.keyframe.features, io.BytesIO()
        parallax_px = np.nan_to_num(view.parallax_px)
        unit_px = max(float(parallax_px.max()) / 65535, 1 / 64)
        np.savez_compressed(
            file,
            version=VERSION,
            image=cv2.imencode(".jpg", view.image[..., ::-1] if view.image.ndim == 3 else view.image, _JPEG)[1],
            parallax=cv2.imencode(".png", np.rint(parallax_px / unit_px).astype(np.uint16))[1],
            parallax_unit_px=unit_px,
            partner=cv2.imencode(".jpg", view.partner.image, _JPEG)[1] if view.partner else np.empty(0, np.uint8),
            partner_geometry=[*view.partner.step, view.partner.offset_px] if view.partner else [],
            valid=view.valid,
            ignored=np.zeros_like(view.valid) if self.ignored is None else self.ignored,
            vouches=np.ones_like(view.valid) if self.vouches is None else self.vouches,
            matrix=view.camera.matrix,
            camera_from_rig=view.camera.camera_from_rig.matrix,
            baseline_m=view.baseline_m,
            view_size=view.view_size,
            asset_from_rig=self.asset_from_rig.pose.matrix,
            covariance=self.asset_from_rig.covariance,
            features=np.hstack([features.seen, features.frames]).astype(np.float32),
            descriptors=features.descriptors,
            facing_from_camera=features.facing_from_camera,
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "A baseline view") -> "BaselineView":
        """Read what `to_bytes` gave. `name` says in an error where it came from."""
        try:
            if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()) > _MOST_BYTES:
                raise ValueError("it is too large")
            stored = dict(np.load(io.BytesIO(content)))
            if (version := int(stored["version"])) == VERSION:
                return cls._from_arrays(stored)
        except (zipfile.BadZipFile, zlib.error, cv2.error, KeyError, ValueError, TypeError, EOFError) as error:
            raise InputError(f"{name} is damaged ({error}). Restore it from a copy, or record it again.") from error
        raise InputError(f"{name} has version {version}, and this Rigsight reads version {VERSION}. Upgrade Rigsight.")

    @classmethod
    def _from_arrays(cls, stored: dict[str, NDArray]) -> "BaselineView":
        image, parallax = (np.asarray(cv2.imdecode(stored[key], cv2.IMREAD_UNCHANGED)) for key in ("image", "parallax"))
        valid, features = stored["valid"], stored["features"].astype(np.float64)
        if not image.shape[:2] == parallax.shape == valid.shape == stored["ignored"].shape == stored["vouches"].shape:
            raise ValueError("its arrays differ in size")
        if (features.shape[1:], stored["descriptors"].shape) != ((8,), (len(features), 128)):
            raise ValueError("its features are incomplete")
        partner = None
        if stored["partner"].size:
            x, y, offset_px = stored["partner_geometry"]
            second = np.asarray(cv2.imdecode(stored["partner"], cv2.IMREAD_GRAYSCALE), np.uint8)
            partner = Partner(second, np.array([x, y]), float(offset_px))
        keyframe = Keyframe(
            partner=partner,
            image=np.ascontiguousarray(image[..., ::-1]) if image.ndim == 3 else image,
            parallax_px=np.where(parallax, parallax * np.float32(stored["parallax_unit_px"]), np.float32(np.nan)),
            valid=valid,
            camera=Camera(
                image_size=(valid.shape[1], valid.shape[0]),
                matrix=stored["matrix"],
                camera_from_rig=Pose.from_matrix(stored["camera_from_rig"]),
            ),
            baseline_m=float(stored["baseline_m"]),
            view_size=(int(stored["view_size"][0]), int(stored["view_size"][1])),
            known_features=Features(
                features[:, :3], features[:, 3:], stored["descriptors"], stored["facing_from_camera"]
            ),
        )
        pose = PoseEstimate(Pose.from_matrix(stored["asset_from_rig"]), stored["covariance"])
        ignored, vouches = stored["ignored"], stored["vouches"]
        return cls(keyframe, pose, ignored if ignored.any() else None, None if vouches.all() else vouches)
