"""Choosing the device that torch computes on."""

import psutil
import torch

from parl.errors import ParlError


def choose_device(name: str, setting: str = "model.device") -> torch.device:
    """`auto` is a GPU if there is one. `setting` is what an error calls the name."""
    # cuDNN's attention plans anew for each shape, and hardly two of our passes have the same.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ParlError(f"{setting} = {name!r} cannot be used here: {cause}") from None


def free_memory(device: torch.device) -> int:
    """The bytes that new tensors on the device could take."""
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused
