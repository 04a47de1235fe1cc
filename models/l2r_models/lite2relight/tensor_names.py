"""The mapping between our `state_dict` keys and the tensor names in the authors' four checkpoints."""

from collections.abc import Mapping

from torch import Tensor, nn

PARTS = ("generator", "encoder", "afa", "relight")
PartTensors = Mapping[str, Mapping[str, Tensor]]

# Prefix in our state_dict, part, and prefix in that part's checkpoint.
_PREFIXES = (
    ("mean_latent", "generator", "backbone.mapping.w_avg"),
    ("backbone.", "generator", "backbone.synthesis."),
    ("superresolution.", "generator", "superresolution."),
    ("decoder.first.", "generator", "decoder.net.0."),
    ("decoder.second.", "generator", "decoder.net.2."),
    ("encoder.", "encoder", ""),
    ("afa.", "afa", ""),
    ("relighter.rows.", "relight", "latent_decoder.decoder_perStyle."),
)


class TensorMismatchError(ValueError):
    """The checkpoint of `part` does not match the architecture; `problem` says how."""

    def __init__(self, part: str, problem: str) -> None:
        super().__init__(f"{part}: {problem}")
        self.part, self.problem = part, problem


def map_tensor_names(model: nn.Module) -> dict[str, tuple[str, str]]:
    """Map the `state_dict` key of every tensor that inference reads to its part and its name in that checkpoint."""
    return {
        key: (part, checkpoint_prefix + key.removeprefix(model_prefix))
        for key in model.state_dict()
        for model_prefix, part, checkpoint_prefix in _PREFIXES
        if key.startswith(model_prefix) and not key.endswith("num_batches_tracked")
    }


def check_shape(part: str, name: str, actual_shape: tuple[int, ...] | None, expected_shape: tuple[int, ...]) -> None:
    """Raise `TensorMismatchError` if the tensor `name` is missing (`actual_shape` is None) or has another shape."""
    if actual_shape is None:
        raise TensorMismatchError(part, f"it has no tensor {name}")
    if tuple(actual_shape) != tuple(expected_shape):
        raise TensorMismatchError(part, f"{name} is {list(actual_shape)}, not {list(expected_shape)}")
