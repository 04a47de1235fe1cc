"""Estimation of a reference portrait's light with the OT3 network's light encoders."""

from l2r_models.ot3.model import OT3

from ...perception.cutout import Cutout
from ...scene.environment import Environment, ReferenceEncoding
from ...scene.equirectangular import MAP_HEIGHT, compute_map_directions, resize_environment_map
from ...scene.light import Light
from .framing import compute_square_crop, prepare_network_inputs
from .lobes import evaluate_lobes


def encode_reference(network: OT3, cutout: Cutout) -> Light:
    """Return a light with the light latent of `cutout`, and the low-frequency environment map decoded from it."""
    device = next(network.parameters()).device
    image, mask = prepare_network_inputs(cutout, compute_square_crop(cutout), network.config.size, device)
    latent = network.encode_light(image, mask)
    lobe_weights = network.predict_log_lobes(latent)[0].exp().cpu().numpy()
    radiance = evaluate_lobes(lobe_weights, compute_map_directions(MAP_HEIGHT // 2))
    encoding = ReferenceEncoding(latent[0].cpu().numpy())
    return Light(Environment(resize_environment_map(radiance, MAP_HEIGHT), (encoding,)))
