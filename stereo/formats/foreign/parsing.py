"""A calibration file of any syntax, as plain mappings, lists, strings and numbers. No file can run code."""

import ast
import codecs
import configparser
import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from stereo.formats.foreign.documents import MOST_NUMBERS, Document
from stereo.formats.rig_file import MAX_FILE_MB, blaming
from stereo.support.errors import InputError
from stereo.support.limits import check_file_size

# Enough for a header and a few numbers. Calibration scripts often save their corners and maps too.
_MOST_ARRAY_BYTES = 1024
_SAVE_A_STRUCT = "In MATLAB, run: s = toStruct(stereoParams); save('rig.mat', 's', '-v7')"


def load_document(path: Path) -> Document:
    check_file_size(path, MAX_FILE_MB, "a calibration")
    content = path.read_bytes()
    with blaming(path):
        content = _unzipped(content) if content.startswith(b"\x1f\x8b") else content
        parse = next((parse for start, parse in _BINARY.items() if content.startswith(start)), _from_text)
        document = parse(content)
    return {str(key): value for key, value in document.items()} if isinstance(document, dict) else {}


def _unzipped(content: bytes) -> bytes:
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_FILE_MB * 2**20 + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"it is damaged or cut short ({error}). Copy it again") from error
    if len(content) > MAX_FILE_MB * 2**20:
        raise InputError(f"it unpacks to over {MAX_FILE_MB} MB, the limit for a calibration")
    return content


def _from_npz(content: bytes) -> Document:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            small = (entry for entry in archive.infolist() if entry.file_size <= _MOST_ARRAY_BYTES)
            files = {entry.filename: archive.read(entry) for entry in small if entry.filename.endswith(".npy")}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"it is damaged or cut short ({error}). Copy it again") from error
    # Arrays of objects are pickles, which are never opened.
    return {
        name.removesuffix(".npy"): _plain(np.load(io.BytesIO(file), allow_pickle=False))
        for name, file in files.items()
        if b"'|O'" not in file
    }


def _from_mat(content: bytes) -> Document:
    import scipy.io

    try:
        variables = scipy.io.loadmat(io.BytesIO(content), simplify_cells=True)
    except Exception as error:  # Its errors share no narrower base.
        raise InputError(f"it is damaged, or in MATLAB's version 7.3. {_SAVE_A_STRUCT}") from error
    document = {name: _plain(value) for name, value in variables.items() if not name.startswith("__")}
    if "__function_workspace__" in variables and not any(isinstance(value, dict) for value in document.values()):
        raise InputError(f"it holds an object, which only MATLAB can open. {_SAVE_A_STRUCT}")
    return document


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.squeeze().tolist() if value.size <= MOST_NUMBERS and value.dtype.kind in "biufU" else None
    return value


def _from_text(content: bytes) -> Any:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if (b"\0" in content[:8] and not is_utf16) or content.startswith((b"\x80", b"\x93NUMPY")):
        raise InputError(
            "it is a binary file of a kind that isn't read. Save the matrices with numpy.savez or cv2.FileStorage; "
            "for COLMAP, run `colmap model_converter --output_type TXT`"
        )
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeDecodeError as error:
        raise InputError(
            "it is neither text in UTF-8 nor a known binary format. Check the path, or save it so"
        ) from error
    if not text:
        raise InputError("it is empty")
    return next((parse for pattern, parse in _TEXT.items() if re.search(pattern, text)), _from_yaml)(text)


def _from_xml(text: str) -> Any:
    def content(element: ElementTree.Element) -> Any:
        return {each.tag: content(each) for each in element} if len(element) else (element.text or "").strip(' \r\n"')

    try:
        return content(ElementTree.fromstring(text))
    except ElementTree.ParseError as error:
        raise InputError(f"it is not valid XML ({error})") from error


def _from_json(text: str) -> Any:
    """OpenCV writes comments, and numbers that end in a point."""
    string_or_fault = r'("(?:[^"\\\n]|\\.)*")|//.*|(?<=\d)\.(?!\d)'
    return json.loads(re.sub(string_or_fault, lambda found: found[1] or "", text))


def _from_python_literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, TypeError, MemoryError) as error:
        raise InputError(f"it is not a valid camera model ({error})") from error


def _from_ini(text: str) -> Document:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string("\n".join(line.strip() for line in text.splitlines()))
    except configparser.Error as error:
        raise InputError(f"it is not a valid INI file ({' '.join(error.message.split())})") from error
    return {section.upper(): dict(parser[section]) for section in parser.sections()}


def _from_assignments(text: str) -> Document:
    lines = (line.partition("=") for line in text.splitlines())
    return {name.strip(): re.sub(r"[][;]", " ", value) for name, _, value in lines}


def _rows_as(key: str) -> Callable[[str], Document]:
    return lambda text: {key: [row for line in text.splitlines() if (row := line.partition("#")[0].split())]}


def _from_yaml(text: str) -> Any:
    # OpenCV's version line is not YAML, and it needs no space after a key.
    text = re.sub(r"(?m)^( *[\w-]+):(?=\S)", r"\1: ", re.sub(r"(?m)^%YAML.*", "", text))
    try:
        # This loader builds only strings, lists and mappings, whatever the tags say. A topic prints many messages.
        return next(yaml.load_all(text, yaml.BaseLoader), None)
    except yaml.YAMLError as error:
        raise InputError(f"it is not valid YAML ({' '.join(str(error).split())})") from error


_BINARY: dict[bytes, Callable[[bytes], Any]] = {b"PK\x03\x04": _from_npz, b"MATLAB ": _from_mat}
_TEXT: dict[str, Callable[[str], Any]] = {
    r"\A<": _from_xml,
    r"'lensmodel' *:": _from_python_literal,
    r"\A\{": _from_json,
    r"(?mi)^ *\[LEFT_CAM_": _from_ini,
    r"(?m)^ *cam0 *= *\[": _from_assignments,
    r"(?m)^\d+ \d+ CAMERA \d": _rows_as("colmap_rigs"),
    r"(?m)^\d+ [A-Z_]+ \d+ \d+ ": _rows_as("colmap_cameras"),
}
