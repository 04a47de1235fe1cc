"""The objects of a scene that can emit, reflect or occlude the light that reaches a portrait."""

from collections.abc import Iterator
from typing import Any

from ..datablocks.parts import is_part

IGNORED_OBJECT_TYPES = frozenset({"CAMERA", "ARMATURE", "LATTICE", "SPEAKER", "LIGHT_PROBE", "GPENCIL", "GREASEPENCIL"})


def collect_light_transport_objects(scene: Any) -> dict[Any, Any]:
    """Map the objects of `scene` and its background set, except portrait parts, to a view layer that contains them."""
    view_layers_by_object = {}
    for view_layer in reversed([layer for layer in scene.view_layers if layer.use] or scene.view_layers):
        for scene_object in _iterate_renderable_objects(view_layer.layer_collection):
            is_plain_empty = scene_object.type == "EMPTY" and not scene_object.instance_collection
            if not (scene_object.type in IGNORED_OBJECT_TYPES or is_plain_empty or is_part(scene_object)):
                view_layers_by_object[scene_object] = view_layer
    if scene.background_set:
        background_objects = collect_light_transport_objects(scene.background_set)
        view_layers_by_object |= dict.fromkeys(background_objects, scene.view_layers[0])
    return view_layers_by_object


def _iterate_renderable_objects(layer_collection: Any) -> Iterator[Any]:
    if not layer_collection.collection.hide_render:
        yield from () if layer_collection.exclude else layer_collection.collection.objects
        for child in layer_collection.children:
            yield from _iterate_renderable_objects(child)
