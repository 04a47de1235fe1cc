"""Reactions to changes of a portrait's settings that need the builders, which the property groups cannot import."""

from ..builders.plane import end_preview
from ..properties.portrait_settings import SettingsListeners
from ..utils.state import get_state


def register() -> None:
    """End a portrait's preview whenever its Keep Up to Date setting is assigned."""
    get_state(SettingsListeners).keep_up_to_date.append(end_preview)


def unregister() -> None:
    """Remove the listener."""
    get_state(SettingsListeners).keep_up_to_date.remove(end_preview)
