"""The `stereo-detect` command."""

from detection.cli.commands.audit import audit
from detection.cli.commands.baseline import baseline
from detection.cli.commands.demo import demo
from detection.cli.commands.evaluate import evaluate
from detection.cli.commands.export import export
from detection.cli.commands.inspect import inspect
from detection.cli.commands.labels import labels
from detection.cli.commands.learn import learn
from detection.cli.commands.predict import predict
from detection.cli.commands.prepare import prepare
from detection.cli.commands.review import review
from detection.cli.commands.train import train
from stereo.cli.shell import build_app

app = build_app(
    "Train and run defect detectors, and locate what they find in metres.",
    [demo, baseline, inspect, review, labels, learn, prepare, audit, train, evaluate, predict, export],
)
