"""These run only where PyTorch finds a GPU."""

import copy

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from detection import Detector, Network, evaluate, train
from detection.data import load_dataset
from detection.models import load_model
from detection.presets import configure
from detection.training import Recipe, hardware
from detection.training.batches import Batches, choose_framing
from detection.training.graphs import record
from detection.training.learner import Learner

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("preset", ["improved-n", "mdcaf-n", "mobile", "edge"])
def test_a_recorded_pass_gives_the_gradients_of_a_plain_one(squares, preset, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)
    samples, recipe = load_dataset(squares).train, Recipe(batch=8, size=128)
    batches = Batches(samples, choose_framing(samples, recipe), recipe, mixup=0)
    network, gpu = Network(configure(preset), num_classes=2), hardware.Hardware(torch.device("cuda"), torch.float32)
    plain, recorded = Learner(network, gpu), Learner(copy.deepcopy(network), gpu)
    recorded._forward = record(recorded.network, recorded._images(batches[0][0]), gpu)
    for step in (1, 2):
        gradients = []
        for learner in (plain, recorded):
            learner.network.zero_grad()
            learner.backpropagate(*batches[step])
            gradients.append(parameters_to_vector(weight.grad.contiguous() for weight in learner.network.parameters()))
        assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[0].norm()
    torch.testing.assert_close(recorded.network.state_dict(), plain.network.state_dict())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_a_run_learns_in_each_format_and_the_cpu_finds_the_same_boxes(squares, tiny, tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(hardware, "_fastest_dtype", lambda _: dtype)
    run = train(squares, tmp_path / "run", device="cuda", epochs=60, hold_out=0.25, **tiny)
    assert run.validation.map50 > 0.9
    image = load_dataset(squares).val[0].read()
    on_gpu, on_cpu = Detector.load(tmp_path / "run"), Detector.from_network(*load_model(tmp_path / "run"))
    assert on_gpu(image, min_score=0.01).xyxy[0] == pytest.approx(on_cpu(image, min_score=0.01).xyxy[0], abs=0.1)
    assert evaluate(tmp_path / "run", output=tmp_path / "report").overall.objects == 6


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_resumes_on_the_other_device(squares, tiny, tmp_path, first, second):
    def stop(epoch):
        if epoch.epoch == 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(squares, tmp_path, device=first, epochs=50, hold_out=0.25, on_epoch=stop, **tiny)
    assert train(squares, tmp_path, device=second, resume=True).validation.map50 > 0.9
