"""The search at a photo's full resolution for faces that are too small in its preview."""

from dataclasses import replace

from ..io.photo import Photo
from .detection.box import Box
from .detection.landmarks import Face
from .people import Person, Survey, find_missed_face

_MAX_PREVIEW_FACE_SIZE = 64  # pixels; a larger face is no clearer at the full resolution
_CROP_RADIUS = 2  # face lengths
_MAX_CROP_SIZE = 400  # pixels


def recover_small_faces(survey: Survey, photo: Photo, preview_scale: float) -> Survey:
    """Return `survey`, which is in the pixels of `photo`, with the faces that its faceless people show there.

    `preview_scale` is the number of the photo's pixels per pixel of the surveyed image.
    """

    def recover_face(person: Person) -> Person:
        if person.has_face or preview_scale == 1 or person.face.size > _MAX_PREVIEW_FACE_SIZE * preview_scale:
            return person
        box = Box.from_image(photo.rgb).crop_around_face(person.face, _CROP_RADIUS)
        if min(box.shape) < 1:
            return person
        crop = Photo(photo.rgb[box.slices], None).create_preview(_MAX_CROP_SIZE)
        if not (face := find_missed_face(crop, box.transform_face(person.face, crop.shape))):
            return person
        landmarks = face.landmarks * box.shape[1] / crop.shape[1] + [box.left, box.top, 0]
        return replace(person, face=Face(landmarks), has_face=True)

    return replace(survey, people=[recover_face(person) for person in survey.people])
