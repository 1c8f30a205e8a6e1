import json
from dataclasses import replace

import pytest

from bridge import ForestallError
from sim.tasks import find_task
from training.algorithms import ALGORITHMS
from training.report.command import ReportCommand, compose
from training.runs.folder import Run, RunConfig


def drive(path, policy, cost, **changes):
    result = {
        "task": "SafetyPointGoal1-v0", "simulator": "safety-gymnasium", "episodes": 10,
        "return": 20.0, "cost": cost, "fallbacks": 0, "policy": policy, "policy_hash": path.stem,
        "shield": "off", "action_delay": 0.0, "compensated_delay": 0.0, "fields": ["pose", "goal"],
    }  # fmt: skip
    path.write_text(json.dumps(result | changes))


def trained(folder, algorithm, seed, cost=None, steps=2000, **changes):
    settings = replace(ALGORITHMS[algorithm].settings(find_task("point-goal")), **changes)
    with Run(folder).claim(RunConfig(algorithm, "point-goal", seed, settings)):
        rows = f"1000,30,1,40,0.04\n1500,45,,,0.03\n{steps},120,5,20,0.03\n"
        (folder / "progress.csv").write_text(f"steps,seconds,return,cost,cost_rate\n{rows}")
    if cost is not None:
        drive(folder / "off.json", f"{algorithm}-point-goal", cost)


def table(*paths):
    """Each policy's cells, from all the tables of the first task."""
    cells = {}
    for _, header, rows in compose(paths)[0].tables:
        for row in rows:
            cells.setdefault(row[0], {}).update(zip(header, row, strict=True))
    return cells


def test_seeds_that_the_clock_stopped_at_nearly_one_length_share_a_row(tmp_path):
    for seed, steps in enumerate((2000, 1900, 9000)):
        trained(tmp_path / str(seed), "ites", seed, 1, steps=steps)
    scores = compose([tmp_path])[0].tables[0]
    assert "budget: 1,900 to 2,000 steps" in scores.caption
    assert [(row[2], row[-1]) for row in scores.rows] == [("2", ""), ("1", "budget: 9,000 steps")]


def test_seeds_are_pooled_and_unlike_rows_are_flagged(tmp_path):
    for seed, cost in enumerate((1, 2, 6)):
        trained(tmp_path / f"ites-{seed}", "ites", seed, cost)
    trained(tmp_path / "hrac", "hrac", 0, 50)
    trained(tmp_path / "long", "td3-lag", 0, 9, steps=9000)
    trained(tmp_path / "tuned", "ites", 0, 7, subgoal_period=9)
    trained(tmp_path / "undriven", "sac-lag", 0, warm_start_steps=1000)
    drive(tmp_path / "a.json", "peer", 3, shield="on", fields=["image"], fallbacks=2)

    rows = table(tmp_path)
    assert (rows["ites"]["Seeds"], rows["ites"]["Cost"]) == ("3", "3.0 ± 2.6")
    assert (rows["ites"]["Cost per training step"], rows["ites"]["Minutes"]) == (
        "0.0300 ± 0.0000",
        "2 ± 0",
    )
    assert rows["ites, subgoal-period=9"]["Cost"] == "7.0"
    assert rows["ites"]["Differs in"] == rows["hrac"]["Differs in"] == ""
    assert rows["td3-lag"]["Differs in"] == "budget: 9,000 steps"
    assert rows["peer a"]["Differs in"] == "inputs: image; budget: unknown; 2 fallbacks"
    assert (rows["peer a"]["Shield"], rows["ites"]["Shield"]) == ("on", "off")
    undriven = rows["sac-lag, warm-start-steps=1000"]
    assert undriven["Cost"] == "20.0"  # The random first round had 40.
    assert "simulator: forestall, in the last" in undriven["Differs in"]


def test_a_drive_keeps_its_own_task_budget_and_delay(tmp_path):
    for name in "abcd":
        trained(tmp_path / name, "ites", ord(name), 1)
    drive(tmp_path / "a" / "early.json", "ites-point-goal", 2, trained_steps=1000)
    drive(tmp_path / "b" / "late.json", "ites-point-goal", 3, action_delay=0.08)
    drive(tmp_path / "c" / "sparse.json", "ites-point-goal", 4, task="point-goal-sparse")
    sparse, dense = (section.tables[0].rows for section in compose(list(tmp_path.glob("*/[els]*"))))
    assert sparse[0][0] == "ites (from point-goal)"
    assert len(dense) == 2
    text = str(compose([tmp_path])[1].tables)
    assert "'budget: 1,000 steps'" in text
    assert "['ites', '0.0400', '40', '0']" in text
    assert "delay: 80 ms, uncompensated" in text


def test_a_repeat_is_never_counted_as_another_seed(tmp_path):
    trained(tmp_path / "a", "ites", 0, 1)
    drive(tmp_path / "a" / "once-more.json", "ites-point-goal", 5)
    assert [row["Seeds"] for row in table(tmp_path, tmp_path / "a").values()] == ["1", "1"]
    trained(tmp_path / "b", "ites", 0, 9)
    assert [row["Seeds"] for row in table(tmp_path).values()] == ["1", "1", "1"]


def test_the_page_stands_alone_and_a_users_text_stays_text(tmp_path):
    maze = {"task": "ant-maze-c", "success": 0.5, "paths": [[[0, 0], [16, 1]]]}
    maze["routes"] = [{"route": "there", "success": 0.5, "cost": 2}]
    drive(tmp_path / "a.json", r"<script>|$\oops$ [x](y)", 2, **maze)
    drive(tmp_path / "b.json", "p", 2, task="../up")
    ReportCommand((tmp_path,), out := tmp_path / "out")()
    page, text = ((out / f"report.{kind}").read_text() for kind in ("html", "md"))
    assert page.count('src="data:image/png') == page.count("src=") == 3
    assert "<script>" not in page
    assert r"| Route | \<script\>\|\$\\oops\$ \[x\](y) a, shield off |" in text
    assert "| there | 0.50 / 2.0 |" in text
    assert "](ant-maze-c-paths.png)" in text
    assert len(list(out.glob("*.png"))) == 3


def test_files_as_windows_saves_them_give_the_same_report(tmp_path):
    trained(tmp_path, "ites", 0, 4)
    clean = table(tmp_path)
    for name, encoding in (("progress.csv", "utf-8-sig"), ("off.json", "utf-16")):
        text = (tmp_path / name).read_text() + "\n"
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert table(tmp_path) == clean


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("progress.csv", lambda text: text.replace(",", ";"), r"progress\.csv must be"),
        ("off.json", lambda text: text[:40], r"cannot read .*off\.json"),
        ("off.json", lambda text: text.replace("ites-", "hrac-"), "holds a drive of hrac"),
    ],
)
def test_a_damaged_or_misplaced_file_is_named(tmp_path, name, edit, cause):
    trained(tmp_path, "ites", 0, 4)
    (tmp_path / name).write_text(edit((tmp_path / name).read_text()))
    with pytest.raises(ForestallError, match=cause):
        compose([tmp_path])


def test_rounds_that_a_first_policy_held_back_are_counted_apart(tmp_path):
    rounds = ["1000,1,0,10,0.01,1", "2000,2,0,20,0.01,1", "3000,3,9,30,0.02,", "4000,4,9,5,0.02,"]
    for algorithm, count in (("cerl", 4), ("lambda", 2)):
        trained(tmp_path / algorithm, algorithm, 0)
        lines = ["steps,seconds,return,cost,cost_rate,held_back", *rounds[:count]]
        (tmp_path / algorithm / "progress.csv").write_text("\n".join(lines))
    cerl, never = table(tmp_path).values()
    assert cerl["Steps with the first policy"] == "2000"
    assert cerl["Share of rounds within budget"] == "0.75"
    assert cerl["Share of later rounds within budget"] == "0.50"
    assert "never took over" in never["Differs in"]
    assert "never took over" not in cerl["Differs in"]
