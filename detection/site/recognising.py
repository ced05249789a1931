"""Which of a site's assets a view shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from detection.site.comparing import Alignment, BaselineView, line_up
from stereo.depth import DepthMap
from stereo.mapping import Keyframe, Signature
from stereo.mapping.index import ViewIndex

_MOST_ASSETS = 8  # that are lined up with one view
_ALWAYS_TRIED = 3
_LEAST_PATCHES = 50  # Fewer could all lie on one standard part, which many assets have.
# A look-alike that was recorded in other light, or from elsewhere, still has this share of the best one's support.
_RIVAL_SUPPORT = 0.25
# An asset that accounts for under this share of what another does is only its neighbour.
_NEIGHBOUR = 0.5


@dataclass(frozen=True, eq=False)
class Recognition:
    """Which asset a view shows.

    Attributes:
        candidates: The assets that it may show: one, none, or several look-alikes.
        alignment: With the one asset, for `compare`.
        refusal: Why there isn't one, as a sentence.
    """

    candidates: tuple[str, ...]
    alignment: Alignment | None = None
    refusal: str | None = None

    @property
    def asset(self) -> str | None:
        return self.candidates[0] if self.alignment else None


class Recogniser:
    """Shortlists assets by their signatures, then lines the view up with each of the few that are left.

    Args:
        signatures: By asset, the `signature` of each of its baseline views.
        baseline_of: Gives an asset's baseline views, in the same order. The sequence may load them on demand.
    """

    def __init__(
        self, signatures: Mapping[str, Sequence[Signature]], baseline_of: Callable[[str], Sequence[BaselineView]]
    ) -> None:
        self._views = [(asset, index) for asset, own in signatures.items() for index in range(len(own))]
        self._index = ViewIndex(
            [each for own in signatures.values() for each in own], [asset for asset, _ in self._views]
        )
        self._baseline_of = baseline_of

    def __call__(self, view: DepthMap | Keyframe) -> Recognition:
        view = Keyframe.of(view)
        orders: dict[str, list[int]] = {}
        supports: dict[str, int] = {}
        for number, support in self._index.like(Signature.of(view)):
            asset, index = self._views[number]
            orders.setdefault(asset, []).append(index)
            supports.setdefault(asset, support)
        least = _RIVAL_SUPPORT * max(supports.values(), default=0)
        likely = [asset for rank, asset in enumerate(supports) if rank < _ALWAYS_TRIED or supports[asset] > least]

        fits: dict[str, Alignment] = {}
        repeating = []
        for asset in likely[:_MOST_ASSETS]:
            found = line_up(view, self._baseline_of(asset), order=orders[asset])
            if isinstance(found, Alignment):
                if found.registration.patches >= _LEAST_PATCHES:
                    fits[asset] = found
            elif found.ambiguous:
                repeating.append(asset)
        most = max((each.registration.overlap for each in fits.values()), default=0.0)
        candidates = [
            asset for asset, each in fits.items() if each.registration.overlap > _NEIGHBOUR * most
        ] + repeating
        if not candidates:
            return Recognition((), refusal="The view shows no asset that has a baseline.")
        if len(candidates) == 1 and fits:
            return Recognition((candidates[0],), fits[candidates[0]])
        if len(candidates) == _MOST_ASSETS:
            candidates += likely[_MOST_ASSETS:]
        names = " or ".join(map(repr, sorted(candidates)))
        cause = "they look alike" if len(candidates) > 1 else "its parts repeat"
        return Recognition(
            tuple(sorted(candidates)), refusal=f"The view may show {names}, but {cause}. Give a tag or a name."
        )
