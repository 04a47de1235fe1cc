"""Semantic segmentation of all people with DINOv2. It is coarse, but it recognises limbs and clothes in clutter."""

import math
from functools import cache
from importlib.resources import files

import cv2
import numpy as np
import torch
from safetensors.torch import load

from l2r_models.dinov2 import PATCH_SIZE
from l2r_models.loading import build_frozen_network
from l2r_models.person_probe import BACKBONE_LAYERS, PersonProbe

from ...core.types import Array
from ..caching import cache_result
from ..detection.box import Box
from ..people import Person, Survey
from ..pretrained import load_backbone, normalise_image
from .masks import list_components, open_mask

CONFIDENT_PROBABILITY = 0.7
_PATCH_COUNT = 500
_MIN_PATCHES_PER_SIDE = 6
_BRIDGE_RADIUS = 2  # pixels of the probability map; a thinner connection is blur
_MIN_EXTENSION_AREA = 0.04  # of the part of a silhouette that is inside its box


def predict_person_probability(image: Array, device: torch.device) -> Array:
    """Return a small map over the 8-bit sRGB `image`: the probability of a person or their clothes."""
    aspect = image.shape[1] / image.shape[0]
    rows = round(math.sqrt(_PATCH_COUNT / aspect))
    rows = min(max(rows, _MIN_PATCHES_PER_SIDE), _PATCH_COUNT // _MIN_PATCHES_PER_SIDE)
    shape = rows * PATCH_SIZE, _PATCH_COUNT // rows * PATCH_SIZE

    @torch.inference_mode()
    def compute_arrays() -> dict[str, Array]:
        features = load_backbone(device)(normalise_image(image, shape, device), BACKBONE_LAYERS)
        return {"probability": _load_probe(device)(features).sigmoid().cpu().numpy()}

    return cache_result("semantic", [image, device.type], compute_arrays)["probability"]


def draw_contested_mask(region: Box, shape: tuple[int, ...], person: Person, surroundings: Survey) -> Array:
    """Return a mask of `shape` over `region`, of the boxes in which a human pixel need not belong to `person`."""
    foreign_boxes = [box for box in surroundings.foreign_boxes if not box.contains_point(person.face.centre)]
    mask = np.zeros(shape[:2], bool)
    for box in [other.box for other in surroundings.people] + foreign_boxes:
        mask |= _draw_box(box, region, shape)
    return mask


def extend_box(probability: Array, region: Box, person: Person, survey: Survey) -> Box:
    """Return the box of `person`, extended over the limbs that continue out of it in `probability` over `region`.

    The detector's box can end at the hips of someone who is reclining.
    """
    in_box = _draw_box(person.box, region, probability.shape)
    others = Survey([other for other in survey.people if other.face is not person.face], [], survey.foreign_boxes)
    is_own = in_box | ~draw_contested_mask(region, probability.shape, person, others)
    components = list_components(open_mask((probability > CONFIDENT_PROBABILITY) & is_own, _BRIDGE_RADIUS))
    silhouette = max(components, key=lambda component: np.count_nonzero(component & in_box), default=None)
    if silhouette is None or not (inner_area := np.count_nonzero(silhouette & in_box)):
        return person.box
    box, margin = person.box, cv2.dilate(in_box.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    for limb in list_components(silhouette & ~margin, _MIN_EXTENSION_AREA * inner_area):
        box = box.merge_box(region.crop_to_mask(limb, 0))
    return box


def _draw_box(box: Box, region: Box, shape: tuple[int, ...]) -> Array:
    x, y = (
        region[axis] + (np.arange(shape[1 - axis]) + 0.5) * region.shape[1 - axis] / shape[1 - axis] for axis in (0, 1)
    )
    return np.outer((box.top <= y) & (y < box.bottom), (box.left <= x) & (x < box.right))


@cache
def _load_probe(device: torch.device) -> PersonProbe:
    tensors = load(files("l2r_models").joinpath("person_probe.safetensors").read_bytes())
    return build_frozen_network(PersonProbe, tensors).to(device)
