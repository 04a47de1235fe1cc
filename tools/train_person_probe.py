"""Train models/l2r_models/person_probe.safetensors on photos with instance masks in COCO's format.

    .venv/bin/python tools/train_person_probe.py DIRECTORY...

Each directory is searched for instances_*.json and for the photos that those name. One photo in six is held out.
"""

import json
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from l2r.core.types import Array
from l2r.imaging.filters import resize_image
from l2r.perception.detection.objects import PERSON_CATEGORY, PORTABLE_CATEGORIES
from l2r.perception.pretrained import load_backbone, normalise_image
from l2r_models.dinov2 import PATCH_SIZE
from l2r_models.person_probe import BACKBONE_LAYERS, SUBDIVISION, PersonProbe

OUTPUT_PATH = Path(__file__).parents[1] / "models" / "l2r_models" / "person_probe.safetensors"
CPU = torch.device("cpu")
PATCHES_PER_SIDE = 23
CROP_PIXELS = 2 * PATCHES_PER_SIDE * PATCH_SIZE
MIN_PERSON_PIXELS = 3000
CROP_SCALE_RANGE = 0.8, 1.9  # of the long side of a person's box
MAX_ROLL_DEGREES = 0, 45, 120  # one crop for each
EMPTY_PHOTO_PROBABILITY = 0.6
HELD_OUT_INTERVAL = 6
STEP_COUNT, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY, FEATURE_NOISE = 2000, 512, 3e-3, 1.0, 0.7

Annotation = dict[str, Any]


class Patches(NamedTuple):
    """One row per patch."""

    features: Tensor
    coverage: Tensor  # of every subdivision by people
    weight: Tensor  # 0 on portable objects, which may or may not belong to someone


def list_photos(directories: list[Path]) -> Iterator[tuple[Path, list[Annotation]]]:
    """Yield every photo once, unless it shows a crowd whose members have no masks."""
    paths = {path.name: path for directory in directories for path in sorted(directory.rglob("*.jpg"))}
    for json_path in (path for directory in directories for path in sorted(directory.rglob("instances_*.json"))):
        content, annotations = json.loads(json_path.read_bytes()), defaultdict(list)
        for annotation in content["annotations"]:
            annotations[annotation["image_id"]].append(annotation)
        for image in content["images"]:
            own = annotations[image["id"]]
            has_crowd = any(item["iscrowd"] and item["category_id"] == PERSON_CATEGORY for item in own)
            if (path := paths.pop(image["file_name"], None)) and not has_crowd:
                yield path, [item for item in own if not item["iscrowd"]]


def draw_categories(annotations: list[Annotation], categories: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape[:2], np.float32)
    for polygon in (p for item in annotations if item["category_id"] in categories for p in item["segmentation"]):
        cv2.fillPoly(mask, [np.rint(np.reshape(polygon, (-1, 2))).astype(np.int32)], (1,))
    return mask


def draw_crop_matrices(annotations: list[Annotation], shape: tuple[int, ...], rng: np.random.Generator) -> list[Array]:
    """Return affine matrices from the photo to crops around its people or, if it has none, to at most one crop."""
    people = [item for item in annotations if item["category_id"] == PERSON_CATEGORY]
    people = [item for item in people if item["area"] > MIN_PERSON_PIXELS]
    crops = []
    for max_roll in MAX_ROLL_DEGREES if people else ():
        x, y, width, height = max(people, key=lambda item: item["area"] * rng.random())["bbox"]
        side = min(max(width, height) * rng.uniform(*CROP_SCALE_RANGE), max(shape))
        crops.append((x + width / 2, y + height / 2, side, rng.uniform(-max_roll, max_roll)))
    if not people and rng.random() < EMPTY_PHOTO_PROBABILITY:
        crops.append((shape[1] / 2, shape[0] / 2, min(shape[:2]), 0))
    return [
        cv2.getRotationMatrix2D((x, y), roll, CROP_PIXELS / side)
        + np.array([[0, 0, CROP_PIXELS / 2 - x], [0, 0, CROP_PIXELS / 2 - y]])
        for x, y, side, roll in crops
    ]


def extract_patches(path: Path, annotations: list[Annotation], rng: np.random.Generator) -> Iterator[Patches]:
    image = np.asarray(Image.open(path).convert("RGB"))
    people, objects = (
        draw_categories(annotations, ids, image.shape) for ids in ((PERSON_CATEGORY,), PORTABLE_CATEGORIES)
    )
    for matrix in draw_crop_matrices(annotations, image.shape, rng):
        crop, *masks = (cv2.warpAffine(layer, matrix, (CROP_PIXELS,) * 2) for layer in (image, people, objects))
        pixels = normalise_image(crop, (PATCHES_PER_SIDE * PATCH_SIZE,) * 2, CPU)
        labels = torch.from_numpy(
            np.stack([resize_image(mask, (PATCHES_PER_SIDE * SUBDIVISION,) * 2) for mask in masks])
        )
        coverage, is_object = functional.pixel_unshuffle(labels[:, None], SUBDIVISION).flatten(2).transpose(1, 2)
        yield Patches(load_backbone(CPU)(pixels, BACKBONE_LAYERS)[0].flatten(1).T, coverage, 1 - is_object)


def fit_probe(patches: Patches) -> PersonProbe:
    probe = PersonProbe()
    features = probe.standardiser(patches.features)
    optimiser = torch.optim.AdamW(probe.parameters(), weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, STEP_COUNT)
    for indices in torch.randint(len(features), (STEP_COUNT, BATCH_SIZE)):
        logits = probe.classifier(torch.normal(features[indices], FEATURE_NOISE))
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(
            logits, patches.coverage[indices], patches.weight[indices]
        ).backward()
        optimiser.step()
        schedule.step()
    return probe.eval()


def train_probe(directories: list[Path]) -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    splits: dict[bool, list[Patches]] = {False: [], True: []}  # by whether they are held out
    for path, annotations in list_photos(directories):
        splits[zlib.crc32(path.name.encode()) % HELD_OUT_INTERVAL == 0] += extract_patches(path, annotations, rng)
    training, held_out = (Patches(*map(torch.cat, zip(*splits[key], strict=True))) for key in (False, True))
    probe = fit_probe(training)
    is_scored, is_person = held_out.weight > 0.5, held_out.coverage > 0.5
    is_predicted = probe.classifier(probe.standardiser(held_out.features)) > 0
    iou = (is_predicted & is_person)[is_scored].sum() / (is_predicted | is_person)[is_scored].sum()
    save_file(probe.state_dict(), OUTPUT_PATH)
    print(f"Trained on {len(splits[False])} crops; the IoU on {len(splits[True])} held-out crops is {iou:.3f}")


if __name__ == "__main__":
    if not sys.argv[1:]:
        raise SystemExit(__doc__)
    train_probe([Path(argument) for argument in sys.argv[1:]])
