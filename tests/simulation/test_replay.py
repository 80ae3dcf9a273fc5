import re

from tests.support.servers import run_command


def test_twin2k_is_fielded_end_to_end(shared, database_url, request):
    redis_url = database_url.startswith("postgresql") and request.getfixturevalue("redis_server").url
    arguments = ("replay", shared / "data/twin2k", "--predictions", "gpt-4.1-mini.full", "--budget", 1000)
    result = run_command(*arguments, database_url=database_url, redis_url=redis_url)
    assert result.returncode == 0, result.stderr
    assert "Spent 1000 of 1000 on 1000 answers, 1000 of them paired" in result.stdout
    assert len(re.findall(r"^Q\d+.* to ", result.stdout, re.MULTILINE)) == 68
    assert int(re.search(r"(\d+) of 68 intervals", result.stdout)[1]) >= 56


def test_the_demo_says_that_it_is_simulated_and_leaves_no_files(tmp_path):
    result = run_command("demo", "--exit", "--port", 0, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "simulated" in result.stdout
    assert "Spent 600 of 600" in result.stdout
    assert "240 completes" in result.stdout
    assert list(tmp_path.iterdir()) == []
