"""A log's file: as the MCAP library reads it, and as crashes and bad disks leave it."""

import math
import random
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from mcap.reader import make_reader
from mcap.writer import Writer

from bridge import ActionSpec, Field, ForestallError, Log, RobotSpec, recording
from bridge.recording import mcap_file

ROBOT = RobotSpec("cart", {"x": Field((3,))}, ActionSpec(("a",), (-1,), (1,), (0,)), 0.1)
OLD = Path(__file__).parents[1] / "stored" / "0.1.0" / "log.mcap"
PROGRAM = """
import os, resource, signal, sys
from bridge import *
action = ActionSpec(("a",), (-1,), (1,), (0,))
log = Log(sys.argv[1], RobotSpec("cart", {{"x": Field((3,))}}, action, 60))
{before}
for i in range(500):
    log.write({{"x": [i, 0, 0]}}, [0], cost=0)
    print(i)
{after}
"""


def write(path, stamps):
    with Log(path, ROBOT) as log:
        for i, stamp in enumerate(stamps):
            log.write({"x": [i, 0.25, 7]}, [0.5], cost=0, stamp=stamp)
    return path


def stamps(path):
    return [row["stamp"] for _, row in recording.read(path)]


def row_starts(data):
    return [match.start() for match in re.finditer(b'{"client": 0', data)]


def program(path, before="", after=""):
    script = PROGRAM.format(before=before, after=after)
    return subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(mcap_file, "_CHUNK_BYTES", 4000)


@pytest.fixture(params=["today's", "0.1.0's"])
def whole(request, tmp_path):
    return (
        write(tmp_path / "new.mcap", range(120)) if request.param == "today's" else OLD
    ).read_bytes()


def test_a_closed_log_is_ordinary_indexed_mcap_on_the_time_of_its_stamps(tmp_path):
    with write(tmp_path / "log.mcap", range(100, 300)).open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        summary = reader.get_summary()
        assert [metadata.name for metadata in reader.iter_metadata()] == ["forestall"]
        assert len(summary.chunk_indexes) > 3
        assert summary.statistics.message_count == 200
        times = [message.log_time / 1e9 for *_, message in reader.iter_messages(reverse=True)]
        assert times == list(range(299, 99, -1))


def test_a_clock_that_restarts_leaves_the_steps_in_order(tmp_path):
    with write(tmp_path / "log.mcap", [5, 6, 0, 1, math.nan, -3, -2]).open("rb") as file:
        times = [message.log_time / 1e9 for *_, message in make_reader(file).iter_messages()]
    assert times == pytest.approx([5, 6, 6.1, 7.1, 7.2, 7.3, 8.3])


@pytest.mark.parametrize(
    "end", ["", "1 / 0", "os._exit(0)", "os.kill(os.getpid(), signal.SIGKILL)"]
)
def test_a_log_that_is_never_closed_has_every_step(tmp_path, end):
    program(tmp_path / "log.mcap", after=end)
    assert len(stamps(tmp_path / "log.mcap")) == 500


def test_a_full_disk_raises_at_the_first_step_that_is_lost(tmp_path):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    result = program(tmp_path / "log.mcap", before=limit)
    assert "ends early: [Errno 27] File too large" in result.stderr
    assert 0 < len(result.stdout.split()) == len(stamps(tmp_path / "log.mcap")) < 500


def test_a_stalled_disk_neither_blocks_nor_loses(tmp_path, monkeypatch):
    disk, add = threading.Event(), mcap_file.McapFile.add
    monkeypatch.setattr(mcap_file.McapFile, "add", lambda *args: disk.wait() and add(*args))
    with Log(tmp_path / "log.mcap", ROBOT) as log:
        for stamp in range(3):
            log.write({"x": [0, 0, 0]}, [0], cost=0, stamp=stamp)
        disk.set()
    assert stamps(tmp_path / "log.mcap") == [0, 1, 2]
    with pytest.raises(ForestallError, match="is closed"):
        log.write({"x": [0, 0, 0]}, [0], cost=0)


def test_after_a_power_cut_the_steps_before_the_zeros_are_read(whole, tmp_path, caplog):
    cut = len(whole) // 2
    (path := tmp_path / "cut.mcap").write_bytes(whole[:cut] + bytes(100_000))
    count = len(stamps(path))
    assert len(row_starts(whole[:cut])) - count in (0, 1)
    assert f"any after step {count} are lost" in caplog.text


def test_a_hole_costs_only_its_own_steps_which_are_named(whole, tmp_path, caplog):
    starts = row_starts(whole)
    first, last = starts[40] + 20, starts[42] + 20
    (path := tmp_path / "hole.mcap").write_bytes(whole[:first] + bytes(last - first) + whole[last:])
    assert len(stamps(path)) == 117
    assert "lost 3 of its steps (number 41 to 43)" in caplog.text


def test_no_flipped_bit_costs_more_than_a_step_or_loses_one_silently(whole, tmp_path, caplog):
    rng, path = random.Random(0), tmp_path / "flipped.mcap"
    starts = row_starts(whole)
    framing = [*range(starts[0] - 80, starts[0]), *range(starts[29] - 31, starts[29] + 3)]
    for place in (*framing, starts[-1], *rng.sample(range(starts[0], len(whole)), 60)):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        caplog.clear()
        count = len(stamps(path))
        assert count == 120 or (count == 119 and "lost 1 of its steps" in caplog.text), place


def test_a_changed_digit_is_not_taken_for_data(tmp_path, caplog):
    path = write(tmp_path / "log.mcap", range(5))
    path.write_bytes(path.read_bytes().replace(b"[3.0, 0.25", b"[3.0, 0.35"))
    assert stamps(path) == [0, 1, 2, 4]
    assert "(number 4)" in caplog.text


def test_a_log_that_another_tool_has_compressed_reads_the_same(tmp_path, caplog):
    with write(tmp_path / "a.mcap", range(50)).open("rb") as file:
        reader, writer = make_reader(file), Writer(str(tmp_path / "b.mcap"), chunk_size=2000)
        writer.start()
        channel = writer.register_channel("/step", "json", 0)
        for *_, message in reader.iter_messages():
            writer.add_message(channel, message.log_time, message.data, message.publish_time)
        writer.add_metadata("forestall", next(reader.iter_metadata()).metadata)
        writer.finish()
    assert stamps(tmp_path / "b.mcap") == list(range(50))
    assert not caplog.records
