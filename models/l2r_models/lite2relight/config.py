"""The hyperparameters of the networks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Config:
    """The architecture of a model; the defaults are those of the released checkpoints.

    The field names are keys in weights.json and model.json.
    """

    latent_width: int = 512

    # Generator. The backbone's blocks have resolutions of 4, 8, 16 and so on; AFA corrects the low blocks' output.
    backbone_channels: tuple[int, ...] = (512, 512, 512, 512, 512, 256, 128)
    low_blocks: int = 4
    plane_channels: int = 32
    decoder_width: int = 64
    render_size: int = 128  # resolution of volume rendering, in pixels
    samples: int = 48  # per ray, in the coarse pass and again in the fine pass
    ray_start: float = 2.25  # in world units
    ray_end: float = 3.3
    superresolution_channels: tuple[int, ...] = (256, 128)

    # Encoder, whose input is the image at half resolution.
    swin_width: int = 128
    swin_depths: tuple[int, int, int, int] = (2, 2, 18, 2)
    swin_head_width: int = 32
    swin_window: int = 16
    swin_pretrained_windows: tuple[int, int, int, int] = (12, 12, 12, 6)
    query_rows: tuple[int, int] = (3, 3)  # numbers of coarse and middle rows of the latent; the rest are fine
    attention_heads: int = 4

    afa_channels: tuple[int, ...] = (64, 128, 256)
    afa_units: int = 3

    map_shape: tuple[int, int] = (10, 20)  # height and width of the environment map
    moves_features: bool = True  # Eq. 7 of the paper; if False, AFA's features keep the photo's lighting

    @property
    def latent_rows(self) -> int:
        """The number of style vectors in a W+ latent."""
        return 2 * len(self.backbone_channels)

    @property
    def plane_size(self) -> int:
        """The resolution of the tri-planes, in texels."""
        return 2 << len(self.backbone_channels)

    @property
    def image_size(self) -> int:
        """The resolution of the input and output images, in pixels."""
        return self.render_size << len(self.superresolution_channels)


# Renders 64 x 64 pixels, and trains from scratch on a CPU in under an hour.
MINIATURE = Config(
    latent_width=64,
    backbone_channels=(64, 64, 48, 32, 24),
    low_blocks=3,
    plane_channels=8,
    decoder_width=24,
    render_size=32,
    samples=12,
    ray_start=2.25,
    ray_end=3.05,
    superresolution_channels=(24,),
    swin_width=24,
    swin_depths=(1, 1, 1, 1),
    swin_head_width=12,
    swin_window=8,
    swin_pretrained_windows=(8, 4, 2, 2),
    attention_heads=2,
    afa_channels=(12, 24),
    afa_units=1,
)
