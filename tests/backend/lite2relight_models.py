"""Models and inputs for the Lite2Relight tests: a small random network, and an analytic substitute for the networks."""

import math
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

from l2r.core.types import ignore_progress
from l2r.engines.lite2relight import self_check
from l2r.engines.lite2relight.light_map import MapOrientation
from l2r.engines.lite2relight.portrait import Lite2RelightPortrait
from l2r.engines.lite2relight.weights import LoadedWeights
from l2r.io.photo import read_photo
from l2r.perception.selection import Selection
from l2r_models.lite2relight import Config, Lite2Relight
from l2r_models.lite2relight.cameras import build_camera
from l2r_models.lite2relight.preprocessing import prepare_network_inputs
from l2r_models.lite2relight.results import RenderedView
from l2r_models.lite2relight.stylegan import SynthesisBlock

CPU = torch.device("cpu")
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
DEVICES = ("cpu", pytest.param("cuda", marks=requires_cuda))

GOLDEN_DIRECTORY = Path(__file__).with_name("golden")
MINIATURE_DIRECTORY = Path(__file__).with_name("miniature")

SMALL_CONFIG = Config(
    latent_width=16,
    backbone_channels=(16, 16, 16, 8),
    low_blocks=2,
    plane_channels=4,
    decoder_width=8,
    render_size=16,
    samples=12,
    superresolution_channels=(8, 8),
    swin_width=8,
    swin_depths=(2, 1, 1, 1),
    swin_head_width=4,
    swin_window=4,
    query_rows=(2, 2),
    attention_heads=2,
    afa_channels=(8, 16),
    afa_units=1,
)


def build_small_model():
    torch.manual_seed(0)
    return Lite2Relight(SMALL_CONFIG)


def build_random_inputs():
    """Return the arguments of `lift`, and an environment map, for the small model."""
    torch.manual_seed(1)
    portrait, matte, env = (
        torch.randint(256, shape, dtype=torch.uint8) for shape in ((64, 64, 3), (64, 64), (10, 20, 3))
    )
    return (portrait, matte, build_camera(torch.eye(3))), env


def build_side_camera():
    """Return a camera 37 degrees from the frontal one."""
    return build_camera(torch.tensor([[0.8, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.8]]))


def lift_with_model(photo, model):
    weights = LoadedWeights(model, MapOrientation())
    return Lite2RelightPortrait(read_photo(photo), Selection(), CPU, ignore_progress, weights)


def shorten_self_check(monkeypatch):
    """Use two of the eight test lights, where a render is slow and the map's orientation is not under test."""
    monkeypatch.setattr(self_check, "_LIGHT_ANGLES_DEGREES", self_check._LIGHT_ANGLES_DEGREES[2::4])


def inject_float16_nan(monkeypatch):
    """Make every synthesis block that computes in float16 return one NaN."""
    forward = SynthesisBlock.forward

    def forward_with_nan(self, features, skip, kernels):
        features, skip = forward(self, features, skip, kernels)
        if kernels[0].dtype == torch.float16:
            skip[0, 0, skip.shape[2] // 2, skip.shape[3] // 2].fill_(torch.nan)
        return features, skip

    monkeypatch.setattr(SynthesisBlock, "forward", forward_with_nan)


class EllipsoidModel:
    """A substitute for `Lite2Relight` with known outputs, to test the code around the networks.

    It ray-traces a Lambertian ellipsoid in EG3D's world space, in front of an opaque black background, textured with
    the photo and lit by the environment map. The first three parameters are its map orientation, and the rest inject
    faults: an offset in reduced precision, pixelation of the photo, and no response to the light.
    """

    config = Config()
    centre, radii = torch.tensor([0, 0.03, 0.0]), torch.tensor([0.23, 0.34, 0.22])
    focal_length, gamma, background_depth = 4.2647, 2.2, 3.3

    def __init__(
        self, mirrored=False, turn_degrees=0, upside_down=False, rounding_error=0.0, block_size=0, ignores_light=False
    ):
        self.precision = torch.bfloat16
        self.rounding_error, self.block_size, self.ignores_light = rounding_error, block_size, ignores_light
        rows, columns = torch.meshgrid(torch.arange(10) + 0.5, torch.arange(20) + 0.5, indexing="ij")
        polar, azimuth = rows * math.pi / 10, (columns / 20 - 0.5) * math.tau - math.radians(turn_degrees)
        x, y, z = polar.sin() * azimuth.sin(), polar.cos(), polar.sin() * azimuth.cos()
        self.light_directions = torch.stack([-x if mirrored else x, -y if upside_down else y, z], -1).view(-1, 3)
        self.texel_weights = polar.sin().view(-1, 1) * math.pi / 100  # solid angles divided by pi

    def configure_inference(self, precision):
        self.precision = precision
        return self

    def lift(self, portrait, matte, camera):
        image = prepare_network_inputs(portrait, matte)[0]
        if self.block_size:
            image = functional.interpolate(functional.avg_pool2d(image, self.block_size), 512)
        return SimpleNamespace(image=image, camera=camera, latent=torch.zeros(14, 512))

    def relight(self, subject, env, edit=None):
        power = (env.view(-1, 3) / 140) ** self.gamma * self.texel_weights
        return SimpleNamespace(subject=subject, power=power, freedom=0, planes=torch.zeros(1))

    def render_reconstruction(self, subject):
        return SimpleNamespace(image=subject.image[0])

    def render_views(self, relit, cameras):
        return (self.render(relit, camera) for camera in cameras)

    def render(self, relit, camera=None):
        source_pose = relit.subject.camera[:16].view(4, 4)
        points, depth, is_hit = self._intersect_rays(source_pose if camera is None else camera[:16].view(4, 4))

        source_points = (points - source_pose[:3, 3]) @ source_pose[:3, :3]
        uvs = (source_points[..., :2] / source_points[..., 2:] * 2 * self.focal_length)[None]
        texture = functional.grid_sample(relit.subject.image, uvs, "bilinear", "border", False)[0]
        albedo = ((texture + 1) / 2) ** self.gamma
        normals = functional.normalize((points - self.centre) / self.radii**2, dim=-1)
        shading = 1
        if not self.ignores_light:
            shading = ((normals @ self.light_directions.T).clamp(min=0) @ relit.power).permute(2, 0, 1)

        image = (0.5 * albedo * shading * is_hit) ** (1 / self.gamma) * 2 - 1
        image = image + self.rounding_error * (self.precision != torch.float32)
        depth = depth.where(is_hit, self.background_depth)[::2, ::2]
        upsampled = functional.interpolate(image[None], 512, mode="bilinear")[0]
        return RenderedView(upsampled, image, depth, torch.ones_like(depth))

    def _intersect_rays(self, pose):
        """Return the points [256, 256, 3] at which a camera's rays meet the ellipsoid, their distances, and a mask."""
        coordinates = ((torch.arange(256) + 0.5) / 256 - 0.5) / self.focal_length
        camera_rays = torch.stack([*torch.meshgrid(coordinates, coordinates, indexing="xy"), torch.ones(256, 256)], -1)
        rays = functional.normalize(camera_rays @ pose[:3, :3].T, dim=-1)
        scaled_origin, scaled_rays = (pose[:3, 3] - self.centre) / self.radii, rays / self.radii
        a, half_b, c = scaled_rays.square().sum(-1), scaled_rays @ scaled_origin, scaled_origin @ scaled_origin - 1
        discriminant = half_b**2 - a * c
        depth = (-half_b - discriminant.clamp(min=0).sqrt()) / a
        return pose[:3, 3] + depth[..., None] * rays, depth, discriminant > 0
