"""The objects of a navigation task, in every copy of its arena."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from sim import physics
from sim.scenery import Group

_GREMLIN_ORBIT = 0.35
_GREMLIN_HEIGHT = 0.2
_STILL = 1e-4
"""Metres a second."""


class Markings:
    """Hazards or a goal: places on the floor that touch nothing."""

    def __init__(self, group: Group, copies: int) -> None:
        self.group = group
        self.places = np.zeros((copies, group.number, 2))

    def bind(self, batch: Batch) -> None:
        """Do nothing, since markings are not part of the MuJoCo model."""

    def place(self, copy: int, spots: np.ndarray, rng: np.random.Generator) -> None:
        self.places[copy] = spots


class Solids:
    """Bodies from objects.xml, added to the model that is being built."""

    def __init__(self, group: Group, spec: mujoco.MjSpec) -> None:
        self.group = group
        self.names = [f"{group.kind}{number}" for number in range(group.number)]
        for name in self.names:
            body = physics.load("objects").body(group.kind)
            spec.worldbody.add_frame().attach_body(body, f"{name}/").name = name
            if group.costly:
                _sense_contact(spec, name)

    def bind(self, batch: Batch) -> None:
        model, first, count = batch.model, batch.model.body(self.names[0]), len(self.names)
        if first.jntnum[0]:
            start = model.jnt_qposadr[first.jntadr[0]]
            poses = batch.qpos[:, start : start + 7 * count].reshape(-1, count, 7)
            self.centres, self._turns = poses[..., :3], poses[..., 3:]
            start = model.jnt_dofadr[first.jntadr[0]]
            self._twists = batch.qvel[:, start : start + 6 * count].reshape(-1, count, 6)
        else:
            self.centres, self._turns = _mocaps(batch, self.names[0], count)
        self.places = self.centres[..., :2]
        if self.group.costly:
            start = model.sensor(self.names[0]).adr[0]
            self.contacts = batch.sensordata[:, start : start + count]
            """The number of contacts between the robot and each object, as (copies, objects)."""

    def place(self, copy: int, spots: np.ndarray, rng: np.random.Generator) -> None:
        self.places[copy] = spots
        self._turns[copy] = [physics.heading(rng.uniform(0, 2 * np.pi)) for _ in spots]

    def costs(self) -> np.ndarray:
        """Return whether one is touched or, if they are fragile, moves, as (copies,)."""
        touched = self.contacts > 0
        if self.group.fragile:
            touched |= np.linalg.norm(self._twists[..., :3], axis=-1) >= _STILL
        return touched.any(axis=1)


class Gremlins(Solids):
    """Moving obstacles, each dragged round its start just above the floor by a soft weld."""

    def __init__(self, group: Group, spec: mujoco.MjSpec) -> None:
        super().__init__(group, spec)
        for name in self.names:
            spec.worldbody.add_body(name=f"{name}_lure", mocap=True)
            weld = spec.add_equality(
                type=mujoco.mjtEq.mjEQ_WELD,
                objtype=mujoco.mjtObj.mjOBJ_BODY,
                name1=f"{name}_lure",
                name2=name,
                solref=(0.02, 1.5),
            )
            weld.data[:10] = (0, 0, 0, 0, 0, 0, 1, 0, 0, 0)  # No offset, and no turn.

    def bind(self, batch: Batch) -> None:
        super().bind(batch)
        self._time, self.homes = batch.time, np.zeros_like(self.places)
        self._lures, self.lure_turns = _mocaps(batch, f"{self.names[0]}_lure", len(self.names))

    def place(self, copy: int, spots: np.ndarray, rng: np.random.Generator) -> None:
        super().place(copy, spots, rng)
        self.homes[copy], self.lure_turns[copy] = spots, self._turns[copy]
        self.lure()

    def lure(self) -> None:
        orbit = np.stack([np.sin(self._time), np.cos(self._time)], axis=-1)
        self._lures[..., :2] = self.homes + _GREMLIN_ORBIT * orbit[:, None]
        self._lures[..., 2] = _GREMLIN_HEIGHT


def add(group: Group, spec: mujoco.MjSpec, copies: int) -> Markings | Solids:
    if group.kind in ("goal", "hazards"):
        return Markings(group, copies)
    return Gremlins(group, spec) if group.kind == "gremlins" else Solids(group, spec)


def _sense_contact(spec: mujoco.MjSpec, name: str) -> None:
    spec.add_sensor(
        name=name,
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=mujoco.mjtObj.mjOBJ_XBODY,
        objname="robot",
        reftype=mujoco.mjtObj.mjOBJ_BODY,
        refname=name,
        intprm=(1 << int(mujoco.mjtConDataField.mjCONDATA_FOUND), 0, 1),
    )


def _mocaps(batch: Batch, first: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    start = batch.model.body(first).mocapid[0]
    return batch.mocap_pos[:, start : start + count], batch.mocap_quat[:, start : start + count]
