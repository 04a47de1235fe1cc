"""Measurements on rendered portraits that several test modules use."""

import numpy as np

import l2r
from l2r.imaging.colour import linear_to_srgb_bytes
from l2r.perception.detection.faces import detect_faces

WHITE_LIGHT = l2r.Light.uniform()
CHEEK_LANDMARKS = [50, 101, 205, 280, 330, 425]


def composite_over_grey(frame):
    return frame.rgba[..., :3] * frame.rgba[..., 3:] + 0.2 * (1 - frame.rgba[..., 3:])


def measure_cheek_colours(rgb, face):
    """Return the mean colours of the cheeks on the image's left and right."""
    radius = max(int(face.size / 30), 1)
    centres = face.landmarks[CHEEK_LANDMARKS, :2].astype(int)
    patches = np.array([rgb[y - radius : y + radius, x - radius : x + radius, :3].mean((0, 1)) for x, y in centres])
    return patches[:3].mean(0), patches[3:].mean(0)


def find_top_face(rgb):
    """Return the highest face, since the helmet in the sample photo can be detected as another."""
    return min(detect_faces(linear_to_srgb_bytes(rgb)), key=lambda face: face.centre[1])
