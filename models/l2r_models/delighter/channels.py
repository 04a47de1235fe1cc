"""The layout and units of the delighter's input, [CHANNEL_COUNT, height, width]."""

from torch import Tensor

TEXEL_SIZE = 0.003  # metres
# PHOTO and SHADING are logarithms of linear RGB, with the brightness of the face at 0.
PHOTO, SHADING, NORMALS = slice(0, 3), slice(3, 6), slice(6, 9)
DEPTH, MATTE, FACE, FEATURES, X, Y, EXPOSURE, MIRROR_X, MIRROR_Y = range(9, 18)
CHANNEL_COUNT = 18
X_COMPONENTS = NORMALS.start, X, MIRROR_X  # these point to the right; the channel after each points up
DEPTH_UNIT = 0.1  # metres
MIRROR_OFFSET_UNIT = 0.2  # metres; MIRROR_X and MIRROR_Y lead from a texel to its bilaterally symmetric counterpart


def mirror_maps(maps: Tensor, *x_components: int) -> Tensor:
    """Flip `maps` [channels, height, width] horizontally, and negate the channels `x_components`."""
    flipped = maps.flip(2)
    for channel in x_components:
        flipped[channel] *= -1
    return flipped
