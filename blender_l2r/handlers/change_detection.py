"""Depsgraph, undo and file handlers that keep the `ChangeTracker` current."""

from typing import Any

from ..datablocks.parts import GENERATED_KEY, is_part
from ..scene.change_tracker import ChangeTracker
from ..utils.registration import create_registration
from ..utils.state import get_state


def _record_depsgraph_update(_: object, depsgraph: Any) -> None:
    tracker = get_state(ChangeTracker)
    datablocks = [update.id.original for update in depsgraph.updates if update.id]
    tracker.fingerprints.invalidate_datablocks(datablock.session_uid for datablock in datablocks)
    tracker.update_count += 1
    if not all(map(_is_ignored_update, datablocks)):
        tracker.edit_count += 1


def _is_ignored_update(datablock: Any) -> bool:
    return datablock.id_type in ("SCENE", "NODETREE", "ACTION") or GENERATED_KEY in datablock or is_part(datablock)


def _record_data_reload(*_: object) -> None:
    get_state(ChangeTracker).invalidate_fingerprints()


register, unregister = create_registration(
    depsgraph_update_post=_record_depsgraph_update,
    undo_post=_record_data_reload,
    redo_post=_record_data_reload,
    load_post=_record_data_reload,
)
