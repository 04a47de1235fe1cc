"""Writes tensors in the layout of the authors' pretrained.zip."""

import io
import pickle
import sys
import types
import zipfile
from collections import OrderedDict
from unittest import mock

import torch

from l2r.engines.lite2relight.release_manifest import read_release_manifest


def _reconstruct_persistent_obj(description):
    raise AssertionError("a checkpoint was executed")


_reconstruct_persistent_obj.__module__ = "torch_utils.persistence"


class PersistentModule:
    """A tree of modules that pickles as the classes of StyleGAN's `torch_utils.persistence` do."""

    def __init__(self, tensors, **attributes):
        child_tensors = {}
        for name, tensor in tensors.items():
            if "." in name:
                child_name, tensor_name = name.split(".", 1)
                child_tensors.setdefault(child_name, {})[tensor_name] = tensor
        parameters = OrderedDict((name, tensor) for name, tensor in tensors.items() if "." not in name)
        modules = OrderedDict((name, PersistentModule(subtree)) for name, subtree in child_tensors.items())
        self.state = {"_parameters": parameters, "_buffers": OrderedDict(), "_modules": modules} | attributes

    def __reduce__(self):
        description = {"type": "class", "version": 6, "module_src": "raise SystemExit", "state": self.state}
        return _reconstruct_persistent_obj, (description,)


def pickle_checkpoint(root):
    module = types.SimpleNamespace(_reconstruct_persistent_obj=_reconstruct_persistent_obj)
    with mock.patch.dict(sys.modules, {"torch_utils": module, "torch_utils.persistence": module}):
        return pickle.dumps(root, 4)


def serialise_state_dict(tensors):
    buffer = io.BytesIO()
    torch.save(OrderedDict(tensors), buffer)
    return buffer.getvalue()


def generate_release_files(parts, config, **rendering):
    """Yield the name and content of every member. `rendering` overrides the generator's rendering_kwargs."""
    init_kwargs = read_release_manifest()["generator"]["init_kwargs"]
    sample_counts = dict.fromkeys(("depth_resolution", "depth_resolution_importance"), config.samples)
    generator = PersistentModule(
        parts["generator"],
        _init_kwargs=init_kwargs,
        rendering_kwargs=init_kwargs["rendering_kwargs"] | sample_counts | rendering,
        neural_rendering_resolution=config.render_size,
    )
    generator_root = {"G": PersistentModule({}), "G_ema": generator}
    relighter_root = {"R": PersistentModule(parts["relight"]), "optimizer": {}}
    yield "pretrained_models/ffhqrebalanced512-128.pkl", pickle_checkpoint(generator_root)
    yield "pretrained_models/encoder_FFHQ.pt", serialise_state_dict(parts["encoder"])
    yield "pretrained_models/afa_FFHQ.pt", serialise_state_dict(parts["afa"])
    yield "checkpoints/network-snapshot-9.pkl", b"an earlier snapshot"
    yield "checkpoints/network-snapshot-000027.pkl", pickle_checkpoint(relighter_root)
    yield "__MACOSX/checkpoints/._network-snapshot-000099.pkl", b"Finder's metadata"


def write_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files:
            archive.writestr(name, content)
    return path
