"""The check that a backend is the build that this add-on contains."""

import re
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from ..protocol import BUILD_PACKAGE_NAMES, compute_build_digest
from ..utils.errors import UserError

BackendLocation = Literal["remote", "custom", "managed"]
"""Whether the backend is started by the launch command, by the user's own interpreter, or by that of Set Up."""


@dataclass(frozen=True)
class Handshake:
    """Compares a backend's `hello` with `wheel`, the backend that was built together with this add-on."""

    wheel: Path
    location: BackendLocation

    def check_greeting(self, fields: dict[str, Any]) -> None:
        """Raise UserError, naming the computer to update, unless `fields` have the wheel's release and digest."""
        expected_release = self.wheel.name.split("-")[1]
        release = str(fields.get("release", fields.get("version")))  # 0.1.0 sends only `version`
        name = "remote backend" if self.location == "remote" else "backend"
        if release != expected_release:
            cause = f"The {name} is version {release}, but this add-on is {expected_release}"
            if _parse_release(release) > _parse_release(expected_release):
                raise UserError(f"{cause}; update this computer: install the add-on {release} in Blender.")
        elif fields.get("build") != _compute_wheel_digest(self.wheel):
            cause = f"The {name} is another build of version {release} than this add-on"
        else:
            return
        remedies = {
            "remote": f"update the remote computer: install {self.wheel} there",
            "custom": f"update this computer: install {self.wheel} into the Backend Python",
            "managed": "update this computer: set the backend up again in the preferences",
        }
        raise UserError(f"{cause}; {remedies[self.location]}.")


def _parse_release(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)]


@cache
def _compute_wheel_digest(wheel: Path) -> str:
    with zipfile.ZipFile(wheel) as archive:
        return compute_build_digest(zipfile.Path(archive, f"{name}/") for name in BUILD_PACKAGE_NAMES)
