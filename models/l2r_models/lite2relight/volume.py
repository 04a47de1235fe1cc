"""Hierarchical volume rendering. Sample positions are deterministic, so that image sequences do not flicker."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .cameras import generate_rays
from .config import Config
from .field import TriplaneField

# EG3D's constants.
_IMPORTANCE_FLOOR = 0.01 + 1e-5  # added to every bin, so that empty space is sampled too
_SIGMOID_SCALE = 1.002  # with the offset, mip-NeRF's widened sigmoid: -0.001..1.001
_SIGMOID_OFFSET = 0.001

_MAX_OPTICAL_DEPTH = 60  # keeps the transmittance a normal float32 number

# Sample skipping.
_TERMINATION_TRANSMITTANCE = 1e-4  # below it, a ray is terminated
_TERMINATION_CHECKPOINTS = (0.42, 0.6)  # fractions of the coarse pass after which terminated rays are dropped
_TERMINATION_MARGIN_STEPS = 2  # fine samples are evaluated up to this many coarse steps past termination
_OCCLUDED_DENSITY = 1e3  # given to skipped samples, which lie behind opaque ones
_MIN_COLOUR_WEIGHT = 2e-5  # the compositing weight below which a sample is not recoloured


class RayGeometry(NamedTuple):
    """The samples along the rays of one camera. Distances are in world units."""

    distances: Tensor  # [rays, samples]: coarse samples, then fine samples
    weights: Tensor  # [rays, samples]: compositing weights
    depth: Tensor  # [size, size]: expected distance along the ray
    opacity: Tensor  # [size, size] in 0..1


def compute_interval_weights(distances: Tensor, densities: Tensor) -> tuple[Tensor, Tensor]:
    """Return the compositing weight of every interval and the transmittance at its end, both [rays, samples - 1].

    `distances` must be sorted. `densities` [rays, samples] are before activation. Integration is by the midpoint rule.
    """
    optical_depths = functional.softplus(_compute_midpoints(densities) - 1) * distances.diff()
    transmittance = (-optical_depths.cumsum(-1)).clamp(min=-_MAX_OPTICAL_DEPTH).exp()
    return functional.pad(transmittance[:, :-1], (1, 0), value=1) * -torch.expm1(-optical_depths), transmittance


def sample_fine_distances(coarse_distances: Tensor, weights: Tensor) -> Tensor:
    """Return sorted distances [rays, samples] by inverse-CDF sampling of the interval `weights` [rays, samples - 1].

    `coarse_distances` [samples] must be evenly spaced. A NaN weight counts as 0, since the result is used for indexing.
    """
    sample_count, bin_edges = len(coarse_distances), _compute_midpoints(coarse_distances)
    weights = weights.nan_to_num(0)
    importance = _compute_midpoints(torch.maximum(weights[:, :-1], weights[:, 1:])) + _IMPORTANCE_FLOOR
    cdf = functional.pad((importance / importance.sum(1, keepdim=True)).cumsum(1), (1, 0))
    quantiles = (torch.arange(sample_count, device=coarse_distances.device) + 0.5) / sample_count
    quantiles = quantiles.expand(len(weights), -1).contiguous()
    bins = torch.searchsorted(cdf, quantiles, right=True) - 1
    lower_cdf, upper_cdf = cdf.gather(1, bins), cdf.gather(1, bins + 1)
    return bin_edges[0] + (bin_edges[1] - bin_edges[0]) * (bins + (quantiles - lower_cdf) / (upper_cdf - lower_cdf))


@dataclass
class VolumeRenderer:
    """Renders a `TriplaneField` at `config.render_size` pixels, from cameras [25]."""

    config: Config
    ray_batch_size: int
    skip_samples: bool  # omits occluded and empty samples, which makes tensor shapes depend on the data

    def render_features(self, field: TriplaneField, camera: Tensor) -> tuple[Tensor, RayGeometry]:
        """Return features [channels, size, size], nominally in -1..1, and the geometry of the rays."""
        colour_batches, geometry = self._trace_rays(field, camera, with_colour=True)
        return _assemble_features(colour_batches, geometry.opacity), geometry

    def trace_geometry(self, field: TriplaneField, camera: Tensor) -> RayGeometry:
        """Return the geometry of the rays, without decoding colour."""
        return self._trace_rays(field, camera, with_colour=False)[1]

    def recolour_geometry(self, field: TriplaneField, camera: Tensor, geometry: RayGeometry) -> Tensor:
        """Return features [channels, size, size] from the colours of `field` on a `geometry` of the same `camera`."""
        origin, all_directions = generate_rays(camera, self.config.render_size)
        batches = (self._split_batches(tensor) for tensor in (all_directions, geometry.distances, geometry.weights))
        colour_batches = []
        for directions, distances, weights in zip(*batches, strict=True):
            indices = self._select_samples(weights > _MIN_COLOUR_WEIGHT)
            hidden_features = field.compute_hidden_features(_compute_points(origin, directions, distances, indices))
            colour_batches.append(_composite_colours(field.decode_colour(hidden_features), weights, indices))
        return _assemble_features(colour_batches, geometry.opacity)

    def _compute_coarse_distances(self, device: torch.device) -> Tensor:
        config = self.config
        step = (config.ray_end - config.ray_start) / (config.samples - 1)
        return config.ray_start + (torch.arange(config.samples, device=device) + 0.5) * step

    def _split_batches(self, per_ray: Tensor) -> tuple[Tensor, ...]:
        return per_ray.tensor_split(list(range(self.ray_batch_size, self.config.render_size**2, self.ray_batch_size)))

    def _select_samples(self, mask: Tensor) -> Tensor | None:
        """Return the flat indices of the samples to evaluate, or None for all."""
        return mask.flatten().nonzero()[:, 0] if self.skip_samples else None

    def _trace_rays(self, field: TriplaneField, camera: Tensor, with_colour: bool) -> tuple[list[Tensor], RayGeometry]:
        size, coarse_distances = self.config.render_size, self._compute_coarse_distances(camera.device)
        origin, all_directions = generate_rays(camera, size)
        batches = [
            self._march_rays(field, origin, directions, coarse_distances, with_colour)
            for directions in self._split_batches(all_directions)
        ]
        distance_batches, weight_batches, colour_batches = zip(*batches, strict=True)
        distances, weights = torch.cat(distance_batches), torch.cat(weight_batches)
        opacity = weights.sum(1)
        depth = ((weights * distances).sum(1) / opacity).nan_to_num(torch.inf)
        depth = depth.clamp(coarse_distances[0], coarse_distances[-1])
        geometry = RayGeometry(distances, weights, depth.view(size, size), opacity.view(size, size))
        return [colours for colours in colour_batches if colours is not None], geometry

    def _march_rays(
        self, field: TriplaneField, origin: Tensor, directions: Tensor, coarse_distances: Tensor, with_colour: bool
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the distances and weights [rays, samples] and the colours [rays, channels] of one batch of rays."""
        density_groups: list[Tensor] = []
        colour_groups: list[tuple[Tensor, Tensor | None]] = []

        def evaluate_samples(distances: Tensor, mask: Tensor) -> Tensor:
            """Evaluate one more group of samples where `mask` is set, and return the densities of all groups."""
            indices = self._select_samples(mask)
            hidden_features = field.compute_hidden_features(_compute_points(origin, directions, distances, indices))
            densities = field.decode_density(hidden_features)
            if indices is not None:
                densities = densities.new_full((distances.numel(),), _OCCLUDED_DENSITY).index_copy_(
                    0, indices, densities
                )
            density_groups.append(densities.view(distances.shape))
            if with_colour:
                colour_groups.append((field.decode_colour(hidden_features), indices))
            return torch.cat(density_groups, 1)

        ray_count = len(directions)
        transmittance = directions.new_ones(ray_count, 1)
        checkpoints = _TERMINATION_CHECKPOINTS if self.skip_samples else ()
        for slab in coarse_distances.tensor_split(
            [round(fraction * len(coarse_distances)) for fraction in checkpoints]
        ):
            is_active = transmittance[:, -1:] > _TERMINATION_TRANSMITTANCE
            densities = evaluate_samples(slab.expand(ray_count, -1), is_active.expand(-1, len(slab)))
            coarse_weights, transmittance = compute_interval_weights(coarse_distances[: densities.shape[1]], densities)

        fine_distances = sample_fine_distances(coarse_distances, coarse_weights.detach())
        step_counts = (transmittance > _TERMINATION_TRANSMITTANCE).sum(1, keepdim=True) + _TERMINATION_MARGIN_STEPS
        max_distances = coarse_distances[0] + (coarse_distances[1] - coarse_distances[0]) * step_counts
        densities = evaluate_samples(fine_distances, fine_distances < max_distances)

        distances = torch.cat([coarse_distances.expand(ray_count, -1), fine_distances], 1)
        order = _compute_merge_order(coarse_distances, fine_distances)
        interval_weights = compute_interval_weights(distances.gather(1, order), densities.gather(1, order))[0]
        # A sample receives half the weight of the intervals before and after it.
        sorted_weights = _compute_midpoints(functional.pad(interval_weights, (1, 1)))
        weights = torch.empty_like(distances).scatter(1, order, sorted_weights)
        if not with_colour:
            return distances, weights, None
        weight_groups = weights.split_with_sizes([group.shape[1] for group in density_groups], 1)
        partial_colours = [
            _composite_colours(colours, group_weights, indices)
            for (colours, indices), group_weights in zip(colour_groups, weight_groups, strict=True)
        ]
        return distances, weights, torch.stack(partial_colours).sum(0)


def _compute_midpoints(values: Tensor) -> Tensor:
    return (values[..., :-1] + values[..., 1:]) / 2


def _compute_merge_order(coarse_distances: Tensor, fine_distances: Tensor) -> Tensor:
    """Return the argsort [rays, 2 * samples] of the coarse distances followed by the fine ones.

    No sort is needed, because both are sorted already and the coarse ones are evenly spaced.
    """
    sample_count = len(coarse_distances)
    coarse_steps = (fine_distances - coarse_distances[0]) / (coarse_distances[1] - coarse_distances[0])
    coarse_before = coarse_steps.long().add_(1).clamp_(1, sample_count - 1).cummax(1).values
    fine_counts = torch.zeros_like(coarse_before).scatter_add_(1, coarse_before, torch.ones_like(coarse_before))
    fine_before = fine_counts.cumsum(1)
    indices = torch.arange(2 * sample_count, device=fine_distances.device)
    ranks = torch.cat([fine_before + indices[:sample_count], coarse_before + indices[:sample_count]], 1)
    return torch.empty_like(ranks).scatter_(1, ranks, indices.expand_as(ranks))


def _compute_points(origin: Tensor, directions: Tensor, distances: Tensor, indices: Tensor | None) -> Tensor:
    """Return the world-space points [3, count] of the samples at the flat `indices`, or of all samples."""
    points = torch.addcmul(origin[:, None, None], directions.T.contiguous()[..., None], distances).flatten(1)
    return points if indices is None or len(indices) == points.shape[1] else points.gather(1, indices.expand(3, -1))


def _composite_colours(colours: Tensor, weights: Tensor, indices: Tensor | None) -> Tensor:
    """Return the weighted sums [rays, channels] of `colours`, which has one row per flat index, or per sample."""
    ray_count, sample_count = weights.shape
    if indices is None:
        return (weights[:, None] @ colours.view(ray_count, sample_count, -1))[:, 0]
    ray_offsets = torch.searchsorted(indices, torch.arange(ray_count, device=indices.device) * sample_count)
    rows = torch.arange(len(indices), device=indices.device)
    return functional.embedding_bag(
        rows, colours, ray_offsets, per_sample_weights=weights.flatten().gather(0, indices), mode="sum"
    )


def _assemble_features(colour_batches: list[Tensor], opacity: Tensor) -> Tensor:
    """Join the composited colours of all batches into features [channels, size, size], nominally in -1..1."""
    colours = torch.cat(colour_batches).view(*opacity.shape, -1).permute(2, 0, 1)
    return 2 * (_SIGMOID_SCALE * colours - _SIGMOID_OFFSET * opacity) - 1
