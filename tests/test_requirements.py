"""The requirements admit no release that is known not to install or import."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
LINUX = {"sys_platform": "linux", "platform_machine": "x86_64"}
ARM_MAC = {"sys_platform": "darwin", "platform_machine": "arm64"}
INTEL_MAC = {"sys_platform": "darwin", "platform_machine": "x86_64"}


@pytest.mark.parametrize(
    ("platform", "name", "good", "bad"),
    [
        (LINUX, "opencv-python-headless", "5.1.0.95", "4.10.0.82"),  # Built for NumPy 1.
        (ARM_MAC, "opencv-python-headless", "5.0.0.93", "5.1.0.95"),  # No wheel for macOS 14.
        (INTEL_MAC, "opencv-python-headless", "5.0.0.93", "5.1.0.95"),
        (INTEL_MAC, "numba", "0.62.1", "0.63.0"),  # No wheel.
    ],
)
def test_a_release_that_fails_is_excluded(platform, name, good, bad):
    allowed = {good, bad}
    for one in map(Requirement, PROJECT["project"]["dependencies"]):
        if one.name == name and (not one.marker or one.marker.evaluate(platform)):
            allowed = set(one.specifier.filter(allowed))
    assert allowed == {good}
