"""References to data-blocks that survive undo and renaming, unlike Python references."""

from itertools import chain
from types import GenericAlias
from typing import TYPE_CHECKING, Generic, TypeVar

import bpy

from ..utils.errors import UserError

Datablock = TypeVar("Datablock", bound=bpy.types.ID)


class DatablockHandle(Generic[Datablock]):
    """Identifies a data-block by its `session_uid` in the `bpy.data` collection named `collection_name`."""

    if not TYPE_CHECKING:
        # Generic's implementation caches its argument, which keeps the `bpy` module alive and hangs its exit.
        __class_getitem__ = classmethod(GenericAlias)

    def __init__(self, datablock: Datablock, collection_name: str) -> None:
        self._collection_name = collection_name
        self.session_uid = datablock.session_uid
        self.name = datablock.name

    def get_datablock(self) -> Datablock:
        """Look the data-block up, by its original name first. Raise UserError if it has been removed."""
        datablock: Datablock
        collection = getattr(bpy.data, self._collection_name)
        for datablock in chain(filter(None, [collection.get(self.name)]), collection):
            if datablock.session_uid == self.session_uid:
                return datablock
        raise UserError(f"'{self.name}' was removed while L2R was working; restore it and try again.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DatablockHandle) and self.session_uid == other.session_uid
