"""What the safety layer asks of a file's own policy."""

from collections.abc import Mapping

from torch import Tensor, nn

from models_export.safety.interfaces import Belief, Candidates
from models_export.safety.perceive import Frame


class Policy(nn.Module):
    """A file's own proposer. A guard has none."""

    aims: bool = True
    """Whether it tells where it is heading. If not, that is guessed as for another controller."""

    def __init__(
        self,
        memory_size: int = 1,
        pursuit: Candidates | None = None,
        searches_subgoals: bool = False,
    ) -> None:
        """`pursuit` is how it heads for a subgoal, if it has them.

        With `searches_subgoals` the shield steers it by those, and does not move the robot itself.
        """
        super().__init__()
        self.memory_size, self.pursuit = memory_size, pursuit
        self.searches_subgoals = searches_subgoals

    def forward(
        self,
        feed: Mapping[str, Tensor],
        belief: Belief,
        frame: Frame,
        jumped: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return its (1, A) action, the (1, 2) point that it heads for, and its next memory."""
        raise NotImplementedError

    def aim(self, feed: Mapping[str, Tensor], frame: Frame, subgoal: Tensor) -> Tensor:
        """Return the (1, 2) point toward which a search should make progress."""
        return subgoal

    def adopt(self, memory: Tensor, subgoal: Tensor) -> Tensor:
        """Return its memory, now that the shield has sent it to a (2,) subgoal in the world."""
        return memory
