"""Instance segmentation of one person with SAM 2.1."""

import numpy as np

from ...core.types import Array
from ...imaging.filters import compute_signed_distance, resize_image
from ..detection.landmarks import OUTLINE
from ..detection.selfie import predict_person_masks
from ..people import Person, Survey
from .attachments import AttachmentSearch
from .masks import dilate_mask, list_components
from .segmenter import Prediction, Prompt, Segmenter
from .semantic import draw_contested_mask, predict_person_probability

_MAX_NEIGHBOUR_COUNT = 6
_CERTAIN_LOGIT, _CERTAIN_FRACTION = 0.5, 0.1  # the second is of the largest logit, for an uncertain mask
_HYSTERESIS_RADIUS = 8  # pixels
_FACE_INSET = 0.08  # face lengths; the landmarks' outline is only this accurate
_FACE_EVIDENCE = 3.0  # logits
# Pixels that the selfie model marks as a person with this probability are neutral; its weight is in SAM's logits.
_NEUTRAL_SELFIE_PROBABILITY, _SELFIE_WEIGHT = 0.65, 4.0
_MAX_SELFIE_PENALTY = 1.2  # logits; that model misses people whom SAM finds
_SEMANTIC_BODY_WEIGHT = 2.0
_NEUTRAL_SEMANTIC_PROBABILITY, _SEMANTIC_EVIDENCE_WEIGHT = 0.3, 2.0
_MAX_FOREIGN_COUNT = 3
_MAX_FOREIGN_OVERLAP = 0.5  # a foreign mask that lies further inside the body is a part of it
_MIN_ISLAND_AREA = 0.002  # of the mask's area
_MIN_ISLAND_LOGIT = 0.8


def segment_person(
    segmenter: Segmenter, person: Person, surroundings: Survey, person_probability: Array | None = None
) -> Array:
    """Return the boolean mask, of `segmenter.mask_shape`, of `person` with what they wear and hold.

    `person_probability` is the result of `predict_person_probability` for the segmenter's image, if it is known.
    """
    shape, others = segmenter.mask_shape, surroundings.people[:_MAX_NEIGHBOUR_COUNT]
    if person_probability is None:
        person_probability = predict_person_probability(segmenter.image, segmenter.device)
    probability = resize_image(person_probability, shape)
    is_contested = draw_contested_mask(segmenter.region, shape, person, surroundings)
    prediction = _predict_body(segmenter, person, others)
    logits = _select_candidate(segmenter, prediction, probability, ~is_contested)
    rival_logits = np.zeros_like(logits)
    for other in others:
        other_prediction = _predict_body(segmenter, other, [person, *(rival for rival in others if rival is not other)])
        rival_logits = np.maximum(rival_logits, segmenter.upsample_logits(other_prediction.logits[0]))
    is_available = (rival_logits <= 0) | (logits > rival_logits)
    own_probability = np.where(is_contested, np.minimum(probability, 0.5), probability)
    logits += _SEMANTIC_BODY_WEIGHT * (own_probability - 0.5)
    body = _select_certain_pixels(logits) & is_available

    evidence = _compute_evidence(segmenter, prediction, own_probability)
    face = segmenter.region.transform_face(person.face, shape)
    face_interior = compute_signed_distance(face.draw_mask(OUTLINE, shape) > 0) > _FACE_INSET * face.size
    if person.has_face:
        evidence += _FACE_EVIDENCE * face_interior
        body |= face_interior & is_available & (evidence > 0)
    for box in surroundings.foreign_boxes[:_MAX_FOREIGN_COUNT]:
        foreign = segmenter.upsample_logits(segmenter.predict_masks(Prompt(box)).logits[0]) > 0
        if (foreign & body).sum() < _MAX_FOREIGN_OVERLAP * foreign.sum():
            is_available &= body | ~foreign
    search = AttachmentSearch(segmenter, person, body, evidence, is_available)
    search.add_limbs(own_probability)
    search.add_detected_objects(surroundings.portable_boxes)
    search.add_evident_objects()
    search.fill_holes()
    return _remove_islands(search.mask, logits) if search.mask.any() else face_interior


def _select_candidate(segmenter: Segmenter, prediction: Prediction, probability: Array, is_scored: Array) -> Array:
    """Return the logits of the mask that is best by SAM's own estimate plus its agreement with `probability`."""
    candidates = [segmenter.upsample_logits(logits) for logits in prediction.logits]
    scored = probability[is_scored]
    masks = [logits[is_scored] > 0 for logits in candidates]
    ious = [(mask * scored).sum() / max(np.maximum(mask, scored).sum(), 1) for mask in masks]
    return candidates[int(np.argmax(prediction.predicted_ious + ious))]


def _compute_evidence(segmenter: Segmenter, prediction: Prediction, probability: Array) -> Array:
    """Return the logit that a pixel belongs to the person, although it may be outside their mask.

    SAM's alternative masks include what it is unsure of, and the selfie model includes what is in front of a body.
    """
    selfie_probability = resize_image(np.mean(predict_person_masks(segmenter.image), axis=0), segmenter.mask_shape)
    selfie_logits = np.maximum(
        _SELFIE_WEIGHT * (selfie_probability - _NEUTRAL_SELFIE_PROBABILITY), -_MAX_SELFIE_PENALTY
    )
    semantic_logits = _SEMANTIC_EVIDENCE_WEIGHT * (probability - _NEUTRAL_SEMANTIC_PROBABILITY).clip(0)
    return np.asarray(segmenter.upsample_logits(prediction.logits.max(0)) + selfie_logits + semantic_logits)


def _predict_body(segmenter: Segmenter, person: Person, others: list[Person]) -> Prediction:
    """Prompt with the person's box and face, and with the faces of `others` inside that box as background."""
    own_points = [person.face.centre] if person.has_face and segmenter.region.contains_point(person.face.centre) else []
    other_points = [
        other.face.centre
        for other in others
        if other.has_face
        and person.box.contains_point(other.face.centre)
        and segmenter.region.contains_point(other.face.centre)
    ]
    return segmenter.predict_masks(Prompt(person.box, own_points, other_points))


def _select_certain_pixels(logits: Array) -> Array:
    """Threshold `logits` with hysteresis, so that an area of doubt is left out whole, and not in ragged pieces."""
    threshold = min(_CERTAIN_LOGIT, _CERTAIN_FRACTION * float(logits.max()))
    return np.asarray(dilate_mask(logits > threshold, _HYSTERESIS_RADIUS) & (logits > 0))


def _remove_islands(mask: Array, logits: Array) -> Array:
    """Keep the largest component, and those that are certain: a limb that something in front of it cuts off."""
    largest, *islands = list_components(mask, _MIN_ISLAND_AREA * mask.sum()) or [mask]
    for island in islands:
        if logits[island].mean() > _MIN_ISLAND_LOGIT:
            largest |= island
    return largest
