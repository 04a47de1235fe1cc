"""Select the delighter architecture that stored weights belong to."""

from collections.abc import Iterable

from .base import DelighterBase
from .network import Delighter
from .network_v1 import DelighterV1


def create_delighter(tensor_names: Iterable[str]) -> DelighterBase:
    """Return an untrained network of the architecture that `tensor_names` belong to; by default the current one.

    The names may have a prefix. They decide, since the earliest files of format 1 have no `l2r` record.
    """
    return DelighterV1() if any(name.endswith("overall.0.weight") for name in tensor_names) else Delighter()
