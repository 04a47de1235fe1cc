"""A photo of two people who touch, made from one portrait."""

from PIL import Image, ImageOps


def write_group_photo(astronaut_path, output_path):
    """Write the astronaut, and at her shoulder her smaller mirror image."""
    astronaut = Image.open(astronaut_path)
    photo = Image.new("RGB", (480, 360))
    photo.paste(astronaut.crop((50, 0, 310, 360)))
    photo.paste(ImageOps.mirror(astronaut.crop((46, 0, 310, 432))).resize((220, 360)), (260, 0))
    photo.save(output_path)
