"""The package as users get it: in a fresh environment, outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bridge import Client
from bridge.launch import ready

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    listed = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "tree"]):
        subprocess.run([*git, *step], cwd=folder, check=True, capture_output=True)
    return folder


def install(folder, requirement):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", requirement], check=True)
    return folder / "bin"


def test_a_wheel_serves_without_torch_or_mujoco(repository, tmp_path, scene, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", repository]
    subprocess.run(build, check=True)
    programs = install(tmp_path / "env", next(tmp_path.glob("*.whl")))

    serve = [programs / "runtime", "serve", "--policy", "ites-point-goal"]
    with (
        ready([*serve, "--bind", "tcp://127.0.0.1:0"]) as server,
        Client(server.endpoint, deadline=10) as client,
    ):
        assert client.act(scene()).verdict == "safe"
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) * 1024 <= 120e6

    for arguments, extra in [
        (["sim", "demo"], "[sim]"),
        (["sim", "drive", "--task", "point-goal"], "[sim]"),
        (["training", "run", "ites"], "[train]"),
    ]:
        program, *options = arguments
        result = subprocess.run([programs / program, *options], capture_output=True, text=True)
        [line] = result.stderr.splitlines()
        assert result.returncode == 1
        assert extra in line


def test_a_git_url_with_sim_runs_the_demo(repository, tmp_path):
    programs = install(tmp_path / "env", f"forestall[sim] @ git+{repository.as_uri()}")
    subprocess.run([programs / "sim", "demo", "--episodes", "1"], cwd=tmp_path, check=True, env={})
    assert (tmp_path / "demo.gif").stat().st_size > 10_000
    assert not list(programs.parent.glob("lib/*/site-packages/torch"))
