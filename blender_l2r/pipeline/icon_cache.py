"""Icons of a portrait's light balls and faces, for the panel. They are not saved."""

from typing import Any

import bpy
import bpy.utils.previews

from ..utils.lazy_numpy import np
from ..utils.state import get_state


class IconCache:
    """Blender previews, and the images that they show, by portrait and kind ("balls" or "faces")."""

    def __init__(self) -> None:
        self.images: dict[tuple[int, str], Any] = {}
        self.previews: Any = bpy.utils.previews.new()

    def store_icons(self, portrait: bpy.types.Object, images_by_kind: dict[str, Any]) -> None:
        """Store sRGB uint8 images [count, height, width, channels], top row first, for every given kind."""
        for kind, images in images_by_kind.items():
            if self.images.get((portrait.session_uid, kind)) is images:
                continue
            self.images[portrait.session_uid, kind] = images
            for index, image in enumerate(images):
                self._replace_preview(_format_preview_name(portrait, kind, index), image)

    def get_icon_ids(self, portrait: bpy.types.Object, kind: str) -> list[int]:
        """Return the values for `UILayout.template_icon`; none if the portrait has not been relit in this session."""
        icon_count = len(self.images.get((portrait.session_uid, kind), ()))
        return [self.previews[_format_preview_name(portrait, kind, index)].icon_id for index in range(icon_count)]

    def _replace_preview(self, name: str, image: Any) -> None:
        rgba = np.full((*image.shape[:2], 4), 255, np.uint8)
        rgba[..., : image.shape[2]] = image[::-1]
        if name in self.previews:
            del self.previews[name]  # Blender does not redraw a preview that is modified in place
        preview = self.previews.new(name)
        preview.image_size = image.shape[1::-1]
        preview.image_pixels.foreach_set(rgba.view(np.int32).ravel())


def _format_preview_name(portrait: bpy.types.Object, kind: str, index: int) -> str:
    return f"{portrait.session_uid} {kind} {index}"


def register() -> None:
    """Allocate the preview collection."""
    get_state(IconCache)


def unregister() -> None:
    """Free the preview collection."""
    bpy.utils.previews.remove(get_state(IconCache).previews)
