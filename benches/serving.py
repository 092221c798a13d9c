"""Measures the running service, with its private Postgres. Needs wrk.

serving.py RISKBAND [authzen] [entities] [replay] [pages]
"""

import json
import statistics
import subprocess
import sys
import time
import urllib.request
from typing import Any

from service import KEY, ROOT, Service, running

MILLION = 1_000_000
DEFINITION = {
    "attributes": {
        "subject.team": {"type": "category"},
        "subject.clearance": {"type": "number"},
        "resource.team": {"type": "category"},
        "resource.level": {"type": "number"},
        "action.name": {"type": "category"},
    },
    "bands": [{"name": "allow"}, {"name": "deny"}],
    "resource_types": ["document"],
}
SOURCE = "when subject.team == resource.team && subject.clearance >= resource.level then allow otherwise deny"


def user(number: int) -> dict[str, Any]:
    return {"team": f"team-{number % 3}", "clearance": number % 7}


def document(number: int) -> dict[str, Any]:
    return {"team": f"team-{number % 2}", "level": number % 5}


def native(number: int) -> dict[str, Any]:
    subject, resource = {"id": f"u{number}", **user(number)}, {"id": f"d{number}", **document(number)}
    return {"attributes": {"subject": subject, "action": {"name": "read"}, "resource": resource}}


def authzen(service: Service) -> None:
    """The same requests: natively with their attributes, and through AuthZEN with ids alone."""
    sides = ("subject", "user", "u", user), ("resource", "document", "d", document)
    stored = [
        {"type": kind, "id": f"{mark}{n}", "properties": own(n)} for _, kind, mark, own in sides for n in range(10_000)
    ]
    service.call("POST", "/v1/entities", stored)
    numbers = range(0, 10_000, 11)
    by_id = [
        {side: {"type": kind, "id": f"{mark}{n}"} for side, kind, mark, _ in sides} | {"action": {"name": "read"}}
        for n in numbers
    ]
    routes = ("/v1/policies/p/decisions", [native(n) for n in numbers]), ("/access/v1/evaluation", by_id)
    for pair in zip(*(bodies[:100] for _, bodies in routes), strict=True):
        one, other = (service.call("POST", path, body) for (path, _), body in zip(routes, pair, strict=True))
        assert (one["effect"] == "allow") == other["decision"]
    rates = [[service.load(path, bodies).rate for path, bodies in routes] for _ in range(3)]
    own, standard = (statistics.median(column) for column in zip(*rates, strict=True))
    print(f"native {own:.0f}/s, AuthZEN {standard:.0f}/s: {standard / own:.0%}")


def entities(service: Service) -> None:
    more = {"roles": ["editor", "viewer"], "site": "oslo"}
    all = (
        {"type": "user", "id": f"u{n}", "properties": user(n) | more | {"email": f"u{n}@example.com"}}
        for n in range(MILLION)
    )
    body, started = "\n".join(map(json.dumps, all)).encode(), time.perf_counter()
    assert service.call("POST", "/v1/entities", body)["changed"] == MILLION
    loaded = time.perf_counter()
    service.call("PUT", "/v1/entities/user/u7", {"properties": user(8)})
    changed = 1000 * (time.perf_counter() - loaded)
    print(f"a million entities: {loaded - started:.1f} s, {service.mib()} MiB; one more: {changed:.0f} ms")


def replay(service: Service) -> None:
    for first in range(0, MILLION, 1_000):
        service.call("POST", "/v1/policies/p/decisions/batch", {"requests": [native(first + n) for n in range(1_000)]})
    service.call("POST", "/v1/policies/p/versions", {"source": SOURCE.replace(">=", ">")})
    started, job = time.perf_counter(), service.call("POST", "/v1/policies/p/versions/2/replays", {})
    while not job["finished_at"]:
        time.sleep(0.05)
        job = service.call("GET", f"/v1/jobs/{job['id']}")
    result = job["result"]
    print(
        f"replay: {result['decisions']} decisions, {result['changed']} changed, {time.perf_counter() - started:.1f} s"
    )


def pages(service: Service) -> None:
    """Ten million decisions, of which one in a million is odd in every way, and 100,000 verdicts."""
    for first in range(0, 10 * MILLION, 1_000):
        batch = [native((first + n) % 5_000) | {"reference": f"r{first + n}"} for n in range(1_000)]
        if first % MILLION == 0:
            batch[-1] = {"attributes": {}}
        service.call("POST", "/v1/policies/p/decisions/batch", {"requests": batch})
    service.call("PUT", "/v1/purpose-models/m", (ROOT / "examples/physician.yaml").read_bytes())
    cases = [
        {"case": n, "steps": [{"state": "clear", "action": "send", "actor": f"u{n % 900}"}]} for n in range(100_000)
    ]
    audit = service.call(
        "POST", "/v1/purpose-models/m/audit", {"rule": {"only_for": ["treatment"]}, "behaviours": cases}
    )["audit"]
    # Autovacuum does this within minutes.
    subprocess.run(
        ["psql", "-qh", service.folder / "data/postgres", "-Uriskband", "-c", "vacuum analyze", "postgres"], check=True
    )
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
    browser.addheaders = [("Authorization", f"Bearer {KEY}")]
    browser.open(service.url + "/console/sign-in", f"key={KEY}".encode())
    decisions = (
        "policy=p subject=u7 subject=x effect=deny effect=mitigate band=1 band=x version=9 reason=missing_attribute"
    )
    decisions += " reason=policy reference=r5000000 reference=x to=2020-01-01 subject=u7&effect=mitigate"
    verdicts = f"audit={audit} status=open&new=true status=confirmed kind=misuse actor=u7 actor=x case=7"
    verdicts += " outcome=clear new=false"
    searches = [f"decisions?{own}" for own in decisions.split()] + [f"verdicts?{own}" for own in verdicts.split()]
    shared = [*searches, "policies", "policies/p", "policies/p/versions/1", "reviews", "audits", f"audits/{audit}"]
    paths = [f"/{door}/{own}" for door in ("v1", "console") for own in [*shared, "verdicts/7", "jobs", "keys"]]
    times = {}
    for path in ["/", "/?span=month", "/v1/changes", "/v1/trails", "/v1/catalogues", "/v1/purpose-models", *paths]:
        took = []
        for _ in range(3):
            started = time.perf_counter()
            browser.open(service.url + path).read()
            took.append(1000 * (time.perf_counter() - started))
        times[path] = statistics.median(took)
    print(f"{len(times)} pages and lists, median {statistics.median(times.values()):.0f} ms; the slowest:")
    for path in sorted(times, key=lambda path: -times[path])[:8]:
        print(f"  {times[path]:.0f} ms {path}")


if __name__ == "__main__":
    for part in authzen, entities, replay, pages:
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            with running(sys.argv[1]) as own:
                own.serve("p", DEFINITION, {"source": SOURCE})
                part(own)
