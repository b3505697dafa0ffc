"""sRGB and CIE Lab (D65). Distances in Lab follow the differences that people see."""

from typing import Any

import numpy as np

from gputax.backend.moments import Array

_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_XYZ /= _XYZ.sum(axis=1, keepdims=True)  # relative to white
_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]], float)
_KNEE = 6 / 29
_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92)


def to_lab(xp: Any, red: Array, green: Array, blue: Array) -> Array:
    """Float32 rows of L, a and b, from 8-bit levels."""
    light = xp.asarray(_LINEAR, np.float32)
    r, g, b = light[red], light[green], light[blue]
    # Taken about green, so that a grey has exactly no hue.
    xyz = (g + float(row[0]) * (r - g) + float(row[2]) * (b - g) for row in _XYZ)
    x, y, z = (xp.where(t > _KNEE**3, xp.cbrt(t), t / (3 * _KNEE**2) + 4 / 29) for t in xyz)
    return xp.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=1)


def to_rgb(lab: np.ndarray) -> np.ndarray:
    """8-bit rows of red, green and blue."""
    f = np.linalg.solve(_LAB, (lab + np.array([16, 0, 0])).T)
    light = np.linalg.solve(_XYZ, np.where(f > _KNEE, f**3, 3 * _KNEE**2 * (f - 4 / 29)))
    return np.interp(light.T, _LINEAR, np.arange(256)).round().astype(np.uint8)
