"""The tests' fake cameras against real cameras' GenICam descriptions: python descriptions.py FOLDER_OF_XML"""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.stereo.capture.fake_basler import FakeCamera
from tests.stereo.capture.fake_nodes import LOCKED_WHILE_GRABBING

FILES = {"ace": "Basler.(ac|sc|pi)A", "ace 2": "Basler.a2A", "allied": "AVT_", "flir": "(FLIR|PGR).(BF|Bl|ORX|GS|F)"}
TYPES = {"Choice": ("Enumeration",), "Text": ("String", "StringReg"), "Float": ("Float", "Converter")}
PARTS = {"EnumEntry", "pVariable", "PvRenameEnumEntry"}


def nodes_of(path):
    text = re.search("<RegisterDescription.*</RegisterDescription>", path.read_text(errors="replace"), re.DOTALL)[0]
    root = ElementTree.fromstring(re.sub(' xmlns="[^"]*"', "", text))
    return {node.get("Name"): node for node in root.iter() if node.tag not in PARTS and node.get("Name")}


def texts(node, *tags):
    return [child.text.strip() for child in node if child.tag in tags]


def reaches(nodes, name, goal, tags):
    links = texts(nodes[name], *tags) if name in nodes else ()
    return name == goal or any(reaches(nodes, link, goal, tags) for link in links)


def differences(fakes, cameras):
    """A fake stands for a family, so one camera with each of its traits is enough."""
    for name, fake in fakes.items():
        real = [(nodes, nodes[name]) for nodes in cameras if name in nodes]
        leaves = list(fake.values()) if isinstance(fake, dict) else [fake]
        kind = type(leaves[0]).__name__
        if not real:
            yield f"no camera has {name}"
            continue
        if not any(node.tag in TYPES.get(kind, (kind,)) for _, node in real):
            yield f"{name} is no {kind}"
        entries = {entry.get("Name") for _, node in real for entry in node.iter("EnumEntry")}
        for choice in sorted({choice for leaf in leaves for choice in getattr(leaf, "choices", ())} - entries):
            yield f"{name} has no {choice}"
        selector = fakes.selectors[name] if isinstance(fake, dict) else None
        if selector and not any(name in texts(nodes.get(selector, ()), "pSelected") for nodes, _ in real):
            yield f"{selector} doesn't select {name}"
        locks = ("pIsLocked", "pVariable", "pValue")
        if name in LOCKED_WHILE_GRABBING and not any(reaches(each, name, "TLParamsLocked", locks) for each, _ in real):
            yield f"only the camera itself can lock {name}"


if __name__ == "__main__":
    for generation, pattern in FILES.items():
        cameras = [nodes_of(path) for path in Path(sys.argv[1]).glob("*.xml") if re.match(pattern, path.name)]
        fakes = FakeCamera("1", generation).nodes
        found = "; ".join(differences(fakes, cameras)) or "no difference"
        print(f"{generation}: {len(fakes)} nodes against {len(cameras)} camera(s): {found}")
