"""What the training loop asks of an algorithm."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor, nn

from sim.randomisation import Randomisation
from sim.task import Task
from training.nn.networks import Optimizer
from training.rl.vec_env import Outcome

Driver = Callable[[dict[str, Tensor]], Tensor]
"""Maps each observation of some episodes, in turn, to actions (robots, A) in the robot's units."""


@dataclass(frozen=True)
class Schedule:
    """The settings that every algorithm has. A decision is one action, held for a period."""

    total_steps: int = 2_560_000
    """The number of simulator steps in a whole run, over which learning rates anneal."""
    environments: int = 64
    """The number of environments that run in parallel."""
    warm_start_steps: int = 64_000
    """The number of simulator steps of random actions, on which any models are pretrained."""
    evaluations: int = 10
    """How often in a whole run to play a round without exploration noise or a shield. It is
    neither learned from nor counted."""
    random_hold: int = 10
    """The mean number of decisions for which a random action is held."""
    final_rate: float = 0.1
    """The fraction of each learning rate that is left at the end."""
    randomise: Randomisation = Randomisation()
    """Domain randomisation, for the gap between simulator and robot. Export calibrates with it."""

    def adapt(self, task: Task) -> Task:
        """Return the task with these settings applied to its sensors and actuators."""
        return self.randomise.apply(task)

    def inputs(self, task: Task) -> tuple[str, ...]:
        """Return the names of the observation fields that the policy reads."""
        return task.roles.fields

    @property
    def suffix(self) -> str:
        """What a policy's name says of its inputs, if they are not the algorithm's usual ones."""
        return ""


class Collector(Protocol):
    """Acts for one episode in each environment, and fills its learner's replay."""

    def act(self) -> Tensor:
        """Return the next actions (environments, A), in the robot's units."""

    def record(self, outcome: Outcome) -> None: ...

    def finish(self) -> None: ...


class Learner(nn.Module):
    """Trains an agent. Its `state_dict` is what a run saves: networks, optimisers, replay."""

    def __init__(self, agent: nn.Module) -> None:
        super().__init__()
        self.agent = agent
        """The networks that go to the robot."""
        self.losses: dict[str, Tensor] = {}
        """The latest value of each loss, for the learning curves."""
        self.figures: dict[str, float] = {}
        """What the latest round gave for any of the extra columns of `training.runs.curves`."""

    @property
    def held_back(self) -> bool:
        """Whether a first policy will limit the next round, whose cost is then not the agent's."""
        return False

    def collector(self, observation: dict[str, Tensor], *, random: bool) -> Collector:
        raise NotImplementedError

    def driver(self, robots: int) -> Driver | None:
        """Return the agent as it acts without noise, for evaluation, if it can."""
        return None

    def pretrain(self) -> None:
        """Learn from the warm start's data, once the warm start has ended."""
        raise NotImplementedError

    def updates(self) -> Iterable[tuple[float, Callable[[], None]]]:
        """Yield (updates per decision, update function) for each kind of update that has data."""
        raise NotImplementedError

    def end_round(self, before: int, after: int, episode_cost: float | None) -> None:
        """Finish a round that took the count of decisions from `before` to `after`.

        `episode_cost` is the episodes' mean cost, or None if they were cut short.
        """
        raise NotImplementedError

    def update(self, before: int, after: int) -> None:
        """Make the updates that fell due between these two counts of decisions."""
        for rate, update in self.updates():
            for _ in range(int(after * rate) - int(before * rate)):
                update()

    def scale_lr(self, factor: float) -> None:
        for module in self.modules():
            if isinstance(module, Optimizer):
                module.scale_lr(factor)

    def note(self, group: str, losses: dict[str, Tensor]) -> None:
        self.losses.update({f"{group}/{name}": loss.detach() for name, loss in losses.items()})
