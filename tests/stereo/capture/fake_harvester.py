"""The fake cameras behind the interface of Harvesters, for the triggers and clocks that its own producer lacks."""

from types import SimpleNamespace

from genicam import genapi, gentl
from pypylon import genicam, pylon

from stereo.capture.gentl import Producer
from tests.stereo.capture.fake_nodes import Boolean, Category, Choice, Command, Float, Integer, NodeMap

TYPES = {
    Category: "Category",
    Choice: "Enumeration",
    Boolean: "Boolean",
    Integer: "Integer",
    Float: "Float",
    Command: "Command",
}


class Node:
    def __init__(self, name, fake):
        self._fake, self.node, self.name = fake, self, name
        self.principal_interface_type = getattr(genapi.EInterfaceType, f"intfI{TYPES.get(type(fake), 'String')}")

    value = property(lambda self: self._fake.GetValue())
    symbolics = property(lambda self: self._fake.choices)
    min = property(lambda self: self._fake.low)
    max = property(lambda self: self._fake.high)
    inc = property(lambda self: self._fake.GetInc())

    def get_value(self, ignore_cache):
        return self.value

    def get_access_mode(self):
        return getattr(
            genapi.EAccessMode,
            "RW" if self._fake.readable and self._fake.writable else "RO" if self._fake.readable else "WO",
        )

    def from_string(self, text):
        try:
            self._fake.FromString(text)
        except genicam.GenericException as error:
            raise genapi.OutOfRangeException(str(error)) from error

    def execute(self):
        self._fake.Execute()

    def is_feature(self):
        return True

    def is_streamable(self):
        return self.name not in ("PtpEnable", "GevIEEE1588")

    def is_selector(self):
        return self.name.endswith("Selector")


class Nodes:
    def __init__(self, fakes, is_removed=lambda: False):
        self._fakes, self._is_removed = fakes, is_removed

    @property
    def nodes(self):
        return [self.get_node(name) for name in self._fakes]

    def has_node(self, name):
        return name in self._fakes

    def get_node(self, name):
        if self._is_removed():
            raise gentl.IoException("The device doesn't answer")
        return Node(name, self._fakes.GetNode(name))


class Acquirer:
    min_num_buffers = 1

    def __init__(self, camera):
        camera.RegisterConfiguration(None, pylon.RegistrationMode_ReplaceAll, None)
        camera.Open()
        self._camera, self._valid = camera, True
        self.remote_device = SimpleNamespace(node_map=Nodes(camera.nodes, lambda: camera.removed))
        self.device = SimpleNamespace(tl_type="GEV" if camera.IsGigE() else "U3V")
        action = {f"Action{name}": Integer(0) for name in ("DeviceKey", "GroupKey", "GroupMask", "ScheduledTime")}
        send = Command(
            lambda: camera.bus.schedule_action(*(n.value for n in action.values()), camera.GetSubnetAddress())
        )
        port = NodeMap(action | {"ActionScheduledTimeEnable": Boolean(False), "ActionCommand": send})
        self.interface = SimpleNamespace(id_=camera.port, node_map=Nodes(port))
        self.data_streams = [SimpleNamespace(num_awaiting_delivery=None)]

    def add_callback(self, event, callback):
        self._on_damage = callback

    def start(self):
        self.remote_device.node_map.get_node("AcquisitionStart")
        self._camera.MaxNumBuffer.value = self.num_buffers
        self._camera.StartGrabbing(pylon.GrabStrategy_OneByOne)

    def stop(self):
        self._camera.StopGrabbing()

    def try_fetch(self, timeout):
        grabbed = self._camera.RetrieveResult(0, None)
        if not grabbed.IsValid():
            return None
        if not grabbed.GrabSucceeded():
            return self._on_damage.emit()
        image = grabbed.GetArray()
        part = SimpleNamespace(data=image.ravel(), height=image.shape[0], width=image.shape[1])
        module = SimpleNamespace(frame_id=grabbed.GetBlockID(), timestamp=grabbed.GetTimeStamp())
        return SimpleNamespace(module=module, payload=SimpleNamespace(components=[part]), queue=lambda: image.fill(0))

    def is_valid(self):
        return self._valid

    def destroy(self):
        self._valid = False


class FakeHarvester:
    def __init__(self, bus):
        self._bus, self.image_acquirers = bus, []

    def update(self):
        assert not any(acquirer.is_valid() for acquirer in self.image_acquirers)
        self.device_info_list = [
            SimpleNamespace(
                camera=camera, property_dict={"serial_number": camera.serial}, vendor="", model="", tl_type=""
            )
            for camera in self._bus.EnumerateDevices()
        ]

    def create(self, found, config):
        self.image_acquirers.append(Acquirer(found.camera))
        return self.image_acquirers[-1]


def fake_producer(bus):
    return Producer(FakeHarvester(bus))
