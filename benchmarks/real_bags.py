"""A guard from ROS 1 bags of one round robot, as they are and as rosbag2 in both storages."""

import json
import re
import subprocess
import sys
from pathlib import Path
from shutil import rmtree

import torch
import tyro
from common import ROOT, save

from bridge import read_robot
from bridge.launch import command
from training.fit import data
from training.fit.identify import Windows, identify
from training.logs.reading import read_logs
from training.logs.segments import cut

FOLDER = ROOT / "runs" / "bags"
BLOCK = 60
"""Rows, of which every fifth block is held out."""


def training(*arguments: object, check: bool = True) -> subprocess.CompletedProcess:
    words = [*command("training"), *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=check)


def converted(bag: Path, storage: str) -> Path:
    folder = FOLDER / f"{bag.stem}-{storage}"
    options = ["--src", bag, "--dst", folder, "--dst-storage", storage]
    subprocess.run([sys.executable, "-m", "rosbags.convert", *options], check=True)
    return folder


def measure(bag: Path, robot_file: Path, guard: Path) -> dict:
    robot = read_robot(robot_file)
    learning, held_out = data.hold_out(cut(read_logs([bag], None, robot), robot)[0], BLOCK)
    torch.manual_seed(0)
    errors = identify(robot.roles.drive, Windows.of(learning), Windows.of(held_out))[1]
    said = training("review", bag, "--policy", guard, "-o", FOLDER / f"{bag.stem}.html").stdout
    return errors | {"review": said.splitlines()[0]}


def main(bags: tuple[Path, ...], /, radius: float = 0.17) -> None:
    """The robot file is drafted from the first bag. Reviews go to runs/bags."""
    rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    training("describe", bags[0], "-o", file := FOLDER / "robot.toml")
    file.write_text(text := re.sub("# radius = .*", f"radius = {radius}", file.read_text()))
    (unturned := FOLDER / "unturned.toml").write_text(
        re.sub(r"(pose = .*), \S+\]", r"\1, 0]", text)
    )
    refusal = training("fit", *bags, "--robot", unturned, "-o", FOLDER / "no.onnx", check=False)

    forms = {"ros1": bags} | {s: [converted(bag, s) for bag in bags] for s in ("sqlite3", "mcap")}
    guards = {
        form: json.loads(
            training("fit", *logs, "--robot", file, "-o", FOLDER / f"{form}.onnx", "--json").stdout
        )
        for form, logs in forms.items()
    }
    result = {
        "mount": read_robot(file).roles.scan.mount,
        "without_the_turn": refusal.stderr.strip(),
        "hashes": {form: guard["hash"] for form, guard in guards.items()},
        "trusted": guards["ros1"]["trusted"],
        "drive": guards["ros1"]["robot"]["roles"]["drive"],
    }
    save("real-bags", result | {bag.stem: measure(bag, file, FOLDER / "ros1.onnx") for bag in bags})


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
