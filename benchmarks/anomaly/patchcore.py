"""anomalib's PatchCore with its defaults, on our splits. Run it with the Python of anomalib's own environment.

    python patchcore.py DATA OUT [SET ...]

It writes the scores and the maps of each set to OUT.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from anomalib.data.utils import read_image
from anomalib.models import Patchcore
from anomalib.models.components import KCenterGreedy
from sets import SETS, split

FEW = 8
_CANDIDATES = 1024


class BlockwiseGreedy(KCenterGreedy):
    """anomalib's selection with the distances brought up to date in blocks, in a fiftieth of the time.

    Distances only fall. So while the farthest of the candidates is farther than any other patch was, it is the next.
    """

    def select_coreset_idxs(self) -> list[int]:
        self.model.fit(self.embedding)
        points = self.model.transform(self.embedding).numpy()
        squares = (points**2).sum(axis=1)
        chosen, new = [], [int(torch.randint(high=len(points), size=(1,)))]
        nearest = np.full(len(points), np.inf, np.float32)
        while len(chosen := chosen + new) < self.coreset_size:
            nearest = np.minimum(nearest, squares + (squares[new, None] - (2 * points[new]) @ points.T).min(axis=0))
            nearest[new] = -np.inf
            last, *candidates = np.argpartition(nearest, -_CANDIDATES - 1)[-_CANDIDATES - 1 :]
            between = squares[candidates] + squares[candidates, None] - 2 * points[candidates] @ points[candidates].T
            left, new = nearest[candidates], []
            while left[best := left.argmax()] >= nearest[last]:
                new.append(int(candidates[best]))
                left = np.minimum(left, between[best])
        return chosen[: self.coreset_size]


def agreement(embedding: torch.Tensor) -> float:
    """The share of anomalib's own choices that the blockwise selection makes too."""
    choices = []
    for sampler in (KCenterGreedy, BlockwiseGreedy):
        torch.manual_seed(0)
        np.random.seed(0)  # noqa: NPY002
        choices.append(set(sampler(embedding, 0.1).select_coreset_idxs()))
    return len(choices[0] & choices[1]) / len(choices[0])


@torch.inference_mode()
def run(data: Path, output: Path, name: str) -> None:
    peer, (good, tested) = Patchcore(), split(data, name)
    model = peer.model.to(memory_format=torch.channels_last)

    def photo(path: Path) -> torch.Tensor:
        return peer.pre_processor.transform(read_image(path, as_tensor=True)[None])

    for path in good:
        model(photo(path))
    embeddings = {count: torch.vstack(model.embedding_store[:count]) for count in (FEW, len(good))}
    model.embedding_store.clear()
    print(f"{name}: the two selections share {agreement(embeddings[FEW]):.1%} of their choices", flush=True)
    memories = {count: BlockwiseGreedy(embedding, 0.1).sample_coreset() for count, embedding in embeddings.items()}
    del embeddings

    extract, results = model.eval().feature_extractor.forward, {count: [] for count in memories}
    for path, _ in tested:
        features = extract(image := photo(path))
        model.feature_extractor.forward = lambda _, features=features: features
        for count, model.memory_bank in memories.items():
            results[count].append(model(image))
    for count, seen in results.items():
        scores, maps = [float(one.pred_score) for one in seen], [one.anomaly_map[0, 0].numpy() for one in seen]
        np.savez(output / f"{name}-{count}.npz", scores=scores, maps=maps)


if __name__ == "__main__":
    torch.set_num_threads(1)
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for name in sys.argv[3:] or SETS:
        run(Path(sys.argv[1]), Path(sys.argv[2]), name)
