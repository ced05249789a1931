"""Node maps of three generations of Basler cameras, and of the other makers' that differ most from them.

`benchmarks/capture/descriptions.py` checks names, types, entries, selectors and locks against real cameras' GenICam
descriptions. Ranges and behaviour follow docs.baslerweb.com.
"""

from pypylon import genicam


class Node:
    def __init__(self, value=None, *, readable=True, writable=True, step=None):
        self.value, self.readable, self.writable, self.step = value, readable, writable, step

    def IsReadable(self):
        return self.readable

    def IsWritable(self):
        return self.writable

    def GetValue(self):
        return self.value() if callable(self.value) else self.value

    def SetValue(self, value):
        self.value = value

    def FromString(self, text):
        self.SetValue(text)


class Number(Node):
    def __init__(self, value, low=0, high=2**63 - 1, **access):
        super().__init__(value, **access)
        self.low, self.high = low, high

    def GetMin(self):
        return self.low

    def GetMax(self):
        return self.high

    def GetInc(self):
        return self.step or 1

    def SetValue(self, value):
        if not self.low <= value <= self.high:
            raise genicam.OutOfRangeException("Value out of range")
        self.value = value


class Integer(Number, genicam.IInteger):
    def FromString(self, text):
        if int(text) % self.GetInc():
            raise genicam.OutOfRangeException("Value not dividable by Inc")
        self.SetValue(int(text))


class Float(Number, genicam.IFloat):
    def GetUnit(self):
        return ""

    def FromString(self, text):
        self.SetValue(float(text) if self.step is None else round(float(text) / self.step) * self.step)


class Boolean(Node, genicam.IBoolean):
    def FromString(self, text):
        self.value = {"1": True, "0": False}[text]


class Choice(Node, genicam.IEnumeration):
    def __init__(self, *choices, **access):
        super().__init__(choices[0], **access)
        self.choices = choices

    def GetSymbolics(self):
        return self.choices

    def SetValue(self, value):
        if value not in self.choices:
            raise genicam.InvalidArgumentException("cannot convert value")
        self.value = value


class Command(Node, genicam.ICommand):
    def __init__(self, action):
        super().__init__(readable=False)
        self.Execute = action

    def IsDone(self):
        return True


class Text(Node, genicam.IString):
    pass


class Category(Node):
    def GetValue(self):
        raise AttributeError("A category has no value")


class NodeMap(dict):
    """A name that maps to a dict has one node for each value of its selector."""

    def __init__(self, nodes, selectors=None):
        super().__init__(nodes)
        self.selectors = selectors or {}

    def GetNode(self, name):
        node = self.get(name, Node(readable=False, writable=False))
        return node[self[self.selectors[name]].value] if isinstance(node, dict) else node

    def leaves(self):
        for name, node in self.items():
            yield from (((name, key), leaf) for key, leaf in (node if isinstance(node, dict) else {"": node}).items())


SELECTED = {
    "TriggerSelector": ("TriggerMode", "TriggerSource", "TriggerActivation"),
    "LineSelector": ("LineMode", "LineSource", "LineInverter", "LineStatus"),
    "BalanceRatioSelector": ("BalanceRatio", "BalanceRatioAbs"),
    "UserOutputSelector": ("UserOutputValue",),
    "ROIZoneSelector": ("ROIZoneMode",),
}
LOCKED_WHILE_GRABBING = ("Width", "Height", "PixelFormat", "GevSCPSPacketSize", "UserSetLoad")


def node_map(camera):
    """`camera.generation` is Basler's "ace" (the first GigE ones), "ace 2" (GigE), "usb", or in `OTHER_MAKERS`."""
    nodes = _basler_nodes(camera)
    if camera.generation in OTHER_MAKERS:
        lacking, own = OTHER_MAKERS[camera.generation](nodes)
        nodes = {name: node for name, node in nodes.items() if not name.startswith(lacking)} | own
    return NodeMap(nodes, {name: selector for selector, names in SELECTED.items() for name in names})


def _each(keys, make):
    return {key: make() for key in keys}


def _allied_vision(nodes):
    """A Manta or a Prosilica, with the category that older firmware calls Gain."""
    lacking = ("Line", "UserOutput", "GevIEEE", "GevSCPD", "GevSCFTD", "GevLink", "Scaling", "Stacked", "Resulting")
    return (*lacking, "ROI", "Sequence"), {
        "Gain": Category(writable=False),
        "BalanceRatioSelector": Choice("Red", "Blue"),
        "PtpMode": Choice("Off", "Auto"),
        "PtpStatus": Choice("Slave", writable=False),
        "StreamBytesPerSecond": Integer(115_000_000, 1_000_000, 124_000_000),
        "TriggerSource": _each(nodes["TriggerMode"], lambda: Choice("Line1", "Software", "Action0")),
    }


def _flir(nodes):
    """A Blackfly S with the older Point Grey cameras' outputs, frame rate and clock."""
    rate = Float(10.0, 1, 100, writable=False)
    auto = Choice("Continuous", "Off")
    auto.FromString = lambda text: auto.SetValue(text) or setattr(rate, "writable", text == "Off")
    outputs = ("UserOutputValue2", "UserOutputValue1")
    return ("Ptp", "Bsl", "Resulting", "GevSCFTD", "TimestampLatchValue", "ImageCompression"), {
        "Timestamp": nodes["TimestampLatchValue"],
        "GevIEEE1588": nodes["PtpEnable"],
        "GevIEEE1588DataSetLatch": nodes["PtpDataSetLatch"],
        "GevIEEE1588StatusLatched": nodes["PtpStatus"],
        "GevIEEE1588OffsetFromMasterLatched": nodes["PtpOffsetFromMaster"],
        "AcquisitionFrameRate": rate,
        "AcquisitionFrameRateAuto": auto,
        "SequencerMode": Choice("Off", "On"),
        "TriggerSource": _each(nodes["TriggerMode"], lambda: Choice("Line1", "Software", "Action0")),
        "UserOutputSelector": Choice(*outputs),
        "UserOutputValue": _each(outputs, lambda: Boolean(False)),
    }


OTHER_MAKERS = {"allied": _allied_vision, "flir": _flir}


def _basler_nodes(camera):
    old, lines, colours = camera.is_old, ("Line1", "Line2", "Line3"), ("Red", "Green", "Blue")
    triggers = ("FrameStart", "AcquisitionStart" if old else "FrameBurstStart")
    suffix = "Abs" if old else ""
    latched = Integer(0, writable=False)
    nodes = {
        "DeviceModelName": Text(camera.generation, writable=False),
        "SensorWidth": Integer(1920, writable=False),
        "SensorHeight": Integer(1200, writable=False),
        "Width": Integer(32, 16, 1920, step=4),
        "Height": Integer(24, 16, 1200),
        "OffsetX": Integer(0, 0, 1904, step=4),
        "OffsetY": Integer(0, 0, 1184),
        "ReverseX": Boolean(False),
        "PixelFormat": Choice("Mono8", "Mono12Packed" if old else "Mono12p"),
        "PayloadSize": Integer(lambda: nodes["Width"].value * nodes["Height"].value, writable=False),
        "ExposureAuto": Choice("Off", "Once", "Continuous"),
        f"ExposureTime{suffix}": Float(1050.0, 35, 1e6, step=35.0 if old else 1.0),
        "GainRaw" if old else "Gain": Integer(136, 136, 542) if old else Float(0.0, 0, 48),
        "BalanceWhiteAuto": Choice("Off", "Once", "Continuous"),
        "BalanceRatioSelector": Choice(*colours),
        f"BalanceRatio{suffix}": {colour: Float(1.0, 0, 15.98) for colour in colours},
        "BslResultingAcquisitionFrameRate" if camera.generation == "ace 2" else f"ResultingFrameRate{suffix}": Float(
            100.0, writable=False
        ),
        "TriggerSelector": Choice(*triggers),
        "TriggerMode": _each(triggers, lambda: Choice("Off", "On")),
        "TriggerSource": _each(triggers, lambda: Choice("Line1", "Line3", "Software", "Action1")),
        "TriggerActivation": _each(triggers, lambda: Choice("RisingEdge", "FallingEdge")),
        "TriggerSoftware": Command(camera.ExecuteSoftwareTrigger),
        "LineSelector": Choice(*lines),
        "LineInverter": {line: Boolean(False) for line in lines},
        "LineStatus": _each(lines, lambda: Boolean(False, writable=False))
        | {"Line1": Boolean(lambda: camera.bus.idle_level != nodes["LineInverter"]["Line1"].value, writable=False)},
        "UserSetSelector": Choice("Default", "UserSet1"),
        "UserSetLoad": Command(lambda: nodes[f"ExposureTime{suffix}"].SetValue(7000.0) or nodes["Width"].SetValue(64)),
        "LineMode": {line: Choice("Input") if line == "Line1" else Choice("Input", "Output") for line in lines},
        "LineSource": {line: Choice("Off", "ExposureActive", f"UserOutput{n or 3}") for n, line in enumerate(lines)},
        "UserOutputSelector": Choice("UserOutput2", "UserOutput1"),
        "UserOutputValue": {"UserOutput1": Boolean(False), "UserOutput2": Boolean(False)},
    }
    if old:
        nodes |= {"ScalingHorizontalAbs": Float(1.0, 0.1, 1), "StackedZoneImagingEnable": Boolean(False)}
        nodes |= {"DecimationVertical": Integer(1, 1, 8), "SequenceEnable": Boolean(False)}
    if old or camera.generation == "usb":
        nodes["ROIZoneSelector"] = Choice("Zone0", "Zone1")
        nodes["ROIZoneMode"] = {zone: Choice("Off", "On") for zone in ("Zone0", "Zone1")}
    else:
        nodes |= {"BslMultipleROIRowsEnable": Boolean(False), "BslScalingFactor": Float(1.0, 0.1, 1)}
        nodes |= {"ImageCompressionMode": Choice("Off", "BaslerCompressionBeyond")}
    if camera.has_clock:
        nodes["GevTimestampControlLatch" if old else "TimestampLatch"] = Command(
            lambda: latched.SetValue(camera.ticks())
        )
        nodes["GevTimestampValue" if old else "TimestampLatchValue"] = latched
    if camera.generation != "usb":
        nodes |= _gige_nodes(camera, old)
    return nodes


def _gige_nodes(camera, old):
    status = Choice("Disabled", "Listening", "Master", "Slave", writable=False)

    def latch_status():
        status.value = camera.ptp_states.pop(0) if len(camera.ptp_states) > 1 else camera.ptp_states[0]

    nodes = {
        "GevIEEE1588" if old else "PtpEnable": Boolean(False),
        "GevIEEE1588DataSetLatch" if old else "PtpDataSetLatch": Command(latch_status),
        "GevIEEE1588StatusLatched" if old else "PtpStatus": status,
        "GevIEEE1588OffsetFromMaster" if old else "PtpOffsetFromMaster": Integer(-180, writable=False),
        "GevTimestampTickFrequency": Integer(camera.tick_hz, writable=False),
        "GevLinkSpeed" if old else "DeviceLinkSpeed": Integer(1000 if old else 125_000_000, writable=False),
        "GevSCPSPacketSize": Integer(1500),
        "GevSCPD": Integer(0, 0, 65_535, step=1 if old else 8),
        "GevSCFTD": Integer(0, step=1 if old else 8),
        "ActionDeviceKey": Integer(0, 0, 2**32 - 1, readable=False),
        "ActionGroupKey": Integer(0, 0, 2**32 - 1),
        "ActionGroupMask": Integer(0, 0, 2**32 - 1),
    }
    return nodes if old else nodes | {"PtpServoStatus": Choice("Locked", writable=False)}
