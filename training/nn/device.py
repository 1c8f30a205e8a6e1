"""Setting torch up for many small updates."""

import torch

from bridge.errors import ForestallError


def prepare_torch(device: str = "cpu") -> None:
    torch.set_num_threads(1)  # The networks are too small to gain from more.
    torch.set_flush_denormal(True)
    # Freeing one large block makes glibc keep freed memory, where it would otherwise return
    # each batch's to the system and fault it in again.
    torch.empty(30 << 20, dtype=torch.uint8)
    if device != "cpu":
        try:
            torch.zeros(1, device=device).item()
        except (AssertionError, RuntimeError) as error:
            raise ForestallError(
                f"cannot use --device {device}: {str(error).splitlines()[0]}"
            ) from None
        torch.set_default_device(device)
