"""Reads progress and the cause of a failure from the output of set-up's child processes."""

import re
from pathlib import Path

from .provision import STAGE_PREFIX

_MEBIBYTES_PER_UNIT = {"KiB": 1 / 1024, "MiB": 1, "GiB": 1024}
# uv announces its downloads a few at a time, so the total is unknown. The bar is half full after this many MiB.
_HALF_PROGRESS_MEBIBYTES = 300
_MODEL_PROGRESS_LINE = re.compile(r"^(Downloading models: (\d+)%.* MB|Waiting for another .* models)$", re.MULTILINE)
# Whole phrases from uv, pip, urllib, rattler and `l2r models`, since package names contain words such as "network".
_CAUSES = {
    r"No space left on device|not enough space on the disk|Disk quota exceeded": (
        "the disk is full; free some space and click Set Up again"
    ),
    r"invalid peer certificate|CERTIFICATE_VERIFY_FAILED": (
        "a server's certificate is not trusted; set SSL_CERT_FILE to your proxy's certificate and click Set Up again"
    ),
    r"Hash mismatch for": "a download was damaged; click Set Up again",
    (
        r"error sending request|Failed to fetch|Request failed after|network timeout|error decoding response body"
        r"|URLError|TimeoutError|Connection\w*Error|Cannot download the models"
    ): "the download failed; check the network and click Set Up again",
    r"No solution found when resolving|No matching distribution": (
        "a package has no wheel for this computer; set Backend Python to an environment of your own"
    ),
    r"Visual C\+\+ Redistributable|WinError 126": (
        "a DLL is missing; install the Microsoft Visual C++ Redistributable and click Set Up again"
    ),
}


def _split_last_stage(title: str, log_text: str) -> tuple[str, str]:
    """Return the title and the output of the last stage that provision.py announced, or else the arguments."""
    _, prefix, tail = log_text.rpartition(STAGE_PREFIX)
    stage, _, output = tail.partition("\n")
    return (stage.strip(), output) if prefix else (title, log_text)


def read_progress(title: str, log_text: str) -> tuple[str, float]:
    """Return the progress bar's text, and its fraction in 0..1."""
    title, output = _split_last_stage(title, log_text)
    if model_progress := _MODEL_PROGRESS_LINE.findall(output):
        text, percentage = model_progress[-1]
        return text, int(percentage or 0) / 100
    sizes = {
        name: float(number) * _MEBIBYTES_PER_UNIT[unit]
        for name, number, unit in re.findall(r"^Downloading (\S+) \(([\d.]+)([KMG]iB)\)", output, re.MULTILINE)
    }
    downloaded = sum(sizes.pop(name, 0) for name in re.findall(r"^ ?Downloaded (\S+)", output, re.MULTILINE))
    if sizes:
        largest = max(sizes, key=sizes.__getitem__)
        title = f"Downloading {largest} ({sizes[largest]:.0f} MiB)"
    return title, downloaded / (downloaded + _HALF_PROGRESS_MEBIBYTES)


def explain_failure(title: str, log_text: str, log_path: Path) -> str:
    """Return a message that names the failed stage, and a known cause or else the stage's last line of output."""
    title, output = _split_last_stage(title, log_text)
    for pattern, cause in _CAUSES.items():
        if re.search(pattern, output):
            return f"{title} failed: {cause}."
    last_line = output.strip().rpartition("\n")[2].strip().removeprefix("error: ").rstrip(".")[:200]
    return f"{title} failed ({last_line or 'no output'}); see {log_path}."
