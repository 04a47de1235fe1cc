"""Perception on renders whose matte is known."""

import torch

from ..core.types import Array
from ..io.photo import Photo
from ..io.result_cache import bypass_cache
from ..perception.cutout import Cutout, extract_cutout
from ..perception.selection import Selection


def extract_training_cutout(photo: Photo, mask: Array | None = None) -> Cutout:
    """Extract the person under `mask`, or under the photo's alpha. Raise InputError if no face is detected."""
    with bypass_cache():
        return extract_cutout(photo, Selection(mask=mask), torch.device("cpu"), require_face=True)
