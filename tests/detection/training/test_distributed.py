"""Two CPU processes on loopback. Each runs this file as a script."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from detection import Network, train
from detection.data import load_dataset
from detection.presets import configure
from detection.training import Recipe, Run
from detection.training.batches import Batches, choose_framing
from detection.training.hardware import open_hardware
from detection.training.learner import Learner


def first_gradients(data, hardware):
    torch.manual_seed(0)
    network = Network(configure("mdcaf-n", width=0.125), num_classes=2)
    with torch.no_grad():  # Frozen statistics must fit the weights, or the features fade to nothing.
        for norm in (layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)):
            norm.momentum = 1.0
        network(torch.rand(4, 3, 128, 128))
    samples, recipe = load_dataset(data).train, Recipe(batch=5)
    batches = Batches(samples, choose_framing(samples, recipe), recipe, 0.5, hardware.rank, hardware.world)
    Learner(network, hardware, freeze_norm=True).backpropagate(*batches[0])
    return {name: weight.grad.contiguous() for name, weight in network.named_parameters()}


def test_two_processes_learn_as_one_does_from_the_joint_batch(squares, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": "2"}
    environment = os.environ | meeting | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    command = [sys.executable, __file__, squares, tmp_path]
    workers = [subprocess.Popen(command, env=environment | {"RANK": rank}) for rank in "01"]
    try:
        with open_hardware("cpu", float32=True) as hardware:
            alone = first_gradients(squares, hardware)
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    for rank in "01":
        torch.testing.assert_close(load_file(tmp_path / rank), alone, atol=1e-5, rtol=0)
    run, _ = Run.load(tmp_path / "run")
    assert (run.finished, len(run.history)) == (True, 2)


if __name__ == "__main__":
    data, folder = map(Path, sys.argv[1:])
    with open_hardware("cpu", float32=True) as hardware:
        save_file(first_gradients(data, hardware), folder / str(hardware.rank))
        train(data, folder / "run", device="cpu", model="edge", switches={"width": 0.1}, epochs=2, batch=6)
