"""The motions that two views' features suggest. Like parts suggest several, and all of them are given."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats
from stereo.geometry.rotations import rigid_matrix, rotation_from_vector
from stereo.mapping.features import Features
from stereo.mapping.fitting import errors_px, fit_motion
from stereo.mapping.keyframes import Keyframe, transfer
from stereo.support.compiling import kernel

_MOST_MATCHES = 1200
_RIVALS = 4  # matches kept for a feature, if they are nearly as good as its best
_NEARLY = 0.02  # of the descriptors' dot product
SIZE_RATIO = 1.35
_TURN_TOLERANCE = 0.25  # radians, of a feature's direction
_LEAST_SUPPORT = 5
_INLIER_SHARE_OF_FOCAL = 0.005  # Features are found in a small image, so their places are rough.
_MOST_TRIES = 5
# A motion with less than this share of the best one's support is no rival to it.
_RIVAL_SUPPORT = 0.15


def suggest_motions(first: Keyframe, second: Keyframe) -> list[Floats]:
    """Give (4, 4) motions from the first camera to the second, the best supported first."""
    a, b = first.features, second.features
    if min(len(a.seen), len(b.seen)) < _LEAST_SUPPORT:
        return []
    likeness = a.unit_descriptors() @ b.unit_descriptors().T
    _keep_like_sizes(likeness, a.frames[:, 4].copy(), b.frames[:, 4].copy())
    found = list(_motions(first, second, likeness, 0))
    if found:
        # A like part that is seen from the same side matches better than the true one, so look again without it.
        landed = transfer(np.linalg.inv(second.lifting) @ found[0][0] @ first.lifting, a.seen)
        _forget_near(likeness, landed, b.seen.copy(), 2 * _INLIER_SHARE_OF_FOCAL * second.camera.matrix[0, 0])
        found += _motions(first, second, likeness, found[0][1])
    return [motion for motion, _ in found]


def _motions(
    first: Keyframe, second: Keyframe, likeness: NDArray[np.float32], most: int
) -> Iterator[tuple[Floats, int]]:
    """Pair features that match best, or nearly, and yield each motion with its support."""
    a, b = first.features, second.features
    own, other = _pair_up(likeness, *(np.maximum(likeness.max(axis=axis) - _NEARLY, _NEARLY) for axis in (1, 0)))
    frames, seen = (a.frames[own], b.frames[other]), (a.seen[own], b.seen[other])
    limit_px, liftings = _INLIER_SHARE_OF_FOCAL * second.camera.matrix[0, 0], (first.lifting, second.lifting)
    agree, free = agreements(*frames), np.ones(len(own), bool)
    for _ in range(_MOST_TRIES):
        group = largest_group(agree, free)
        if len(group) < max(_LEAST_SUPPORT, _RIVAL_SUPPORT * most):
            return
        motion = _slide(a, b, frames[0][group], frames[1][group])
        motion = fit_motion(motion, seen[0][group], seen[1][group], liftings).second_from_first
        inliers = errors_px(motion, *seen, liftings) < limit_px
        fresh = np.count_nonzero(inliers & free)
        free[group] = free[inliers] = False
        if fresh >= max(_LEAST_SUPPORT, inliers.sum() / 2):
            most = max(most, len(group))
            yield fit_motion(motion, seen[0][inliers], seen[1][inliers], liftings).second_from_first, len(group)


def _slide(a: Features, b: Features, first: Floats, second: Floats) -> Floats:
    """Give the motion that turns one facing frame about its axis, and shifts it, onto the other."""
    centres = first[:, :3].mean(axis=0), second[:, :3].mean(axis=0)
    flat = [(frames[:, :2] - centre[:2]) @ [1, 1j] for frames, centre in zip((first, second), centres, strict=True)]
    turn = rotation_from_vector([0, 0, np.angle(np.vdot(*flat))])
    back = b.facing_from_camera.T
    return rigid_matrix(back @ turn @ a.facing_from_camera, back @ (centres[1] - turn @ centres[0]))


@kernel
def _forget_near(likeness: NDArray[np.float32], landed: Floats, seen: Floats, radius_px: float) -> None:
    xs, ys = seen[:, 0].astype(np.float32), seen[:, 1].astype(np.float32)
    for own in range(len(landed)):
        x, y, row = np.float32(landed[own, 0]), np.float32(landed[own, 1]), likeness[own]
        for other in range(len(row)):
            row[other] *= np.float32(max(abs(xs[other] - x), abs(ys[other] - y)) > radius_px)


@kernel
def _keep_like_sizes(likeness: NDArray[np.float32], sizes_m: Floats, other_sizes_m: Floats) -> None:
    for own in range(len(sizes_m)):
        low, high, row = sizes_m[own] / SIZE_RATIO, sizes_m[own] * SIZE_RATIO, likeness[own]
        for other in range(len(row)):
            row[other] *= np.float32((other_sizes_m[other] > low) & (other_sizes_m[other] < high))


@kernel
def _pair_up(likeness: NDArray[np.float32], least: Floats, other_least: Floats) -> tuple[NDArray, NDArray]:
    pairs, merits = np.empty((2, _RIVALS * len(least)), np.intp), np.empty(_RIVALS * len(least))
    count = 0
    for own in range(len(least)):
        row, start = likeness[own], count
        for other in range(len(row)):
            if row[other] > least[own] and row[other] > other_least[other]:
                at = count if count < start + _RIVALS else start + int(np.argmin(merits[start:count]))
                if at == count or row[other] > merits[at]:
                    pairs[0, at], pairs[1, at], merits[at] = own, other, row[other]
                    count = max(count, at + 1)
    kept = np.argsort(-merits[:count])[:_MOST_MATCHES]
    return pairs[0][kept], pairs[1][kept]


@kernel
def agreements(first: Floats, second: Floats) -> NDArray[np.uint8]:
    """Tell which two matches could belong to one motion, from their (N, 5) `Features.frames` in both views.

    They lie equally far apart in both, and the line between them turns as both features do.
    """
    turn = second[:, 3] - first[:, 3]
    cos, sin = np.cos(turn), np.sin(turn)
    agree = np.zeros((len(first), len(first)), np.uint8)
    least_cos = math.cos(2 * _TURN_TOLERANCE)
    for i in range(len(first)):
        for j in range(i):
            if cos[i] * cos[j] + sin[i] * sin[j] < least_cos:
                continue
            x, y, z = first[j, 0] - first[i, 0], first[j, 1] - first[i, 1], first[j, 2] - first[i, 2]
            u, v, w = second[j, 0] - second[i, 0], second[j, 1] - second[i, 1], second[j, 2] - second[i, 2]
            length, slack = math.sqrt(x * x + y * y + z * z), _INLIER_SHARE_OF_FOCAL * (first[i, 2] + first[j, 2])
            if length < 2 * slack or abs(length - math.sqrt(u * u + v * v + w * w)) > slack:
                continue
            c, s = (cos[i] + cos[j]) / 2, (sin[i] + sin[j]) / 2
            if (c * x - s * y - u) ** 2 + (s * x + c * y - v) ** 2 < (_TURN_TOLERANCE * length) ** 2:
                agree[i, j] = agree[j, i] = 1
    return agree


def largest_group(agree: NDArray[np.uint8], free: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Find many free matches of which each agrees with most of the others."""
    largest = np.empty(0, np.intp)
    counts = (agree & free.view(np.uint8)).sum(axis=1, dtype=np.uint16) * free
    for seed in np.argsort(counts)[::-1][:6]:
        if counts[seed] < max(len(largest), 1) or seed in largest:
            continue
        group = _prune(agree, np.append(np.flatnonzero(agree[seed] & free), seed))
        largest = max(largest, group, key=len)
    return largest


@kernel
def _prune(agree: NDArray[np.uint8], group: NDArray[np.intp]) -> NDArray[np.intp]:
    counts = np.zeros(len(group), np.int32)
    for i in range(len(group)):
        for j in range(len(group)):
            counts[i] += agree[group[i], group[j]]
    size = len(group)
    while size > 1:
        worst = np.argmin(counts[:size])
        if counts[worst] >= 0.6 * (size - 1):
            break
        dropped, size = group[worst], size - 1
        group[worst], counts[worst] = group[size], counts[size]
        for i in range(size):
            counts[i] -= agree[dropped, group[i]]
    return group[:size]
