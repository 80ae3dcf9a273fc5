"""Routing and a panel, end to end on CES with two real models, on a sample too small to say anything of accuracy.

python -m benchmarks.real_models CES_FOLDER SMALL_MODEL_URL LARGE_MODEL_URL   (llama.cpp servers, ending in /v1)
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from fieldwise.imports.datasets import Dataset
from fieldwise.routing.supervision import said
from tests.support.servers import ADMIN_KEY, Fieldwise, run_command
from tests.support.studies import ask, settled

ces, urls = Path(sys.argv[1]).resolve(), dict(zip(("small", "large"), sys.argv[2:], strict=True))
data = Dataset(ces)

with tempfile.TemporaryDirectory() as folder:
    (Path(folder) / "fieldwise.toml").write_text(
        "".join(
            f'[models.{name}]\nprovider = "llama.cpp"\nmodel = "{name}"\nbase_url = "{url}"\n'
            f"input_price = {price}\nconcurrency = 1\n"
            for (name, url), price in zip(urls.items(), (0.135, 0.36), strict=True)
        )
    )
    with Fieldwise(folder, "serve") as server:

        def run(line):
            result = run_command(*line.split(), cwd=folder, url=server.url, admin_key=ADMIN_KEY)
            print(f"$ fieldwise {line}\n{result.stdout}{result.stderr}", flush=True)
            result.check_returncode()

        run(f"router collect {ces} --out supervision --model small --model large --requests 12 --yes")
        run("router train supervision --name ces --objective accuracy")
        questions = data.json("questions.json")[:2]
        study = server.client.create_study(
            {
                "id": "routed",
                "budget": 6,
                "model": "router:ces",
                "attributes": data.attribute_names,
                "questions": questions,
            }
        )
        for person in range(6):
            answers = dict(zip((each.id for each in data.questions), data.answers[person], strict=True))
            history = [said(each, answers[each.id]) for each in data.questions[2:]]
            ask(study, person, answers.get, data.attributes[person], history=history)
        settled(study, 300)
        run("status routed")
        run("estimates routed")
        short = shutil.copytree(ces, Path(folder) / "short", copy_function=shutil.copyfile)
        protocol = data.json("protocol.json")
        trial = {name: protocol["trials"][0][name][:size] for name, size in (("candidates", 3), ("targets", 2))}
        (short / "protocol.json").write_text(json.dumps(protocol | {"trials": [trial]}))
        run("panel evaluate short --model llm:large --members 6 --share 0.5 --rounds 2 --no-compare")
