"""The simulator as a source of frame sets."""

from collections.abc import Iterable, Iterator, Sized

from stereo.capture import FrameSet, Source
from stereo.geometry import Rig
from stereo.simulation.rendering import View, render
from stereo.simulation.scene import Scene


class SimulatedSource(Source):
    """Renders each scene through every camera of a rig. A generator of scenes keeps only one in memory."""

    def __init__(self, rig: Rig, scenes: Iterable[Scene], *, noise: float = 2.0, seed: int = 0) -> None:
        self.rig = rig
        self.names = rig.names
        self.count = len(scenes) if isinstance(scenes, Sized) else None
        self._scenes, self._noise, self._seed = scenes, noise, seed

    def __iter__(self) -> Iterator[FrameSet]:
        return (frames for frames, _, _ in self.with_truth())

    def with_truth(self) -> Iterator[tuple[FrameSet, Scene, dict[str, View]]]:
        """Yield each frame set with its scene, and with each camera's exact depth and boxes."""
        for index, scene in enumerate(self._scenes):
            first_seed = (self._seed << 32) + index * len(self.rig)
            views = {
                name: render(scene, camera, noise=self._noise, seed=first_seed + number)
                for number, (name, camera) in enumerate(self.rig.items())
            }
            images = {name: view.image for name, view in views.items()}
            yield FrameSet(images, key=f"{index:06d}", origin=self.origin), scene, views
