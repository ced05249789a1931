"""Ways to spoil a photo, each at several strengths. They work on grey levels; `spoiled` then adds sensor noise."""

import cv2
import numpy as np

NOISE = 2.0


def _plane(image, values):
    return values.astype(np.float32).reshape(values.shape + (1,) * (image.ndim - 2))


def _side(image, share):
    """1 over a share of the image at its right, with a soft edge."""
    columns = np.linspace(0, 1, image.shape[1])[None]
    return _plane(image, 1 / (1 + np.exp((1 - share - columns) * 100)))


def shadow(image, light, share=0.6):
    return image * (1 - (1 - light) * _side(image, share))


def cover(image, share, level=70):
    return image + (level - image) * _side(image, share)


def haze(image, veiled, airlight=200):
    return image + (airlight - image) * veiled


def flare(image, radius_share):
    height, width = image.shape[:2]
    rows, columns = np.ogrid[:height, :width]
    spot = np.exp(-((rows - height / 2) ** 2 + (columns - width / 2) ** 2) / (radius_share * height) ** 2)
    return image + 500 * _plane(image, spot)


def defocus(image, sigma_px):
    return cv2.GaussianBlur(image, (0, 0), sigma_px)


# Name: (the strengths, a function of the image and a strength that gives the light and the noise).
SWEEPS = {
    "Exposure": ((0.7, 0.5, 0.35, 0.25, 0.12), lambda image, gain: (image * gain, NOISE)),
    "Light in a shadow over 60%": ((0.5, 0.3, 0.15, 0.08), lambda image, light: (shadow(image, light), NOISE)),
    "Defocus, sigma in px": ((1, 1.5, 2, 3, 5), lambda image, sigma: (defocus(image, sigma), NOISE)),
    "Defocus under noise of 6": ((1, 2, 3, 5), lambda image, sigma: (defocus(image, sigma), 6)),
    "Motion, px": ((3, 5, 9, 15), lambda image, length: (cv2.blur(image, (length, 1)), NOISE)),
    "Noise, grey levels": ((4, 6, 9, 14, 25), lambda image, noise: (image, noise)),
    "Haze, share veiled": ((0.2, 0.35, 0.5, 0.65, 0.8), lambda image, veiled: (haze(image, veiled), NOISE)),
    "Overexposure": ((1.3, 1.6, 2, 3, 5), lambda image, gain: (image * gain, NOISE)),
    "Overexposure, clipped at 235": ((1.6, 2, 3), lambda image, gain: (np.minimum(image * gain, 235), NOISE)),
    "Flare, radius over height": ((0.1, 0.2, 0.3), lambda image, radius: (flare(image, radius), NOISE)),
}


def spoiled(image, sweep=None, strength=None, seed=0):
    """Without a sweep, the image only gains the ordinary noise."""
    light, noise = SWEEPS[sweep][1](image.astype(np.float32), strength) if sweep else (image, NOISE)
    grain = noise * np.random.default_rng(seed).standard_normal(image.shape[:2], np.float32)
    return (light + _plane(image, grain) + 0.5).clip(0, 255).astype(np.uint8)
