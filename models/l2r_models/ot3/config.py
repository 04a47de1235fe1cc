"""The sizes of the OT3 networks, and the paper's ablations."""

from dataclasses import dataclass

FOREGROUND_LATENT_SIZE = 6
BACKGROUND_LATENT_SIZE = 2
LATENT_SIZE = FOREGROUND_LATENT_SIZE + BACKGROUND_LATENT_SIZE
RENDER_LAYER_COUNT = 4
# The renderer multiplies codes by this gain. The networks could learn any such scale, but in a short run the
# consistency loss would collapse the codes first.
CODE_GAIN = 32
LOBE_COUNT = 48  # the directions in which an environment is given or estimated


@dataclass(frozen=True)
class OT3Config:
    """The architecture. The field names are keys in the metadata of weights files."""

    size: int  # of the input image, in pixels
    background_size: int  # of the background encoder's input, in pixels
    subject_widths: tuple[int, ...]  # channels at full resolution, then after every downsampling
    light_widths: tuple[int, ...]  # likewise
    render_widths: tuple[int, ...]  # channels after every upsampling
    hidden: int  # the width of the multilayer perceptrons
    outer_kernel: int  # the kernel size of the first and last convolutions
    render_kernel: int  # the kernel size after an upsampling
    keeps_photo: bool  # if true, the renderer predicts a ratio image that multiplies the photo, not the image itself
    without: str | None = None  # the ablation: "multiplication", "overcomplete" or "background"

    @property
    def code_length(self) -> int:
        """The length of a light code: a scale and a shift per channel of every render layer."""
        return 2 * RENDER_LAYER_COUNT * self.subject_widths[-1]


PAPER_CONFIG = OT3Config(
    size=512,
    background_size=512,
    subject_widths=(64, 64, 128),
    light_widths=(64, 128, 256, 256, 256),
    render_widths=(64, 32),
    hidden=256,
    outer_kernel=7,
    render_kernel=5,
    keeps_photo=False,
)
SMALL_CONFIG = OT3Config(
    size=96,
    background_size=32,
    subject_widths=(8, 32, 64),
    light_widths=(8, 32, 64, 96, 96),
    render_widths=(24,),
    hidden=96,
    outer_kernel=3,
    render_kernel=3,
    keeps_photo=True,
)
