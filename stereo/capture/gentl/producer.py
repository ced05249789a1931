"""A maker's GenTL library, which finds and opens its cameras."""

import signal
import threading
from functools import cache
from pathlib import Path
from typing import Any

from genicam import genapi, gentl
from harvesters.core import Harvester, ParameterKey, ParameterSet

from stereo.capture.genicam.nodes import cause
from stereo.capture.live import Device, absent, busy, unopened
from stereo.support.errors import CaptureError, InputError
from stereo.support.files import PathLike

ERRORS = (gentl.GenericException, genapi.GenericException)
_BUSY = (gentl.AccessDeniedException, gentl.BusyException, gentl.ResourceInUseException)
_FREE = (
    gentl.DEVICE_ACCESS_STATUS_LIST.DEVICE_ACCESS_STATUS_UNKNOWN,
    gentl.DEVICE_ACCESS_STATUS_LIST.DEVICE_ACCESS_STATUS_READWRITE,
)


class Producer:
    """Finds and opens the cameras of one producer."""

    def __init__(self, harvester: Any) -> None:
        self._harvester = harvester

    @staticmethod
    def load(path: PathLike) -> "Producer":
        """Load a `.cti` file. It is a program: give only one that came with the camera's driver."""
        if not Path(path).is_file() or Path(path).suffix.lower() != ".cti":
            raise InputError(
                f"{path} is no GenTL producer. Give the .cti file of the camera's driver, which usually lies in a "
                "folder that GENICAM_GENTL64_PATH names."
            )
        return _loaded(Path(path).resolve())

    def devices(self) -> list[Device]:
        return [
            Device("gentl", _id_of(found), f"{found.vendor} {found.model}", found.tl_type, _is_busy(found))
            for found in self._search()
        ]

    def open(self, name: str, serial: str) -> Any:
        """Give the `ImageAcquirer` of the camera with this serial."""
        found = next((found for found in self._search() if _id_of(found) == serial), None)
        if found is None:
            raise absent(name, serial, self.devices())
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            return self._harvester.create(
                found, config=ParameterSet({ParameterKey.ENABLE_AUTO_CHUNK_DATA_UPDATE: False})
            )
        except ERRORS as error:
            raise (busy(name, serial) if isinstance(error, _BUSY) else unopened(name, serial, cause(error))) from error
        finally:
            # Harvesters takes Ctrl-C for itself.
            if on_interrupt is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, on_interrupt)

    def _search(self) -> list[Any]:
        # Searching anew closes every open camera.
        if not any(acquirer.is_valid() for acquirer in self._harvester.image_acquirers):
            self._harvester.update()
        return self._harvester.device_info_list


@cache  # A process can load each producer only once.
def _loaded(path: Path) -> Producer:
    trial = gentl.GenTLProducer.create_producer()
    try:  # Harvesters would pass over a library that doesn't load, and find no camera.
        trial.open(str(path))
        trial.close()
    except ERRORS as error:
        raise CaptureError(f"{path} can't be loaded: {cause(error)}. Install the maker's whole driver.") from error
    harvester = Harvester()
    harvester.add_file(str(path))
    return Producer(harvester)


def _id_of(found: Any) -> str:
    return found.property_dict.get("serial_number") or found.id_


def _is_busy(found: Any) -> bool:
    return found.property_dict.get("access_status") not in (None, *_FREE)
