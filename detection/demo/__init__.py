"""The whole job on simulated photos, with a small model that ships in the package."""

from pathlib import Path

MODEL = Path(__file__).with_name("cabinets.safetensors")
"""Trained on simulated cabinets alone, by `train_model`. It knows nothing of real equipment."""
