"""Measures the running service, with its private Postgres. Needs wrk.

serving.py RISKBAND [authzen] [entities] [replay] [pages]
"""

import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

KEY = "a-key-for-the-benchmark-only"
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


@dataclass
class Service:
    url: str
    pid: int
    folder: Path

    def call(self, method: str, path: str, body: Any = None) -> Any:
        data = body if isinstance(body, bytes) or body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
        with urllib.request.urlopen(urllib.request.Request(self.url + path, data, headers, method=method)) as answer:
            return json.load(answer)

    def peak_mib(self) -> int:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) // 1024

    def load(self, path: str, bodies: list[Any], seconds: int = 8) -> float:
        """Requests a second at 64 connections, which take the bodies in turn."""
        texts = ", ".join(f"[==[{json.dumps(body)}]==]" for body in bodies)
        script = self.folder / "load.lua"
        script.write_text(f"""
            wrk.headers["Authorization"], wrk.headers["Content-Type"] = "Bearer {KEY}", "application/json"
            local all, turn = {{{texts}}}, 0
            function init() for index, body in ipairs(all) do all[index] = wrk.format("POST", nil, nil, body) end end
            function request() turn = turn % #all + 1; return all[turn] end""")
        command = ["wrk", "-t1", "-c64", f"-d{seconds}s", "-s", str(script), self.url + path]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "Non-2xx" not in output, output
        return float(re.findall(r"Requests/sec:\s*([\d.]+)", output)[0])


@contextmanager
def running(riskband: str) -> Iterator[Service]:
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    command = [riskband, "serve", "--listen", "127.0.0.1:0", "--data-dir", str(folder / "data")]
    settings = {"PATH": "/usr/bin:/bin", "RISKBAND_ADMIN_KEY": KEY, "RISKBAND_LOG": "warn,sqlx=error"}
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            service = Service(process.stdout.readline().split()[-1], process.pid, folder)
            service.call("PUT", "/v1/policies/p", DEFINITION)
            service.call("POST", "/v1/policies/p/versions", {"source": SOURCE})
            service.call("PUT", "/v1/policies/p/active", {"version": 1})
            yield service
        finally:
            process.terminate()
    shutil.rmtree(folder)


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
    rates = [[service.load(path, bodies) for path, bodies in routes] for _ in range(3)]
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
    print(f"a million entities: {loaded - started:.1f} s, {service.peak_mib()} MiB; one more: {changed:.0f} ms")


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
        service.call(
            "POST",
            "/v1/policies/p/decisions/batch",
            {"requests": batch + [{"attributes": {}}] * (first % MILLION == 0)},
        )
    service.call("PUT", "/v1/purpose-models/m", (Path(__file__).parent.parent / "examples/physician.yaml").read_bytes())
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
    verdicts = f"audit={audit} status=open&new=true status=confirmed kind=misuse actor=u7 actor=x case=7 outcome=clear new=false"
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
                part(own)
