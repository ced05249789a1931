"""Every snippet of the manual runs, among files of the names that it uses."""

import os
import re
import runpy
import shlex
import shutil
import socket
import tomllib
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import detection
import detection.cli
import stereo
import stereo.cli
from detection.demo import MODEL
from stereo import simulation
from stereo.simulation import SimulatedSource, plane_scene

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "calibration_data"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
APPS = {"stereo": stereo.cli.app, "stereo-detect": detection.cli.app}

# Emulated cameras, a closed port on loopback, no download, and one epoch.
STAND_INS = {
    "40012345": "0815-0000",
    'load("runs/normal")': 'load("runs/meters")',
    "40012346": "0815-0001",
    '"mqtts://broker.example", ca_file="plant-ca.pem"), ': 'closed_broker), spool="spool", ',
    "DualBranchExtractor()": "DualBranchExtractor(imagenet=False)",
    "epochs=30, size=320": "epochs=1",
}
SHORTENED = {
    # Full steps on noise would leave a model that boxes a real scene all over, which `inspect` rightly rejects.
    "train": ["--epochs", "1", "--size", "64", "--imagenet", "none", "--learning-rate", "1e-6"],
    **{command: ["--frames", "1"] for command in ("depth", "rectify", "simulate")},
}
# These need cameras, a person, a download or other machines. Their options are checked here, their work elsewhere.
ONLY_PARSED = re.compile(r"=SERIAL|--trigger ptp|--live|--mqtt|--webhook|detect learn |runs/normal|--ray|^torchrun")


def blocks(language):
    for page in PAGES:
        found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
        for number, block in enumerate(found, 1):
            for written, stand_in in STAND_INS.items():
                block = block.replace(written, stand_in)
            yield pytest.param(block, id=f"{page.stem}-{number}")


def write_labelled_photos(folder, row="0 0.5 0.5 0.4 0.4"):
    random = np.random.default_rng(0)
    for index in range(12):
        stereo.write_image(folder / f"{index}.png", random.integers(0, 256, (64, 64, 3), np.uint8))
        (folder / f"{index}.txt").write_text(row)
    (folder / "classes.txt").write_text("crack")


def write_other_tools_calibrations(folder):
    matrix = np.array([[900.0, 0, 640], [0, 900, 360], [0, 0, 1]])
    lens, shift = np.zeros(5), np.array([-0.1, 0, 0])
    rig = stereo.Rig.from_opencv(matrix, lens, matrix, lens, np.eye(3), shift, image_size=(1280, 720))
    stereo.write_calibration(rig, folder, "ros", overwrite=True)
    stereo.write_calibration(rig, folder / "camchain.yaml", "kalibr")
    contents = {
        "intrinsics.yml": {"M1": matrix, "D1": lens, "M2": matrix, "D2": lens},
        "extrinsics.yml": {"R": np.eye(3), "T": 40 * shift},
    }
    for name, arrays in contents.items():
        storage = cv2.FileStorage(str(folder / name), cv2.FILE_STORAGE_WRITE)
        for key, array in arrays.items():
            storage.write(key, np.atleast_2d(array))
        storage.release()


def write_visits(folder):
    scene = simulation.cabinet_scene(
        16, defects=0, revisit=simulation.Revisit(move_m=0.05, turn_rad=0.08, add=["burn"])
    )
    for name, one in {"cabinet 7": simulation.cabinet_scene(16, defects=0), "march": scene}.items():
        stereo.capture.record(simulation.SimulatedSource(stereo.Rig.load(folder / "rig.json"), [one]), folder / name)


@pytest.fixture(scope="module")
def named_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(SAMPLES, folder / SAMPLES.name)
    shutil.copy(SAMPLES / "true_rig.json", folder / "rig.json")
    shutil.copy(SAMPLES / "cabinets" / "left01.jpg", folder / "photo.jpg")
    for name in ("photos", "board-photos", "boards"):
        shutil.copytree(SAMPLES / "boards", folder / name)
    for name in ("scene-photos", "cabinet 12", "site/a", "site/b", "recordings/monday", "recordings/friday"):
        shutil.copytree(SAMPLES / "cabinets", folder / name)
    for recording in (folder / "recordings").iterdir():
        for name, text in [("left01", "0 0.5 0.5 0.3 0.3"), ("left02", "0 0.4 0.4 0.3 0.3"), ("classes", "crack")]:
            (recording / f"{name}.txt").write_text(text)
    for name in ("DATA", "NEW_DATA", "labelled-photos", "other-site"):
        write_labelled_photos(folder / name)
    write_labelled_photos(folder / "OUTLINED_DATA", "0 0.3 0.3 0.7 0.3 0.5 0.7")
    write_other_tools_calibrations(folder)
    write_visits(folder)
    [road] = SimulatedSource(stereo.Rig.load(folder / "rig.json"), [plane_scene(0.7)])
    for name, image in road.items():
        stereo.write_image(folder / "road" / f"{name}01.png", image)
    detection.train(folder / "DATA", folder / "runs/meters", model="edge", epochs=1, size=64)
    detection.export(folder / "runs/meters", folder / "exports/meters")
    return folder


@pytest.fixture
def workspace(named_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(named_files, tmp_path / "work", copy_function=os.link))


def clear(name):
    """Make room for an output that other snippets take as input."""
    shutil.rmtree(name) if Path(name).is_dir() else Path(name).unlink(missing_ok=True)


@pytest.mark.parametrize("block", [*blocks("sh")])
def test_the_commands_run(block, workspace):
    for line in block.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line.split("--no-python ")[-1], comments=True)
        if program not in APPS:
            assert program in ("make", "export")
        elif ONLY_PARSED.search(line):
            assert get_command(APPS[program]).commands[arguments[0]].make_context(program, arguments[1:]).params
        else:
            if "--resume" not in arguments:
                arguments += SHORTENED.get(arguments[0], [])
                clear(arguments[arguments.index("-o") + 1] if "-o" in arguments else "nothing")
            result = CliRunner().invoke(APPS[program], arguments, catch_exceptions=False)
            # The stand-in models are trained on noise, so they may rightly refuse a photo.
            refused = "unlike all the photos that the model was trained on" in result.output
            assert result.exit_code == (3 if refused else 0), f"{line}\n{result.output}"


@pytest.fixture(scope="module")
def given_names():
    """What a snippet takes from the reader, or from the snippets before it."""
    rig, source = stereo.Rig.load(SAMPLES / "true_rig.json"), stereo.Recording(SAMPLES / "cabinets")
    frames, points = next(iter(source)), np.random.default_rng(0).uniform([-0.2, -0.2, 0.7], [0.3, 0.2, 1.5], (200, 3))
    estimator, detector = stereo.DepthEstimator(rig), detection.Detector.load(MODEL)
    names = {"stereo": stereo, "rig": rig, "source": source, "frames": frames, "estimator": estimator, **frames}
    names |= {f"{name}_px": camera.project(camera.camera_from_rig.apply(points)) for name, camera in rig.items()}
    return names | {"detector": detector, "inspector": detection.Inspector(estimator, detector)}


@pytest.mark.parametrize("block", [*blocks("python")])
def test_the_python_runs(block, workspace, given_names, capsys):
    for output in re.findall(r'(?:\.save\(|\.train\("DATA", )"(.*?)"', block):
        clear(output)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        exec(block, given_names | {"closed_broker": f"mqtt://127.0.0.1:{closed.getsockname()[1]}"})
    assert bool(capsys.readouterr().out) == ("print(" in block)


def test_the_readme_finds_the_sample_defects(workspace, capsys):
    exec(next(blocks("python")).values[0], {})
    assert {"condensation", "dent", "fouling", "missing_part"} <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize("block", [*blocks("toml")])
def test_the_rules_are_valid(block):
    rules = detection.Rules.model_validate(tomllib.loads(block))
    assert rules != detection.Rules()
    if "[classes.crack]" in block:
        assert rules.classes["crack"].min_size_m == 0.003


def test_the_api_reference_is_current():
    script = runpy.run_path(ROOT / "docs" / "build_reference.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"](), "Run docs/build_reference.py."


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("benchmarks/**/README.md")], ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_each_dependency_has_its_licence_stated():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [needs for extra, needs in project["optional-dependencies"].items() if extra != "dev"]
    names = {re.match(r"[a-z0-9]+", need)[0] for needs in [project["dependencies"], *extras] for need in needs}
    stated = (ROOT / "docs" / "licences.md").read_text(encoding="utf-8").lower().replace(" ", "")
    assert [name for name in names if name not in stated] == []
