"""Downloads from the Hugging Face Hub and from the package index, with progress."""

import re
import subprocess
import sys
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

from ..core.errors import SetupError
from .model_catalogue import HUB_FILE_NAME, MEDIAPIPE_REQUIREMENT, PinnedFile

ByteCountCallback = Callable[[int], None]
"""Receives the number of bytes of one file that have arrived. It may raise to cancel the download."""

_CHUNK_BYTES = 2**18
_TIMEOUT_SECONDS = 30
_MAX_CAUSE_LENGTH = 160
_PIP_OPTIONS = "--no-deps", "--only-binary=:all:", "--python-version=3.11", "--platform=manylinux_2_28_x86_64"
_PIP_PROGRESS_LINE = re.compile(r"Progress (\d+) of \d+")


def download_checkpoint(checkpoint: PinnedFile, partial_path: Path, report_bytes: ByteCountCallback) -> None:
    """Append the bytes that `partial_path` lacks. A dropped connection is retried if it delivered any.

    `hf_hub_download` is unsuitable: it discards an interrupted download, and sends telemetry and the user's token.
    """
    from huggingface_hub.errors import OfflineModeIsEnabled
    from huggingface_hub.utils import httpx  # type: ignore[attr-defined]  # its __all__ is computed

    partial_path.touch()
    while (offset := partial_path.stat().st_size) < checkpoint.size_bytes:
        report_bytes(offset)
        cause = "the response is incomplete"
        try:
            _append_range(checkpoint, partial_path, offset, report_bytes)
        except (httpx.HTTPError, OfflineModeIsEnabled) as error:
            cause = f"{type(error).__name__}: {error}"
        if partial_path.stat().st_size <= offset:
            raise create_download_error(checkpoint.repository, cause)


def download_wheel(directory: Path, report_bytes: ByteCountCallback) -> None:
    """Download the MediaPipe wheel into `directory` with pip, which knows the user's mirror and its credentials."""
    command = [sys.executable, "-P", "-u", "-m", "pip", "download", *_PIP_OPTIONS, MEDIAPIPE_REQUIREMENT]
    command += ["--progress-bar=raw", "--disable-pip-version-check", "--dest", str(directory)]
    byte_count, last_line = 0, "no output"
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as process:
        try:
            for line in process.stdout or ():
                if match := _PIP_PROGRESS_LINE.match(line):
                    byte_count = int(match[1])
                last_line = line.strip() or last_line
                report_bytes(byte_count)
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise create_download_error(MEDIAPIPE_REQUIREMENT, f"pip: {last_line.removeprefix('ERROR: ')}")


def create_download_error(source_name: str, cause: str) -> SetupError:
    """Return the one-line error for a failed download of `source_name`."""
    return SetupError(
        f"Cannot download the models of {source_name} ({cause.splitlines()[0][:_MAX_CAUSE_LENGTH]}); "
        "check the network and try again, or run `l2r models --from DIRECTORY`."
    )


def _append_range(checkpoint: PinnedFile, partial_path: Path, offset: int, report_bytes: ByteCountCallback) -> None:
    from huggingface_hub import get_session, hf_hub_url

    url = hf_hub_url(checkpoint.repository, HUB_FILE_NAME, revision=checkpoint.commit)
    headers = {"Range": f"bytes={offset}-", "Accept-Encoding": "identity"}
    with get_session().stream("GET", url, headers=headers, timeout=_TIMEOUT_SECONDS) as response:
        if not response.is_success:
            raise create_download_error(checkpoint.repository, f"HTTP {response.status_code} from {response.url.host}")
        if response.headers.get("Content-Type", "").startswith("text/html"):  # such as a proxy's login page
            raise create_download_error(checkpoint.repository, f"{response.url.host} sent a web page")
        is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT  # a server may ignore Range
        with partial_path.open("ab" if is_resumed else "wb") as file:
            for chunk in response.iter_bytes(_CHUNK_BYTES):
                file.write(chunk)
                if file.tell() > checkpoint.size_bytes:
                    return  # the checksum rejects it
                report_bytes(file.tell())
