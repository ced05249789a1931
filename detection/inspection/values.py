"""What an inspection takes from, and gives to, the parts before it, so that a program needs one import."""

from detection.alerts import Alerts, AlertSink, Broker, SpoolError, Webhook
from detection.findings import Alert, Asset, Finding, Inspection, Problem
from detection.reporting.folder import UnsavedError
from stereo.capture import load_poses
from stereo.measuring import Place, locate

__all__ = [
    "Alert",
    "AlertSink",
    "Alerts",
    "Asset",
    "Broker",
    "Finding",
    "Inspection",
    "Place",
    "Problem",
    "SpoolError",
    "UnsavedError",
    "Webhook",
    "load_poses",
    "locate",
]
