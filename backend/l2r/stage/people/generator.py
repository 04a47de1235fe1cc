"""Assemble a procedural person from a seed."""

import numpy as np

from .body import draw_body
from .clothes import build_shirt
from .face_parts import build_eyes, build_teeth
from .glasses import build_glasses
from .hair import build_hair, draw_hair_colour
from .meshes import ColouredMesh
from .skin import build_skin

_GLASSES_PROBABILITY = 0.2


def generate_person(seed: int) -> ColouredMesh:
    """Return the person of `seed` as one mesh in stage space (Z up, facing -Y, metres)."""
    rng = np.random.default_rng(seed)
    body = draw_body(rng)
    skin_tone = rng.random()
    hair_colour = draw_hair_colour(rng, skin_tone, body.age)
    hair, scalp_mask = build_hair(rng, body, skin_tone, hair_colour)
    parts = [
        build_skin(rng, body, skin_tone, hair_colour, scalp_mask),
        *build_eyes(rng, body, skin_tone),
        build_teeth(body),
        build_shirt(rng, body),
        *hair,
    ]
    if rng.random() < _GLASSES_PROBABILITY:
        parts += build_glasses(rng, body)
    person = ColouredMesh.from_parts(parts)
    return ColouredMesh(person.vertices @ body.head_to_stage.T, person.triangles, person.material)
