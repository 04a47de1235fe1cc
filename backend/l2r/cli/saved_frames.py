"""Reading back the frames that an earlier run saved."""

from pathlib import Path

import numpy as np
import OpenImageIO as oiio

from ..core.errors import InputError
from ..core.types import Array
from ..io.files import alias_as_utf8
from ..io.photo import read_photo
from ..scene.frame import FRAME_SUFFIXES

JOB_DIGEST_KEY = "l2r:job"  # in the metadata of a batch's results


def read_job_digest(path: Path) -> str | None:
    """Return the job digest in the file's header, or None if it is not the result of a batch."""
    if path.suffix.lower() not in FRAME_SUFFIXES or not path.is_file():
        return None
    with alias_as_utf8(path) as file_name:
        reader = oiio.ImageInput.open(file_name)
    if reader is None:
        oiio.geterror()  # OpenImageIO prints an error that is never retrieved
        return None
    digest: str | None = reader.spec().getattribute(JOB_DIGEST_KEY)
    reader.close()
    return digest


def read_saved_rgba(path: Path) -> Array:
    """Return a saved frame as in `Frame.rgba`."""
    photo = read_photo(path)
    return np.dstack([photo.rgb, np.ones_like(photo.rgb[..., 0]) if photo.alpha is None else photo.alpha])


def is_frame_intact(path: Path) -> bool:
    """Return whether the file exists and decodes, which one from an interrupted copy does not."""
    try:
        read_photo(path)
    except InputError:
        return False
    return True
