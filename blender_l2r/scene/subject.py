"""The subject of a portrait: the inputs of a lift request."""

from dataclasses import dataclass, fields
from typing import Any

import bpy

from ..properties.matte_corrections import read_corrections
from ..properties.portrait_settings import get_portrait_settings
from ..protocol import Payload
from ..utils.errors import UserError
from ..utils.steps import Steps
from .digests import compute_digest, round_values
from .fingerprints import FingerprintCache
from .footage_source import FootageSource, MaskFootageSource, is_footage
from .image_source import ImageSource, read_image_source
from .mask_source import MaskSource
from .matte_strokes import MatteStrokes


@dataclass(frozen=True)
class MatteOptions:
    """The matte's scalar settings, named as in the portrait's settings and in a lift request."""

    is_group_member: bool = False
    choke: float = 0.0
    feather: float = 0.0
    despill: float = 1.0

    @classmethod
    def from_settings(cls, settings: Any) -> "MatteOptions":
        return cls(settings.is_group_member, *round_values([settings.choke, settings.feather, settings.despill]))

    @property
    def changed_fields(self) -> dict[str, Any]:
        """Those that differ from their default. Only they enter a digest, so that older bakes remain valid."""
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) != field.default}


@dataclass(frozen=True)
class Subject:
    """A photo or footage, with the settings that determine how it is lifted."""

    source: ImageSource | FootageSource
    engine: str = "auto"
    face_index: int = 0
    strokes: MatteStrokes | None = None
    mask: ImageSource | None = None
    options: MatteOptions = MatteOptions()
    corrections: tuple[dict[str, Any], ...] = ()
    is_face_chosen: bool = False  # otherwise a `face_index` of 0 selects the most prominent person

    @classmethod
    def from_image(cls, image: bpy.types.Image, fingerprints: FingerprintCache) -> "Subject":
        """Read `image` with the default settings."""
        if is_footage(image):
            return cls(fingerprints.read_cached(image, FootageSource))
        return cls(read_image_source(image, fingerprints))

    @classmethod
    def from_portrait(cls, portrait: bpy.types.Object, fingerprints: FingerprintCache) -> "Subject":
        """Read the image and settings of `portrait`. Footage ignores the matte fix and the corrections."""
        settings = get_portrait_settings(portrait)
        if settings.image is None:
            raise UserError(f"'{portrait.name}' has no photo; open one in the panel.")
        canvas = None if is_footage(settings.image) else settings.matte_fix
        strokes = fingerprints.read_cached(canvas, MatteStrokes) if canvas else None
        source, mask = cls.from_image(settings.image, fingerprints).source, settings.mask
        if isinstance(source, FootageSource) and is_footage(mask):
            source, mask = source.copy_with_mask(fingerprints.read_cached(mask, MaskFootageSource)), None
        return cls(
            source=source,
            engine=settings.engine,
            face_index=settings.face,
            strokes=strokes if strokes and strokes.key else None,
            mask=read_image_source(mask, fingerprints, MaskSource) if mask else None,
            options=MatteOptions.from_settings(settings),
            corrections=() if is_footage(settings.image) else tuple(read_corrections(portrait)),
            is_face_chosen=settings.is_face_chosen,
        )

    @property
    def key(self) -> str:
        strokes_key = self.strokes and self.strokes.key
        return compute_digest(self.source.key, self.engine, self.face_index, strokes_key, *self._matte_fields.items())

    @property
    def matte_key(self) -> str:
        """Identifies the matte before its corrections, choke and feather."""
        mask_key = self.mask and self.mask.key
        return compute_digest(self.source.key, self.fields["face"], self.options.is_group_member, mask_key)

    @property
    def stroke_arrays(self) -> dict[str, Any]:
        """The painted fix, as the arrays of a request."""
        return {"strokes": self.strokes.labels} if self.strokes else {}

    @property
    def fields(self) -> dict[str, Any]:
        """The fields that select the person and their matte; see docs/protocol.md."""
        return {"face": self.face_index or None} | self._matte_fields

    def load_payload(self) -> Steps[Payload]:
        """Return the photo, the mask and the painted strokes. Footage is not part of a request."""
        payload_fields: dict[str, Any] = {}
        arrays = self.stroke_arrays
        for source in (self.source, self.mask):
            if isinstance(source, ImageSource):
                source_fields, source_arrays = yield from source.load_payload()
                payload_fields, arrays = payload_fields | source_fields, arrays | source_arrays
        return payload_fields, arrays

    @property
    def _matte_fields(self) -> dict[str, Any]:
        """The fields that a portrait with the default settings lacks."""
        optional_fields = {"mask": self.mask and self.mask.key, "corrections": self.corrections}
        matte_fields = self.options.changed_fields | {name: value for name, value in optional_fields.items() if value}
        is_first_chosen = not self.face_index and (self.is_face_chosen or self.options.is_group_member)
        return matte_fields | ({"face": 0} if is_first_chosen else {})
