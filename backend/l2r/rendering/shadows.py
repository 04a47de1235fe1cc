"""Self-shadowing of a height field: horizon mapping for ambient light, and a line sweep for directional lights.

Depth maps are [1, height, width] in metres, with z towards the viewer. `surface_depth` receives shadows.
`occluder_depth` casts them, and is EMPTY_DEPTH outside the person. `texel_size` is in metres.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from ..imaging.tensor_maps import blur_map, sample_map

EMPTY_DEPTH = -4.0  # metres

_AZIMUTH_COUNT = 16
_HORIZON_RANGE_METRES = 0.3
_HORIZON_STEP_RATIO = 1.3  # between the distances of successive samples
_HORIZON_SOFTNESS_RADIANS = 0.22  # half the elevation range over which visibility rises from 0 to 1
_VISIBILITY_AT_HORIZON = 0.7
_UNOCCLUDED_SLOPE = -1e3

_MIN_LIGHT_SINE = 0.02  # of the angle to the z axis; a light that is closer to the axis casts no visible shadow
_OCCLUDER_DISTANCE_METRES = 0.03  # typical, from the nose or the chin to its shadow
_SWEEP_BIAS_TEXELS = 2.5  # towards the light, against self-shadowing
_DEPTH_BIAS_TEXELS = 0.25
_MIN_PENUMBRA_METRES = 0.0006
_PENUMBRA_SINE_GAIN = 4  # the penumbra narrows where that sine is below the reciprocal of this
_MIN_BLUR_TEXELS = 0.9


def compute_horizon_visibility(
    surface_depth: Tensor, occluder_depth: Tensor, texel_size: float, directions: Tensor
) -> Tensor:
    """Return soft visibility [count, height, width] in 0..1 towards unit `directions` [count, 3]."""
    horizon_maps = torch.cat(
        [
            _compute_horizon_map(surface_depth, occluder_depth, texel_size, index * math.tau / _AZIMUTH_COUNT)
            for index in range(_AZIMUTH_COUNT)
        ]
    )
    # Interpolate between the two nearest horizon maps. Azimuths are in units of the spacing of the maps.
    azimuths = torch.atan2(directions[:, 1], directions[:, 0]) * _AZIMUTH_COUNT / math.tau
    offsets = azimuths[:, None] - torch.arange(_AZIMUTH_COUNT, device=surface_depth.device)
    wrapped_offsets = (offsets + _AZIMUTH_COUNT / 2) % _AZIMUTH_COUNT - _AZIMUTH_COUNT / 2
    horizon_radians: Tensor = torch.tensordot((1 - wrapped_offsets.abs()).clamp(min=0), horizon_maps, 1)
    radians_below_horizon = horizon_radians.sub_(directions[:, 2, None, None].asin())
    return radians_below_horizon.mul_(-0.5 / _HORIZON_SOFTNESS_RADIANS).add_(_VISIBILITY_AT_HORIZON).clamp_(0, 1)


def _compute_horizon_map(
    surface_depth: Tensor, occluder_depth: Tensor, texel_size: float, azimuth_radians: float
) -> Tensor:
    """Return the elevation [1, height, width] of the horizon at one azimuth, in radians."""
    _, height, width = surface_depth.shape
    range_texels = math.ceil(_HORIZON_RANGE_METRES / texel_size)
    padded_depth = functional.pad(occluder_depth, (range_texels,) * 4, value=EMPTY_DEPTH)
    max_slope = torch.full_like(surface_depth, _UNOCCLUDED_SLOPE)
    exponents = range(2, int(math.log(range_texels, _HORIZON_STEP_RATIO)) + 1)
    for distance_texels in sorted({round(_HORIZON_STEP_RATIO**exponent) for exponent in exponents}):
        column_offset = round(distance_texels * math.cos(azimuth_radians))
        row_offset = -round(distance_texels * math.sin(azimuth_radians))
        top, left = range_texels + row_offset, range_texels + column_offset
        rise = padded_depth[:, top : top + height, left : left + width] - surface_depth
        torch.maximum(max_slope, rise.div_(math.hypot(column_offset, row_offset) * texel_size), out=max_slope)
    return max_slope.atan_()


def compute_shadow_map(
    surface_depth: Tensor,
    occluder_depth: Tensor,
    texel_size: float,
    light_direction: list[float],
    angular_radius: float,
) -> Tensor:
    """Return visibility [1, height, width] in 0..1 towards `light_direction`, a unit vector.

    The occluders are resampled so that the light travels along rows, and a cumulative maximum then gives the top of
    the shadow volume. `angular_radius`, in radians, sets the width of the penumbra.
    """
    x, y, z = light_direction
    sine = math.hypot(x, y)
    if sine < _MIN_LIGHT_SINE:
        return torch.full_like(surface_depth, float(z > 0))
    _, height, width = surface_depth.shape
    step_x, step_y = -x / sine, y / sine  # the light's direction of travel, in columns and rows
    sweep_width = abs(step_x) * width + abs(step_y) * height
    sweep_height = abs(step_y) * width + abs(step_x) * height

    def create_centred_range(count: int) -> Tensor:
        return torch.arange(count, device=surface_depth.device) - (count - 1) / 2

    # Odd counts keep the sweep centred on one point, so shadows do not flicker as the light rotates.
    sweep_x = create_centred_range(math.ceil(sweep_width) | 1)
    sweep_y = create_centred_range(math.ceil(sweep_height) | 1)[:, None]
    source_u = (sweep_x * step_x - sweep_y * step_y) * (2 / width)
    source_v = (sweep_x * step_y + sweep_y * step_x) * (2 / height)
    source_uvs = torch.stack([source_u, source_v], -1)
    rotated_depth = sample_map(occluder_depth - EMPTY_DEPTH, source_uvs, "zeros") + EMPTY_DEPTH
    shadow_height = (rotated_depth * sine + sweep_x * (texel_size * z)).cummax(-1).values

    columns, rows = create_centred_range(width), create_centred_range(height)[:, None]
    receiver_x = columns * step_x + rows * step_y
    sweep_u = (receiver_x - _SWEEP_BIAS_TEXELS) * (2 / len(sweep_x))
    sweep_v = (rows * step_x - columns * step_y) * (2 / len(sweep_y))
    receiver_height = surface_depth * sine + receiver_x * (texel_size * z)
    depth_in_shadow = sample_map(shadow_height, torch.stack([sweep_u, sweep_v], -1)) - receiver_height

    # The penumbra is a linear ramp in that depth, and a blur across the rows.
    penumbra_metres = _MIN_PENUMBRA_METRES + 0.5 * angular_radius * _OCCLUDER_DISTANCE_METRES
    penumbra_metres *= min(_PENUMBRA_SINE_GAIN * sine, 1)
    visibility = (1 - (depth_in_shadow - _DEPTH_BIAS_TEXELS * texel_size) / (2 * penumbra_metres)).clamp_(0, 1)
    return blur_map(visibility, max(angular_radius * _OCCLUDER_DISTANCE_METRES / texel_size / 2, _MIN_BLUR_TEXELS))
