"""Store one of everything with the release that is installed: python tests/stored/make.py FOLDER.

Each release adds a folder, which is never changed again.
"""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bridge.launch import command, launch
from bridge.remote import Remote
from runtime.policy import locate
from sim.evaluation.drive import connect
from sim.plant import Plant
from sim.tasks import POINT_GOAL

ROVER_LOG = Path(__file__).parents[2] / "examples" / "rover_log.py"
RUNS = {
    "ites": """--environments 2 --warm-start-steps 2000 --total-steps 8000 --low.hidden 8 8
        --high.hidden 8 8 --low.replay-size 300 --high.replay-size 100 --world-model.hidden 8 8
        --cost-model.hidden 8 8 --cost-model.replay-size 300 --adjacency.hidden 8 8
        --world-model.pretrain-epochs 2 --cost-model.pretrain-epochs 2 --adjacency.max-updates 20
        --shield.risk-limit 0.2 --guard.period 4""",
    "cerl": """--environments 2 --warm-start-steps 2000 --total-steps 8000 --pretrain-updates 5
        --replay-episodes 2 --recent-episodes 2 --model.memory 8 --model.latent 4 --model.width 8
        --model.head-width 8 --behaviour.actor-hidden 8 8 --behaviour.critic-hidden 8 8
        --brake.hidden 8 8 --behaviour.decay 0.9 --barrier.most-caution 0.8""",
}


def interrupt_run(algorithm, folder):
    arguments = ["run", algorithm, "--task", "point-goal", "--out", folder]
    with subprocess.Popen([*command("training"), *arguments, *RUNS[algorithm].split()]) as process:
        progress = folder / "progress.csv"
        while not (progress.exists() and len(progress.read_text().splitlines()) > 2):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    shutil.rmtree(folder / "tensorboard")  # Its files are named after the machine.
    (folder / ".lock").unlink(missing_ok=True)


def record(folder):
    plant = Plant(POINT_GOAL, action_delay=0.04)
    options = {"action_delay": 0.04, "record": folder / "client.mcap"}
    with (
        launch(folder / "policy.onnx", "--record", str(folder / "server.mcap")) as server,
        connect(Remote(server.endpoint), plant, **options) as client,
    ):
        plant.reset(seed=1)
        cost = 0.0
        for step in range(60):
            age = 1.0 if step == 30 else 0.0  # For one fallback.
            action = client.act(plant.observe(), stamp=plant.time() - age, cost=cost).action
            cost = plant.hold(action)


def fit_guard(folder):
    subprocess.run([sys.executable, ROVER_LOG, folder / "log.mcap", "0.2"], check=True)
    with TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, ROVER_LOG, log := Path(scratch, "long.mcap")], check=True)
        subprocess.run([*command("training"), "fit", log, "-o", folder / "guard.onnx"], check=True)


def main(folder):
    folder.mkdir()
    for algorithm in RUNS:
        interrupt_run(algorithm, folder / algorithm)
    shutil.copy(locate("ites-point-goal"), folder / "policy.onnx")
    record(folder)
    fit_guard(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
