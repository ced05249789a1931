"""Everything that we ask of pylon other than through a camera. Tests replace it with a fake."""

import os
from functools import cached_property
from typing import Any

from pypylon import genicam, pylon

from stereo.capture.genicam.nodes import cause
from stereo.capture.live import Device, absent, busy, unopened

_BUSY_WORDS = ("another application", "exclusively opened", "another client", "in use")


class Bus:
    """Finds and opens cameras. With PYLON_CAMEMU set it knows only the emulator, and never touches a network."""

    def devices(self) -> list[Device]:
        return [
            Device("basler", found.GetSerialNumber(), found.GetModelName(), _connection(found), self._is_busy(found))
            for found in self._factory.EnumerateDevices()
        ]

    def open(self, name: str, serial: str) -> Any:
        """Give the open `InstantCamera` with this serial."""
        found = next((found for found in self._factory.EnumerateDevices() if found.GetSerialNumber() == serial), None)
        if found is None:
            raise absent(name, serial, self.devices())
        try:
            camera = self._create(found)
            # pylon's own configuration would switch the triggers off before we have saved them.
            camera.RegisterConfiguration(None, pylon.RegistrationMode_ReplaceAll, pylon.Cleanup_None)
            camera.Open()
        except genicam.GenericException as error:
            is_busy = self._is_busy(found) or any(words in str(error) for words in _BUSY_WORDS)
            raise (busy(name, serial) if is_busy else unopened(name, serial, cause(error))) from error
        return camera

    def save_features(self, camera: Any) -> str:
        return pylon.FeaturePersistence.SaveToString(camera.GetNodeMap())

    def load_features(self, camera: Any, features: str) -> None:
        pylon.FeaturePersistence.LoadFromString(features, camera.GetNodeMap(), True)

    def schedule_action(self, device_key: int, group_key: int, mask: int, at_ns: int, subnet: str) -> None:
        self._gige.IssueScheduledActionCommandNoWait(device_key, group_key, mask, at_ns, subnet)

    @cached_property
    def _factory(self) -> Any:
        factory = pylon.TlFactory.GetInstance()
        return factory.CreateTl("BaslerCamEmu") if "PYLON_CAMEMU" in os.environ else factory

    @cached_property
    def _gige(self) -> Any:
        return pylon.TlFactory.GetInstance().CreateTl("BaslerGigE")

    def _create(self, found: Any) -> Any:
        return pylon.InstantCamera(self._factory.CreateDevice(found))

    def _is_busy(self, found: Any) -> bool:
        _, why = self._factory.IsDeviceAccessibleInfo(found)
        return why in (pylon.Accessibility_Opened, pylon.Accessibility_OpenedExclusively)


def _connection(found: Any) -> str:
    kind = found.GetDeviceClass().removeprefix("Basler")
    return f"{kind} {found.GetIpAddress()}" if kind == "GigE" else kind
