"""A small stage data set that needs no Cycles, and a narrow VGG that needs no download."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

import l2r
from l2r.scene.equirectangular import compute_fibonacci_directions
from l2r.stage import dataset

MINIATURE = Path(__file__).with_name("miniature")


def render_lambertian_view(portrait, camera, light_directions):
    """Return the OLAT view of a mesh portrait as a Lambertian surface without shadows."""
    frame = portrait.render(l2r.Light.uniform(), camera)
    albedo = frame.rgba[..., :3]
    cosines = (frame.normals @ camera.axes.T @ light_directions.T).clip(0).transpose(2, 0, 1)
    olat = cosines[..., None] * albedo * frame.alpha[..., None] / np.pi
    return dataset.View(camera, olat, frame.alpha, albedo, frame.normals, frame.depth)


def write_stage(directory, portrait, names=("ann",), size=80):
    """Write a data set in which every subject has the same two views of `portrait`, and return `directory`."""
    light_directions = compute_fibonacci_directions(40)
    frontal_camera = l2r.Camera(0, 0, 1.0, l2r.Window(-0.17, 0.17, -0.2, 0.14), (size, size))
    views = [render_lambertian_view(portrait, replace(frontal_camera, yaw=yaw), light_directions) for yaw in (0, 20)]
    dataset.declare_dataset(directory, {"size": size}, light_directions, list(names))
    for name in names:
        dataset.write_subject(directory / name, views)
    return directory


def write_vgg(path):
    """Write random VGG-16 convolutions of 8 channels, and return `path`."""
    generator, tensors = torch.Generator().manual_seed(0), {}
    for index, (input_count, output_count) in zip((0, 2, 5, 7, 10, 12, 14), pairwise((3, *[8] * 7)), strict=True):
        tensors[f"features.{index}.weight"] = torch.randn(output_count, input_count, 3, 3, generator=generator) / 6
        tensors[f"features.{index}.bias"] = torch.full((output_count,), 0.1)
    save_file(tensors, path)
    return path
