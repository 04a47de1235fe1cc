"""The results of `Lite2Relight.lift`, `.relight` and `.render`."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from .volume import RayGeometry


@dataclass(frozen=True)
class LiftedSubject:
    """A portrait inverted into the generator, under its original lighting."""

    camera: Tensor  # [25], the source view
    camera_on_host: Tensor  # a copy that can be read without synchronising the GPU
    latent: Tensor  # [rows, width]
    correction: Tensor  # the residual that AFA adds to the backbone's features
    planes: Tensor  # [3 * channels, plane size, plane size]
    geometry: RayGeometry  # of the source view


@dataclass(frozen=True)
class RelitSubject:
    """A subject under one environment map, ready to be rendered from any camera."""

    subject: LiftedSubject
    planes: Tensor  # [3 * channels, plane size, plane size]
    kernels: Sequence[Tensor]  # the modulated kernels of the super-resolution network
    freedom: float  # weight of the relit density in the source view: 0 keeps the photo's shape, 1 lets an edit alter it


@dataclass(frozen=True)
class RenderedView:
    """The outputs for one camera."""

    image: Tensor  # [3, size, size], sRGB, nominally in -1..1
    features: Tensor  # [channels, render size, render size]; the first three are the image before super-resolution
    depth: Tensor  # [render size, render size], distance along the ray in world units
    opacity: Tensor  # [render size, render size] in 0..1
