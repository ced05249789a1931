"""The `stereo` command."""

from stereo.cli.commands.board import board
from stereo.cli.commands.calibrate import calibrate
from stereo.cli.commands.capture import capture
from stereo.cli.commands.check import check
from stereo.cli.commands.convert import convert
from stereo.cli.commands.depth import depth
from stereo.cli.commands.devices import devices
from stereo.cli.commands.measure import measure
from stereo.cli.commands.rectify import rectify
from stereo.cli.commands.scan import scan
from stereo.cli.commands.simulate import simulate
from stereo.cli.shell import build_app

app = build_app(
    "Capture, calibrate and measure depth with a rig of two or more cameras.",
    [board, devices, capture, calibrate, check, convert, rectify, depth, scan, measure, simulate],
)
