"""Colour matrices from the standards, and writers of image files with colour tags."""

import imagecodecs
import numpy as np
import OpenImageIO as oiio

P3_TO_REC709 = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
REC2020_TO_REC709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
P3_PROFILE = imagecodecs.cms_profile("displayp3")


def write_tagged_image(path, pixels, sample_type, profile=None, attributes=()):
    """Write floats [height, width, channels] as they are. `attributes` holds arguments of `ImageSpec.attribute`."""
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], pixels.shape[2], sample_type)
    if pixels.shape[2] == 2:
        spec.channelnames, spec.alpha_channel = ("Y", "A"), 1
    if profile:
        spec.attribute("ICCProfile", f"uint8[{len(profile)}]", np.frombuffer(profile, np.uint8))
    for arguments in attributes:
        spec.attribute(*arguments)
    writer = oiio.ImageOutput.create(str(path))
    assert writer.open(str(path), spec)
    assert writer.write_image(np.ascontiguousarray(pixels, np.float32))
    assert writer.close()
    return path
