"""The Anny body model and MakeHuman's region masks."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

import anny
import numpy as np
import torch
from PIL import Image

from ...core.types import Array

EYES_TO_HEAD_CENTRE = 0.075  # metres from the eyeball centres back to the point between the ears
EYE_BONES = "eye.L", "eye.R"
# Anny's local shape changes that deform the head without translating it.
HEAD_SHAPE_PATTERN = re.compile(
    r"(?!.*(head|neck)-trans|.*(nose|mouth)-trans-out|head-angle).*(cheek|chin|-ear|eye|head|mouth|nose)"
)


@cache
def load_anny_model() -> Any:
    """Return the float32 model with all phenotypes and facial actions, and linear blend skinning."""
    model = anny.Anny(local_changes="default", facial_actions="all", phenotypes="all", skinning_method="lbs")
    return model.to(dtype=torch.float32)


def sample_region_mask(model: Any, region_name: str) -> Array:
    """Return MakeHuman's mask texture `region_name` at the UVs of `model`: [vertex_count] in 0..1."""
    with (files("anny") / f"data/mpfb2/textures/mpfb_{region_name}.jpg").open("rb") as file:
        texture = np.asarray(Image.open(file).convert("L")) / 255
    u, v = model.texture_coordinates[model.face_texture_coordinate_indices.reshape(-1)].T.numpy()
    rows, columns = ((1 - v) * (len(texture) - 1)).astype(int), (u * (texture.shape[1] - 1)).astype(int)
    mask = np.zeros(len(model.template_vertices))
    mask[model.faces.numpy().ravel()] = texture[rows, columns]
    return mask
