import re

import pytest

from tests.support.servers import run_command


def answers_and_intervals(report):
    """Each question's count of answers, and how many intervals hold. Every question with an answer must have one."""
    rows = re.findall(r"^Q\S+ +(\d+)(.*)", report, re.MULTILINE)
    counts = [int(count) for count, _ in rows]
    assert [" to " in rest for _, rest in rows] == [count > 0 for count in counts], report
    held, intervals = map(int, re.search(r"(\d+) of (\d+) intervals", report).groups())
    assert intervals == len(counts) - counts.count(0)
    return counts, held


@pytest.mark.full
def test_twin2k_is_fielded_end_to_end(shared, database_url, request):
    redis_url = database_url.startswith("postgresql") and request.getfixturevalue("redis_server").url
    arguments = ("replay", shared / "data/twin2k", "--predictions", "gpt-4.1-mini.full", "--budget", 1000)
    result = run_command(*arguments, database_url=database_url, redis_url=redis_url)
    assert result.returncode == 0, result.stderr
    assert "Spent 1000 of 1000 on 1000 answers, 1000 of them paired" in result.stdout
    counts, held = answers_and_intervals(result.stdout)
    # The draw is random, and the rarest questions expect nine answers, so once in a while one gets none.
    assert (len(counts), sum(counts)) == (68, 1000)
    assert counts.count(0) <= 1
    assert held >= 56


def test_a_replay_names_the_questions_that_got_no_answer(shared):
    result = run_command("replay", shared / "data/twin2k", "--budget", 30)
    counts, _ = answers_and_intervals(result.stdout)
    assert counts.count(0) >= 38
    assert "These questions got no answer, so they have no interval: " in result.stdout


@pytest.mark.full
def test_the_demo_says_that_it_is_simulated_and_leaves_no_files(tmp_path):
    result = run_command("demo", "--exit", "--port", 0, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "simulated" in result.stdout
    assert "Spent 600 of 600" in result.stdout
    assert "240 completes" in result.stdout
    assert re.search(r"improve: Lower fares +240 .* to ", result.stdout)
    assert list(tmp_path.iterdir()) == []
