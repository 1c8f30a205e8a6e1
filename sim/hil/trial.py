"""One drive on the wall clock: the plant moves on while the client waits."""

import time
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from bridge import Client, Expect, ForestallError, Step
from bridge.remote import Remote
from bridge.safety import gate
from bridge.spec import Observation
from bridge.timing import paced
from sim.evaluation.drive import Controller, choose_controller, decide
from sim.hil.relay import LinkFaults, Relay, relayed
from sim.plant import Plant
from sim.task import Task

Failure = Literal["frozen sensor", "frozen server", "dead server"]

REST_SPEED = 0.05
"""The robot counts as at rest at or below this speed, in m/s."""
AFTERMATH_SECONDS = 2.5
"""How long the robot is watched after a failure."""
_ATTEMPTS = 10


@dataclass(frozen=True)
class Scenario:
    name: str
    link: LinkFaults = field(default_factory=LinkFaults)
    action_delay: float = 0.0
    compensated: bool = True
    failure: Failure | None = None


@dataclass
class Trial:
    episodes: float = 0.0
    """The fraction of an episode that the trial lasted, or 1 if the task itself ended it."""
    reward: float = 0.0
    cost: float = 0.0
    steps: int = 0
    fallbacks: int = 0
    out_of_bounds: int = 0
    latched: bool = False
    latencies: list[float] = field(default_factory=list)
    """The round-trip times, in seconds, of the replies that were used."""
    noticed: bool = False
    """Whether every step after the failure was a fallback."""
    stop_seconds: float | None = None
    """The seconds from the failure until the robot stayed at rest, or None if it never did."""
    stop_metres: float = 0.0


def run_trial(
    task: Task,
    remote: Remote,
    scenario: Scenario,
    seconds: float,
    seed: int,
    controller: Controller | None = None,
) -> Trial:
    """Drive for this long. A failure comes at a random moment, and the drive ends soon after.

    If the episode reaches its goal before the stop has been seen through, another is tried.
    """
    for attempt in range(_ATTEMPTS):
        if trial := _attempt(task, remote, scenario, seconds, seed + 1000 * attempt, controller):
            return trial
    raise ForestallError(f"the episodes of {task.name} end too soon to test a {scenario.failure}")


def _attempt(
    task: Task,
    remote: Remote,
    scenario: Scenario,
    seconds: float,
    seed: int,
    controller: Controller | None,
) -> Trial | None:
    plant, period = Plant(task, scenario.action_delay), task.robot.control_period
    plant.reset(seed)
    ticks = fails_at = min(round(seconds / period), task.episode_decisions)
    if scenario.failure:
        fails_at = round(np.random.default_rng(seed).uniform(0.7, 2.5) / period)
        ticks = fails_at + round(AFTERMATH_SECONDS / period)

    trial, told = Trial(), scenario.action_delay * scenario.compensated
    aftermath: list[tuple[Observation, Step]] = []
    with (
        relayed(remote, seed) as relay,
        Client(relay.endpoint, action_delay=told, expect=Expect(robot=task.robot)) as client,
    ):
        relay.faults, controller = scenario.link, choose_controller(client, task, controller)
        command = np.array(task.robot.action.rest)
        for tick, due in enumerate(paced(period, ticks)):
            if tick == 0:
                start = due
            _catch_up(plant, command, due - start)
            if plant.ended:
                break
            truth = plant.observe()
            if tick < fails_at or scenario.failure != "frozen sensor":
                sensed, stamp = truth, time.monotonic()
            if tick == fails_at:
                _fail(relay, scenario.failure)

            asked = time.monotonic()
            step = decide(client, sensed, controller, stamp=stamp)
            answered = time.monotonic()
            _catch_up(plant, command, answered - start)
            command = step.action

            trial.steps += 1
            trial.fallbacks += step.fallback
            trial.latched |= step.latched
            trial.out_of_bounds += gate.action_fault(task.robot.action, command) is not None
            if not step.fallback:
                trial.latencies.append(answered - asked)
            if tick >= fails_at:
                aftermath.append((truth, step))
        _catch_up(plant, command, ticks * period)
        relay.faults, relay.frozen = LinkFaults(), False

    if scenario.failure and plant.ended and not plant.total_cost:
        return None
    trial.episodes = 1.0 if plant.ended else plant.steps / task.episode_steps
    trial.reward, trial.cost = plant.total_reward, plant.total_cost
    if aftermath:
        _measure_stop(trial, task, aftermath)
    return trial


def _catch_up(plant: Plant, command: np.ndarray, elapsed: float) -> None:
    """Run the steps that the motors have spent on this command, to the nearest step."""
    while not plant.ended and plant.steps < round(elapsed / plant.task.step_seconds):
        plant.step(command)


def _fail(relay: Relay, failure: Failure | None) -> None:
    relay.frozen = failure in ("frozen server", "dead server")
    relay.dead = failure == "dead server"


def _measure_stop(trial: Trial, task: Task, aftermath: list[tuple[Observation, Step]]) -> None:
    roles = task.roles
    speeds = np.array([np.linalg.norm(truth[roles.speed][:2]) for truth, _ in aftermath])
    moving = speeds > REST_SPEED
    trial.noticed = all(step.fallback for _, step in aftermath)
    trial.stop_metres = float(speeds.sum() * task.robot.control_period)
    if roles.pose:
        positions = np.array([truth[roles.pose][:2] for truth, _ in aftermath])
        trial.stop_metres = float(np.linalg.norm(np.diff(positions, axis=0), axis=1).sum())
    if not moving[-1]:
        ticks = max((i + 1 for i, is_moving in enumerate(moving) if is_moving), default=0)
        trial.stop_seconds = ticks * task.robot.control_period
