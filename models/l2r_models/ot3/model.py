"""The OT3 model: the paper's five networks, and mappings between environment lobes and its light representation."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..convolution import Convolution
from ..resampling import pool_average
from .config import BACKGROUND_LATENT_SIZE, CODE_GAIN, FOREGROUND_LATENT_SIZE, LATENT_SIZE, LOBE_COUNT, OT3Config
from .networks import NEGATIVE_SLOPE, OUTPUT_GAIN, LightEncoder, Renderer, SubjectEncoder, build_perceptron

_CODE_HEAD_GAIN = 0.3  # of the weight initialisation
_PSEUDOINVERSE_TOLERANCE = 0.02  # relative to the largest singular value
_LOBE_OFFSET = 0.05  # relative to the mean lobe weight; added before the square root
_MAX_LOG_RATIO = 2.5
_RATIO_OFFSET = 1.05  # maps -1..1 to positive values, with a black level

# The exposure-invariant input encoding: log(image / (mean + offset) + black level) * scale + shift.
_MEAN_OFFSET = 0.02
_LOG_BLACK_LEVEL = 0.1
_LOG_SCALE, _LOG_SHIFT = 1.2, 0.7
_AREA_EPSILON = 1e-6


@dataclass(frozen=True)
class SubjectEncoding:
    """The part of relighting that does not depend on the target light."""

    image: Tensor
    features: Tensor
    delighting_log_ratio: (
        Tensor | None
    )  # with `keeps_photo`, the logarithm of the factor that removes the photo's light

    def __getitem__(self, batch_index: slice | Tensor) -> "SubjectEncoding":
        log_ratio = None if self.delighting_log_ratio is None else self.delighting_log_ratio[batch_index]
        return SubjectEncoding(self.image[batch_index], self.features[batch_index], log_ratio)

    def apply_log_ratio(self, log_ratio: Tensor) -> Tensor:
        """Multiply the image, measured from black (-1), by the upsampled `exp(log_ratio)`."""
        ratio: Tensor = functional.interpolate(log_ratio.exp(), self.image.shape[2:], mode="bilinear")
        return (self.image + 1) * ratio - 1


class OT3(nn.Module):
    """The relighting model. Its attribute names are keys in weights files."""

    def __init__(self, config: OT3Config) -> None:
        super().__init__()
        self.config = config
        width, hidden, code_length = config.subject_widths[-1], config.hidden, config.code_length
        self.foreground = LightEncoder(config, FOREGROUND_LATENT_SIZE)
        self.background = None if config.without == "background" else LightEncoder(config, BACKGROUND_LATENT_SIZE)
        self.decoder = build_perceptron(LATENT_SIZE, hidden, hidden)
        head_count = 1 if config.without == "overcomplete" else 3
        self.heads = nn.ModuleList(Convolution(hidden, code_length, 1, gain=_CODE_HEAD_GAIN) for _ in range(head_count))
        self.encoder, self.renderer = SubjectEncoder(config), Renderer(config)

        # The remaining modules are not in the paper. Those with 3 * 4 outputs precede a 2 x 2 pixel shuffle.
        self.from_lobes = nn.Sequential(
            build_perceptron(3 * LOBE_COUNT, 2 * hidden), Convolution(2 * hidden, code_length, 1, gain=_CODE_HEAD_GAIN)
        )
        self.to_lobes = nn.Sequential(
            build_perceptron(LATENT_SIZE, hidden), Convolution(hidden, 3 * LOBE_COUNT, 1, gain=OUTPUT_GAIN)
        )
        self.shape = Convolution(width, 3 * 4, 1, gain=OUTPUT_GAIN)  # predicts normals, for an auxiliary loss only
        if config.keeps_photo:
            # The delighting branch: `own_light` modulates `remover` with the source light.
            self.own_light = Convolution(LATENT_SIZE, 2 * width + 3, 1, gain=OUTPUT_GAIN)
            self.remover = nn.ModuleList(
                [
                    Convolution(2 * width, width, 1),
                    Convolution(width, width),
                    Convolution(width, 3 * 4, gain=OUTPUT_GAIN),
                ]
            )

    def encode_light(self, image: Tensor, mask: Tensor) -> Tensor:
        """Return the light latent [batch, LATENT_SIZE]: the foreground's part, then the background's."""
        foreground_latent = self.foreground(self._prepare_input(image, mask))
        if self.background is None:
            return functional.pad(foreground_latent, (0, BACKGROUND_LATENT_SIZE))
        background = pool_average(self._prepare_input(image, 1 - mask), self.config.background_size)
        return torch.cat([foreground_latent, self.background(background)], 1)

    def decode_codes(self, latent: Tensor) -> Tensor:
        """Return the overcomplete codes [batch, 3, code_length]: the light rotated by -90, 0 and 90 degrees."""
        hidden = self.decoder(latent)
        return torch.stack([head(hidden) for head in self.heads], 1).float().expand(-1, 3, -1) / CODE_GAIN

    def decode_code_cycle(self, latent: Tensor) -> Tensor:
        """Return the codes [batch, 4, code_length] for -90, 0, 90 and 180 degrees.

        The last is the mean of a further quarter turn of the first and of the third, whose hidden vectors are
        recovered with the pseudoinverse of the 0-degree head.
        """
        codes = self.decode_codes(latent)
        minus_90_head, unrotated_head, plus_90_head = (self.heads[index % len(self.heads)] for index in range(3))
        assert isinstance(unrotated_head, Convolution)
        pseudoinverse = torch.linalg.pinv(unrotated_head.weight, rtol=_PSEUDOINVERSE_TOLERANCE)
        hidden = (codes * CODE_GAIN - unrotated_head.bias) @ pseudoinverse.T
        opposite_code = (minus_90_head(hidden[:, 0]) + plus_90_head(hidden[:, 2])) / (2 * CODE_GAIN)
        return torch.cat([codes, opposite_code[:, None]], 1)

    @staticmethod
    def interpolate_code(code_cycle: Tensor, rotation_degrees: float) -> Tensor:
        """Interpolate the result of `decode_code_cycle` linearly and periodically; return [batch, code_length]."""
        position = rotation_degrees / 90 + 1
        index = math.floor(position)
        return code_cycle[:, index % 4].lerp(code_cycle[:, (index + 1) % 4], position - index)

    def lobes_to_code(self, lobe_weights: Tensor) -> Tensor:
        """Return the code [batch, code_length] for `lobe_weights` [batch, LOBE_COUNT, 3], which sum to 1."""
        code: Tensor = self.from_lobes((lobe_weights.flatten(1) * (3 * LOBE_COUNT) + _LOBE_OFFSET).sqrt() - 1)
        return code.float() / CODE_GAIN

    def predict_log_lobes(self, latent: Tensor) -> Tensor:
        """Return the logarithm of the lobe weights [batch, LOBE_COUNT, 3] of the light with `latent`."""
        log_weights: Tensor = self.to_lobes(latent).float().log_softmax(1)
        return log_weights.view(-1, LOBE_COUNT, 3)

    def extract_features(self, image: Tensor, mask: Tensor) -> Tensor:
        """Return the subject's features alone, without running the delighting branch."""
        features: Tensor = self.encoder(self._prepare_input(image, mask))[0]
        return features

    def encode_subject(self, image: Tensor, mask: Tensor, source_latent: Tensor) -> SubjectEncoding:
        """Encode the person in `image`, whose light has `source_latent`."""
        features, early_features = self.encoder(self._prepare_input(image, mask))
        if not self.config.keeps_photo:
            return SubjectEncoding(image, features, None)
        modulation = self.own_light(source_latent)[..., None, None]
        log_gain, (scale, shift) = modulation[:, :3], modulation[:, 3:].chunk(2, 1)
        input_layer, residual_layer, output_layer = self.remover
        hidden = input_layer(torch.cat([features, early_features], 1))
        hidden = functional.leaky_relu(torch.addcmul(shift, 1 + scale, hidden), NEGATIVE_SLOPE)
        hidden = hidden + functional.leaky_relu(residual_layer(hidden), NEGATIVE_SLOPE)
        log_ratio = functional.pixel_shuffle(output_layer(hidden), 2) + log_gain
        return SubjectEncoding(image, features, log_ratio.float())

    def predict_log_ratio(self, subject: SubjectEncoding, code: Tensor) -> Tensor:
        """Return the logarithm of the factor that relights the image, measured from black (-1), with `code`."""
        output: Tensor = self.renderer(subject.features, code)
        if subject.delighting_log_ratio is None:
            return ((output.tanh() + _RATIO_OFFSET) / (subject.image + _RATIO_OFFSET)).log()
        return _MAX_LOG_RATIO * ((output + subject.delighting_log_ratio) / _MAX_LOG_RATIO).tanh()

    def render_image(self, subject: SubjectEncoding, code: Tensor) -> Tensor:
        """Return the image of `subject` relit with `code`."""
        if subject.delighting_log_ratio is None:
            output: Tensor = self.renderer(subject.features, code)
            return output.tanh()
        return subject.apply_log_ratio(self.predict_log_ratio(subject, code))

    def _prepare_input(self, image: Tensor, mask: Tensor) -> Tensor:
        """Mask `image`. With `keeps_photo`, first divide out its mean, which depends mostly on the skin colour."""
        if self.config.keeps_photo:
            area = mask.mean((1, 2, 3), keepdim=True) + _AREA_EPSILON
            mean = ((image + 1) * mask).mean((1, 2, 3), keepdim=True) / area
            image = ((image + 1) / (mean + _MEAN_OFFSET) + _LOG_BLACK_LEVEL).log() * _LOG_SCALE + _LOG_SHIFT
        return (image * mask).contiguous(memory_format=torch.channels_last)
