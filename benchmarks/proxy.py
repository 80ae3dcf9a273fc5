"""Posts through Caddy, timed to when it or the service gives up an idle connection: python -m benchmarks.proxy"""

import tempfile
import time
from collections import Counter
from contextlib import ExitStack

import httpx

from tests.support.servers import ADMIN_KEY, Caddy, Fieldwise
from tests.support.studies import at_once, scale

EACH = 15
PAUSES = (5, 75, 120)  # uvicorn's own limit, a common proxy's, and Caddy's

with ExitStack() as stack:
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    api = stack.enter_context(Fieldwise(folder, "serve"))
    study = api.client.create_study({"id": "s", "budget": 10**6, "questions": [scale("a")]})
    # A proxy for each post, so that each has its own idle connection.
    proxies = [stack.enter_context(Caddy(api.port, tempfile.mkdtemp(dir=folder))) for _ in range(EACH * len(PAUSES))]

    def post_twice(number):
        with httpx.Client(base_url=proxies[number].url, headers={"authorization": f"Bearer {ADMIN_KEY}"}) as http:
            time.sleep(number / 20)
            http.post(f"{study.path}/next-assignment", json={"respondent_id": number})
            time.sleep(PAUSES[number // EACH] + (number % EACH - EACH / 2) / 5000)
            return http.post(f"{study.path}/responses", json={"respondent_id": number, "answers": {"a": 1}}).status_code

    print(dict(Counter(at_once(post_twice, range(len(proxies)), len(proxies)))))
