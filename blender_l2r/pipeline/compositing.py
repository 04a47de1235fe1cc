"""Set Up Compositor: enable the portraits' passes and add the nodes that use them."""

import bpy

from ..builders.compositor import set_up_compositor
from ..properties.portrait_settings import get_portrait_settings
from ..scene.portraits import list_portraits
from ..utils.errors import require_value


def enable_compositing(context: bpy.types.Context) -> None:
    """Enable passes on all local portraits and add the nodes. The next update, Relight, Bake or render fills them."""
    for portrait in list_portraits(require_value(context.scene)):
        if not portrait.library:
            get_portrait_settings(portrait).passes = True
    set_up_compositor(context.scene, context.view_layer)
