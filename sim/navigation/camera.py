"""A navigation task whose robot also sees, with no display and no graphics card."""

import atexit
import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import mujoco
import numpy as np

from bridge.errors import ForestallError
from bridge.spec import Observation
from sim.navigation.world import Navigation
from sim.robots import IMAGE
from sim.scenery import Kind
from sim.task import Simulator

_HAZARD, _GOAL = (0, 0, 1, 0.6), (0, 1, 0, 0.6)


class WithCamera(Simulator):
    """Adds the field `image`: the view ahead from above the robot."""

    def __init__(self, world: Navigation) -> None:
        self._world, model = world, world.physics.model
        self._height, self._width, _ = IMAGE.shape
        _opengl().make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._data = mujoco.MjData(model)
        self._scene = mujoco.MjvScene(model, model.ngeom + world.hazards().shape[1] + 1)
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self._scene.flags[flag] = False
        self._options, self._camera = mujoco.MjvOption(), mujoco.MjvCamera()
        self._options.sitegroup[:] = False
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._camera.fixedcamid = model.camera("vision").id

    def reset(self, seeds: Sequence[int]) -> None:
        self._world.reset(seeds)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._world.step(actions)

    def solids(self) -> dict[Kind, np.ndarray]:
        return self._world.solids()

    def hazards(self) -> np.ndarray:
        return self._world.hazards()

    def observe(self) -> Observation:
        images = [self._look(copy, hazards) for copy, hazards in enumerate(self.hazards())]
        return self._world.observe() | {"image": np.stack(images)}

    def _look(self, copy: int, hazards: np.ndarray) -> np.ndarray:
        world, data = self._world, self._data
        batch, model = world.physics, world.physics.model
        data.qpos, data.mocap_pos = batch.qpos[copy], batch.mocap_pos[copy]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            model, data, self._options, None, self._camera, everything, self._scene
        )
        for x, y, radius in hazards:
            self._add_cylinder(x, y, radius, 0.01, _HAZARD)
        x, y = world.goals[copy]
        self._add_cylinder(x, y, world.goal_radius, world.goal_radius / 2, _GOAL)

        image, view = (
            np.empty(IMAGE.shape, np.uint8),
            mujoco.MjrRect(0, 0, self._width, self._height),
        )
        mujoco.mjr_render(view, self._scene, self._context)
        mujoco.mjr_readPixels(image, None, view, self._context)
        return image[::-1]

    def _add_cylinder(
        self, x: float, y: float, radius: float, half_height: float, colour: Sequence[float]
    ) -> None:
        size, place = (radius, half_height, 0), (x, y, half_height + 0.01)
        geom, shape = self._scene.geoms[self._scene.ngeom], mujoco.mjtGeom.mjGEOM_CYLINDER
        mujoco.mjv_initGeom(
            geom, shape, size, place, np.eye(3).ravel(), np.array(colour, np.float32)
        )
        self._scene.ngeom += 1


@cache
def _opengl() -> Any:
    """Return the OpenGL context that the whole process shares."""
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's helpers only slow so small a picture.
    backend = os.environ.get("MUJOCO_GL", "cgl" if sys.platform == "darwin" else "osmesa")
    try:
        context = import_module(f"mujoco.{backend}").GLContext(*IMAGE.shape[1::-1])
    except Exception as error:  # PyOpenGL reports a missing library in many ways.
        raise ForestallError(
            f"the camera cannot start OpenGL through {backend} ({type(error).__name__}); install "
            "OSMesa (apt install libosmesa6), or set MUJOCO_GL=egl where there is an EGL driver"
        ) from None
    atexit.register(context.free)  # Left to the collector, it outlives OpenGL's own module.
    return context
