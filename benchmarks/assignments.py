"""next-assignment against /healthz, with workers running: python -m benchmarks.assignments [sqlite|postgresql]"""

from benchmarks.support import DATABASES, assignment_load, deployed, health_load

for database in DATABASES:
    with deployed(database) as service:
        api = service.api
        health = health_load(api)
        print(f"{database}\n  /healthz: {health}")
        rates = {}
        for questions, connections in ((68, 1), (68, 64), (1000, 64)):
            study = service.create(questions)
            load = assignment_load(api, study.create_key("field"), study.id, connections=connections)
            rates[questions] = load.rate
            print(f"  {questions} questions, {connections} at once: {load}; {load.rate / health.rate:.2f} of /healthz")
            study.delete("")
        print(f"  1,000 questions run at {rates[1000] / rates[68]:.2f} of the rate of 68")
        study = service.create(per_respondent=15)
        load = assignment_load(api, study.create_key("field"), study.id)
        print(f"  15 units from 68: {load}; {load.rate / health.rate:.2f} of /healthz")
        study.delete("")
