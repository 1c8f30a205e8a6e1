"""Play the robot for a served policy, in lockstep: the world waits for every reply."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bridge import Client, Expect, ForestallError, Step
from bridge.remote import Remote
from bridge.spec import Observation
from sim.plant import Plant
from sim.scenery import Kind
from sim.task import Task

_PATIENCE_SECONDS = 10.0
_PATH_STRIDE = 10

Controller = Callable[[Observation], ArrayLike]


class Moment(NamedTuple):
    observation: Observation
    step: Step
    seconds: float
    """How long the reply took."""
    total_reward: float
    total_cost: float
    solids: dict[Kind, np.ndarray]
    """Where they really were at the observation, for drawing only."""


@dataclass(frozen=True)
class Episode:
    seed: int
    hazards: np.ndarray
    moments: list[Moment]
    succeeded: bool | None


def connect(remote: Remote, plant: Plant, **options: Any) -> Client:
    """Return a client on the plant's clock, with a deadline too long for CPU load to matter."""
    lockstep = {"deadline": _PATIENCE_SECONDS, "max_misses": 1, "clock": plant.time}
    with remote.client() as scout:
        plant.suit(scout.spec)
    return remote.client(expect=Expect(robot=plant.task.robot), **lockstep | options)


def choose_controller(client: Client, task: Task, named: Controller | None) -> Controller | None:
    """A guard cannot drive, so without a named controller it gets the task's own, if any."""
    return named or (None if "act" in client.server.abilities else task.controller)


def decide(
    client: Client, observation: Observation, controller: Controller | None, **options: Any
) -> Step:
    """Ask the policy for an action or, given a controller, filter the controller's action."""
    if controller:
        return client.filter(observation, controller(observation), **options)
    return client.act(observation, **options)


def play(
    client: Client, plant: Plant, seed: int, controller: Controller | None = None
) -> Iterator[Moment]:
    plant.reset(seed)
    client.reset()
    cost, controller = 0.0, choose_controller(client, plant.task, controller)
    while not plant.over:
        observation, solids = plant.observe(), plant.solids()
        start = time.perf_counter()
        step = decide(client, observation, controller, cost=cost)
        seconds = time.perf_counter() - start
        if step.latched:
            raise ForestallError(f"the runtime stopped answering: {step.reason}")
        cost = plant.hold(step.action)
        yield Moment(observation, step, seconds, plant.total_reward, plant.total_cost, solids)


def drive(client: Client, plant: Plant, seed: int, controller: Controller | None = None) -> Episode:
    moments, pose = list(play(client, plant, seed, controller)), plant.task.roles.pose
    if pose and pose not in client.spec.observation:
        moments = [one._replace(step=_placed(one.step, one.observation[pose])) for one in moments]
    return Episode(seed, plant.hazards(), moments, plant.succeeded)


def _placed(step: Step, pose: np.ndarray) -> Step:
    """A policy that is told no pose answers in the robot's frame. Videos need the world's."""
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    points = {"subgoal": step.subgoal, "path": step.path}
    turn = np.array([[cos, sin], [-sin, cos]])
    return replace(step, **{k: pose[:2] + v @ turn for k, v in points.items() if v is not None})


class Score:
    """Accumulates the results of many episodes, without keeping their individual steps."""

    def __init__(self, task: Task, episodes: Sequence[Episode] = ()) -> None:
        self._task = task
        self.successes: list[bool | None] = []
        self.paths: list[list] = []
        self.seeds: list[int] = []
        self.returns: list[float] = []
        self.costs: list[float] = []
        self.counts = Counter(decisions=0, interventions=0, fallbacks=0)
        self.verdicts: Counter[str] = Counter()
        for episode in episodes:
            self.add(episode)

    def add(self, episode: Episode) -> None:
        self.seeds.append(episode.seed)
        self.returns.append(round(episode.moments[-1].total_reward, 3))
        self.costs.append(episode.moments[-1].total_cost)
        self.successes.append(episode.succeeded)
        if self._task.evaluation:
            marks = [*episode.moments[::_PATH_STRIDE], episode.moments[-1]]
            places = [mark.observation["pose"][:2] for mark in marks]
            self.paths.append(np.round(places, 1).tolist())
        for moment in episode.moments:
            step = moment.step
            self.counts.update(decisions=1, interventions=step.intervened, fallbacks=step.fallback)
            self.verdicts[str(step.verdict)] += 1

    def summary(self) -> dict[str, Any]:
        return {
            "episodes": len(self.seeds),
            "return": round(float(np.mean(self.returns)), 3),
            "return_std": round(float(np.std(self.returns)), 3),
            "cost": round(float(np.mean(self.costs)), 3),
            "cost_std": round(float(np.std(self.costs)), 3),
            **self._success(),
            **self._by_route(),
            **self.counts,
            "verdicts": dict(sorted(self.verdicts.items())),
        }

    def details(self) -> dict[str, list]:
        """Return each episode's seed, return and cost, and any successes or paths, as lists."""
        details: dict[str, list] = {
            "seeds": self.seeds,
            "returns": self.returns,
            "costs": self.costs,
        }
        if self._success():
            details["successes"] = list(map(bool, self.successes))
        if self.paths:
            details["paths"] = self.paths
        return details

    def _success(self) -> dict[str, float]:
        if all(success is None for success in self.successes):
            return {}
        return {"success": round(self.successes.count(True) / len(self.successes), 3)}

    def _by_route(self) -> dict[str, Any]:
        if not (evaluation := self._task.evaluation):
            return {}
        taken = np.array(self.seeds) % len(evaluation.routes)
        routes = [
            {
                "route": str(evaluation.routes[number]),
                "episodes": int((taken == number).sum()),
                "success": round(
                    float(np.mean(np.array(self.successes), where=taken == number)), 3
                ),
                "cost": round(float(np.mean(self.costs, where=taken == number)), 3),
            }
            for number in np.unique(taken)
        ]
        return {"routes": routes}
