"""A ring buffer of named rows."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

Batch = dict[str, Tensor]


class Replay(nn.Module):
    """Holds the latest `capacity` rows, which are saved in the owner's `state_dict`."""

    def __init__(self, capacity: int, widths: Mapping[str, int]) -> None:
        super().__init__()
        self._widths = dict(widths)
        # One table, so that a sample is one gather.
        self._rows = torch.empty(capacity, sum(widths.values()))
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self._rows))

    def add(self, which: Tensor | slice = slice(None), /, **columns: Tensor) -> None:
        rows = torch.cat([columns[name] for name in self._widths], dim=1)[which][-len(self._rows) :]
        self._rows[(self.added + torch.arange(len(rows))) % len(self._rows)] = rows
        self.added += len(rows)

    def sample(self, size: int) -> Batch:
        return self._name(self._rows[torch.randint(len(self), (size,))])

    def everything(self) -> Batch:
        return self._name(self._rows[: len(self)])

    def since(self, added: int) -> Batch:
        """Return the rows added since `self.added` had the given value."""
        return self._name(self._rows[torch.arange(added, self.added) % len(self._rows)])

    def _name(self, rows: Tensor) -> Batch:
        return dict(zip(self._widths, rows.split(list(self._widths.values()), 1), strict=True))

    def get_extra_state(self) -> dict:
        # Saving a view would write the whole table.
        return {"rows": self._rows[: len(self)].clone(), "added": self.added}

    def set_extra_state(self, state: dict) -> None:
        self.added = state["added"]
        self._rows[: len(self)] = state["rows"]
