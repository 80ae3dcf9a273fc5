import json
from functools import partial

from tests.support.servers import free_port, run_command
from tests.support.studies import command


def test_from_a_spreadsheet_to_a_data_file(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = partial(command, local)
    (tmp_path / "q.csv").write_text("id,text,options\nfare,Too high?,No|Yes\nwhy,Why?,\n")
    (tmp_path / "a.csv").write_text("id,region,fare\nr1,[red]North,Yes\nr2,South,No\nr3,South,Yes\n,South,No\n")
    (tmp_path / "rejected.csv").write_text("PROLIFIC_PID\nr3\n")
    assert "Skipped why" in run(
        "create q.csv --id transit --budget 10 --attribute region --hosted --set per_respondent=2"
    )
    assert "Dry run" in run("import transit answers a.csv --dry-run")
    assert "Left out row 5: it has no id" in run("import transit answers a.csv")
    assert "Excluded 1" in run("exclude transit --file rejected.csv --refund")
    assert "2 of 20 spent" in run("budget transit 20")
    assert "paused" in run("pause transit")
    for line in (
        "weights transit fare=2",
        "costs transit fare=0.5",
        "set transit llm_budget.calls=5",
        "resume transit",
        "keys transit --new field",
    ):
        run(line)
    assert json.loads(run("status transit --json"))["units"][0]["weight"] == 2
    assert "1.500" in run("estimates transit")
    run("export transit answers-wide.csv")
    assert (tmp_path / "transit-answers-wide.csv").read_text("utf-8-sig").splitlines()[1:] == [
        "r1,,[red]North,2,1,1",
        "r2,,South,1,1,1",
    ]
    run("erase transit r1 --yes")
    run("delete transit --yes")
    assert "transit" not in run("studies")


def test_errors_are_one_line():
    result = run_command("studies", url=f"http://127.0.0.1:{free_port()}", admin_key="key")
    assert (result.returncode, result.stderr.count("\n"), "is it running?" in result.stderr) == (1, 1, True)
