"""`Plane`, the orientation of a surface as users see it."""

import math
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats


class Plane(NamedTuple):
    """The orientation of a plane relative to the camera.

    Attributes:
        slant: degrees between the normal and the optical axis. A plane that faces the camera has 0,
            and the floor before a level camera has 90.
        tilt: where the plane recedes, in degrees anticlockwise from the right; 90 for a floor.
        evidence: from 0 to 1, how strongly the picture favours this plane over all others.
    """

    slant: float
    tilt: float
    evidence: float = 1.0

    @classmethod
    def facing_away(cls, inward: Floats, evidence: float = 1.0) -> "Plane":
        """The plane that a (3,) vector points into; its x is to the right, y down and z forward."""
        x, y, z = inward
        slant, tilt = math.atan2(math.hypot(x, y), z), math.atan2(y, -x)
        return cls(math.degrees(slant), math.degrees(tilt) % 360, evidence)

    @property
    def normal(self) -> Floats:
        """The unit normal, (3,): x to the right, y up, z towards the camera."""
        slant, tilt = math.radians(self.slant), math.radians(self.tilt)
        sideways = math.sin(slant) * np.array([math.cos(tilt), math.sin(tilt)])
        return np.append(sideways, math.cos(slant))
