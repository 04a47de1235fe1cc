"""Selection and diagnosis of the PyTorch device, and device-to-host transfer."""

import ctypes
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import torch

from .errors import SetupError, is_out_of_memory
from .types import Array

_CPU = torch.device("cpu")
_REINSTALL_REMEDY = "click Set Up Again in Blender, or reinstall PyTorch"
_NO_KERNEL_ERRORS = "no kernel image", "invalid device function", "ARCH_MISMATCH", "unsupported toolchain"
# PyTorch raises AssertionError or ImportError for a device type that it was built without.
_DEVICE_ERRORS = RuntimeError, AssertionError, ImportError, TypeError, torch.cuda.DeferredCudaCallError
_MAX_ERROR_TEXT_LENGTH = 160
_TRIAL_TOLERANCE = 0.5  # absolute; the exact results are integers


@dataclass(frozen=True)
class DeviceSelection:
    """A usable device, and the explanation to show to the user."""

    device: torch.device
    reason: str  # sentences that say why "auto" selected it; empty for a device that was requested by name

    def __str__(self) -> str:
        return f"{describe_device(self.device)}. {self.reason}".rstrip()


def select_device(name: str | torch.device | None = None) -> DeviceSelection:
    """Return the named device, or for None and "auto" the first CUDA GPU that passes `run_trial`, else the CPU.

    A named device that fails the trial raises SetupError; it is never replaced.
    """
    if name is None or name == "auto":
        return _select_automatic_device()
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise SetupError(f"The device '{name}' is not available; choose auto, cpu, cuda, cuda:N or mps.") from error
    if device.type == "cpu":
        return DeviceSelection(_CPU, "")
    if fault := _diagnose_device(device):
        raise SetupError(f"The device '{name}' is not available: {fault}; to continue without it, choose 'cpu'.")
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    return DeviceSelection(device, "")


def resolve_device(name: str | torch.device | None = None) -> torch.device:
    """Return the device that `select_device` selects for `name`."""
    return select_device(name).device


def list_devices() -> dict[str, str]:
    """Return each device's identifier, such as "cuda:1", with its product name. No GPU memory is allocated."""
    gpus = {f"cuda:{index}": _get_gpu_name(torch.device("cuda", index)) for index in range(_count_gpus())}
    return {"cpu": "CPU"} | gpus | ({"mps": "Apple GPU"} if torch.backends.mps.is_available() else {})


def describe_device(device: torch.device) -> str:
    """Return the identifier of `device`, followed for CUDA by its product name."""
    return f"{device} ({_get_gpu_name(device)})" if device.type == "cuda" else str(device)


def run_trial(device: torch.device) -> bool:
    """Return whether a matrix product, a convolution and elementwise kernels on `device` agree with the CPU.

    The inputs are small integers, which TF32 also represents exactly.
    """

    def run_kernels(values: torch.Tensor) -> torch.Tensor:
        image = (values @ values.T).remainder(5).view(1, 16, 16, 16)
        return torch.conv2d(image, values.flatten()[: 16 * 16 * 9].view(16, 16, 3, 3), padding=1).abs()

    values = (torch.arange(64 * 64, device=_CPU).square() % 11 - 5).float().view(64, 64)
    return torch.allclose(run_kernels(values.to(device)).cpu(), run_kernels(values), rtol=0, atol=_TRIAL_TOLERANCE)


def get_driver_version() -> tuple[int, int] | None:
    """Return the newest CUDA version that the NVIDIA driver supports, or None without a driver.

    This queries the driver's library, because `nvidia-smi` is absent in a Flatpak and can print "[N/A]".
    """
    version = ctypes.c_int()
    try:
        status = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuDriverGetVersion(
            ctypes.byref(version)
        )
    except (OSError, AttributeError):
        return None
    return None if status else (version.value // 1000, version.value % 1000 // 10)


def _select_automatic_device() -> DeviceSelection:
    faults: list[str] = []
    for index in range(_count_gpus()):
        device = torch.device("cuda", index)
        if not (fault := _diagnose_device(device)):
            return DeviceSelection(device, " ".join(["It passed a trial computation.", *faults]))
        faults.append(f"{describe_device(device)} is not used: {fault}.")
    if faults:
        return DeviceSelection(_CPU, " ".join(faults))
    if torch.backends.mps.is_available():
        return DeviceSelection(_CPU, "The Apple GPU (mps) is experimental, and is used only when you choose it.")
    return DeviceSelection(_CPU, f"No GPU is used: {_diagnose_missing_cuda()}.")


def _count_gpus() -> int:
    # device_count alone queries NVML, which also counts GPUs that this build of PyTorch cannot initialise.
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _get_gpu_name(device: torch.device) -> str:
    try:
        return torch.cuda.get_device_name(device)
    except _DEVICE_ERRORS:
        return "unknown GPU"


def _diagnose_device(device: torch.device) -> str | None:
    """Return why `device` cannot be used, with the remedy, or None if it can."""
    if device.type == "cuda":
        if not (gpu_count := _count_gpus()):
            return _diagnose_missing_cuda()
        if not 0 <= (device.index or 0) < gpu_count:
            return f"the highest GPU index is {gpu_count - 1}"
    if device.type == "mps" and not torch.backends.mps.is_available():
        return "it needs a Mac with Apple silicon and macOS 14 or later"
    try:
        _require_trial(device)
    except _DEVICE_ERRORS as error:
        if any(text in str(error) for text in _NO_KERNEL_ERRORS):
            remedy = f"update the NVIDIA driver, then {_REINSTALL_REMEDY}"
            return f"PyTorch {torch.__version__} has no kernels for this GPU; {remedy}"
        if is_out_of_memory(error) or "out of memory" in str(error):
            return "its memory is full; close other programs that use it"
        first_line = str(error).strip().partition("\n")[0][:_MAX_ERROR_TEXT_LENGTH]
        return f"a trial computation failed ({first_line})"
    return None


@cache
def _require_trial(device: torch.device) -> None:
    """Raise if the trial fails. Only a success is cached, so a GPU whose memory was full is tried again."""
    if not run_trial(device):
        raise RuntimeError("the result differs from the CPU's")


def _diagnose_missing_cuda() -> str:
    """Return why PyTorch finds no CUDA device, with the remedy."""
    driver_version, build_version = get_driver_version(), torch.version.cuda
    if driver_version is None:
        return "no NVIDIA driver was found"
    if build_version is None:
        cause = f"there is an NVIDIA driver, but PyTorch {torch.__version__} is built without CUDA"
        return f"{cause}; {_REINSTALL_REMEDY}"
    if driver_version[0] < int(build_version.partition(".")[0]):
        supported = "{}.{}".format(*driver_version)
        return f"the NVIDIA driver supports CUDA {supported}, but PyTorch needs {build_version}; update the driver"
    return "the NVIDIA driver offers no GPU; check CUDA_VISIBLE_DEVICES, or restart after a driver update"


def copy_to_host[Metadata](results: Iterable[tuple[torch.Tensor, Metadata]]) -> Iterator[tuple[Array, Metadata]]:
    """Yield each tensor as a NumPy array, with its metadata.

    A CUDA tensor is copied to pinned memory on a separate stream, which overlaps with computing the next result.
    """
    pending_copies: list[tuple[torch.Event, torch.Tensor, Metadata]] = []
    copy_stream = None
    for tensor, metadata in results:
        if not tensor.is_cuda:
            yield tensor.cpu().numpy(), metadata
            continue
        copy_stream = copy_stream or torch.cuda.Stream(tensor.device)  # type: ignore[no-untyped-call]
        copy_stream.wait_stream(torch.cuda.current_stream(tensor.device))
        with torch.cuda.stream(copy_stream):
            pinned_tensor = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
            pinned_tensor.copy_(tensor, non_blocking=True)
        tensor.record_stream(copy_stream)
        pending_copies.append((copy_stream.record_event(), pinned_tensor, metadata))
        if len(pending_copies) > 1:
            yield _finish_copy(*pending_copies.pop(0))
    yield from (_finish_copy(*pending_copy) for pending_copy in pending_copies)


def _finish_copy[Metadata](
    copy_event: torch.Event, pinned_tensor: torch.Tensor, metadata: Metadata
) -> tuple[Array, Metadata]:
    copy_event.synchronize()
    return pinned_tensor.numpy().copy(), metadata  # the caller may retain the array, and pinned memory is scarce
