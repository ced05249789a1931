"""Node maps of three generations of Basler cameras.

Names, ranges and behaviour follow docs.baslerweb.com: Timestamp, Precision Time Protocol, Action Commands,
Network-Related Parameters, Image ROI, Gain and the pylon parameter reference, which says for each name what
generations have it.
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
    def __init__(self, *choices):
        super().__init__(choices[0])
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


def node_map(camera):
    """`camera.generation` is "ace" (the first GigE cameras), "ace 2" (GigE) or "usb"."""
    old, lines, colours = camera.generation == "ace", ("Line1", "Line2", "Line3"), ("Red", "Green", "Blue")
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
        "TriggerSelector": Choice("FrameStart", "AcquisitionStart"),
        "TriggerMode": {"FrameStart": Choice("Off", "On"), "AcquisitionStart": Choice("Off", "On")},
        "TriggerSource": Choice("Line1", "Line3", "Software", "Action1"),
        "TriggerActivation": Choice("RisingEdge", "FallingEdge"),
        "TriggerSoftware": Command(camera.ExecuteSoftwareTrigger),
        "LineSelector": Choice(*lines),
        "LineInverter": {line: Boolean(False) for line in lines},
        "LineStatus": Node(lambda: camera.bus.idle_level != nodes["LineInverter"]["Line1"].value, writable=False),
        "UserSetSelector": Choice("Default", "UserSet1"),
        "UserSetLoad": Command(lambda: nodes[f"ExposureTime{suffix}"].SetValue(7000.0) or nodes["Width"].SetValue(64)),
        "LineMode": {line: Choice("Input") if line == "Line1" else Choice("Input", "Output") for line in lines},
        "LineSource": {line: Choice("Off", "ExposureActive", f"UserOutput{n}") for n, line in enumerate(lines)},
        "UserOutputSelector": Choice("UserOutput2", "UserOutput1"),
        "UserOutputValue": {"UserOutput1": Boolean(False), "UserOutput2": Boolean(False)},
    }
    if old:
        nodes |= {"ScalingHorizontalAbs": Float(1.0, 0.1, 1), "StackedZoneImagingEnable": Boolean(False)}
        nodes |= {"DecimationVertical": Integer(1, 1, 8)}
    elif camera.generation == "usb":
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
    selectors = {"TriggerMode": "TriggerSelector", "LineMode": "LineSelector", "LineSource": "LineSelector"}
    selectors |= {f"BalanceRatio{suffix}": "BalanceRatioSelector", "UserOutputValue": "UserOutputSelector"}
    return NodeMap(nodes, selectors | {"LineInverter": "LineSelector", "ROIZoneMode": "ROIZoneSelector"})


def _gige_nodes(camera, old):
    status = Node("Disabled", writable=False)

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
    return nodes if old else nodes | {"PtpServoStatus": Node("Locked", writable=False)}
