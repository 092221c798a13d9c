"""Decisions under load, beside Open Policy Agent. Needs wrk, and opa on the PATH.

decisions.py RISKBAND [opa] [batches] [busy] [replicas] [steady]
"""

import json
import math
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError

from service import ROOT, Load, Service, running

ROUTE = "/v1/policies/mls/decisions"
LEVELS = [{"sl": sl, "ol": ol} for sl in range(10) for ol in range(10)]
REQUESTS = [{"attributes": levels} for levels in LEVELS]
DEFINITION, VERSION = ((ROOT / f"policies/fuzzy-mls/{name}.yaml").read_bytes() for name in ("definition", "version"))


def band(sl: int, ol: int) -> int:
    temptation = 10 ** (ol - sl) / (11 - ol)
    return min(max(math.floor(math.log10(10**ol / (1 + math.exp(-3 * (temptation - 4))))), 0), 9)


def cpu_seconds(pid: int) -> float:
    """Of the process and all below it, which for Riskband includes Postgres."""
    process = Path(f"/proc/{pid}")
    ticks = sum(map(int, (process / "stat").read_text().rsplit(")")[-1].split()[11:15]))
    children = [int(child) for own in process.glob("task/*/children") for child in own.read_text().split()]
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


@contextmanager
def running_opa(folder: Path) -> Iterator[Service]:
    """Rego has no exp, so OPA gets its best case: a table of the answers."""
    (folder / "table.json").write_text(json.dumps({"bands": [[band(sl, ol) for ol in range(10)] for sl in range(10)]}))
    (folder / "mls.rego").write_text("package mls\n\nband := data.bands[input.sl][input.ol]\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = f"opa run --server --addr {address} --skip-version-check --log-level error"
    command += " --set decision_logs.console=true table.json mls.rego"
    with (folder / "opa.log").open("w") as log:
        process = subprocess.Popen(command.split(), cwd=folder, env=os.environ | {"GOGC": "800"}, stderr=log)
        try:
            time.sleep(2)
            yield Service(f"http://{address}", process.pid, folder)
        finally:
            process.terminate()
            process.wait()


def opa(service: Service) -> None:
    with running_opa(service.folder) as peer:
        for levels in LEVELS:
            ours = service.call("POST", ROUTE, {"attributes": levels})["band"]
            assert ours == peer.call("POST", "/v0/data/mls/band", levels) == band(**levels), levels

        def measure(side: Service) -> tuple[float, ...]:
            os.sync()  # Writing back one side's log must not fall into the other's turn.
            before = cpu_seconds(side.pid)
            load = side.load(ROUTE, REQUESTS) if side is service else side.load("/v0/data/mls/band", LEVELS)
            spent = cpu_seconds(side.pid) - before
            return load.rate, load.p50_ms, load.p99_ms, 1e6 * spent / load.requests, side.mib()

        rounds = [(measure(service), measure(peer)) for _ in range(3)]
        assert (service.folder / "opa.log").stat().st_size > 1_000_000, "OPA logged nothing"
    print("          a second  p50 ms  p99 ms  CPU µs  peak MiB")
    for name, runs in zip(("Riskband", "OPA"), zip(*rounds, strict=True), strict=True):
        medians = (statistics.median(column) for column in zip(*runs, strict=True))
        print("{:9} {:8.0f} {:7.2f} {:7.2f} {:7.0f} {:9.0f}".format(name, *medians))


def batches(service: Service) -> None:
    rate = statistics.median(service.load(f"{ROUTE}/batch", [{"requests": REQUESTS}], 5).rate for _ in range(3))
    print(f"batches of {len(REQUESTS)}: {rate * len(REQUESTS):.0f} decisions a second, {service.mib()} MiB")


def busy(service: Service) -> None:
    """p99 at about a quarter of full load, without and with an inference that would take an hour."""
    full = service.load(ROUTE, REQUESTS, 4).rate
    pause = round(64_000 / (full / 4) - 1)
    service.call("PUT", "/v1/policies/t", DEFINITION)
    unlearnable = "".join(f"{own['sl']},{own['ol']},{row * row % 7}\n" for row, own in enumerate(LEVELS))
    service.call("POST", "/v1/policies/t/examples", f"sl,ol,band\n{unlearnable}".encode())

    def measure(settings: object) -> Load:
        job = None if settings is None else service.call("POST", "/v1/policies/t/inferences", settings)
        time.sleep(1)
        load = service.load(ROUTE, REQUESTS, 4, pause)
        if job:
            assert service.call("GET", f"/v1/jobs/{job['id']}")["state"] == "running"
            service.call("POST", f"/v1/jobs/{job['id']}/cancel")
        return load

    kinds = {"calm": None, "the default search": {"seconds": 3_600}, "paper": {"preset": "paper", "seconds": 3_600}}
    rounds = [[measure(settings) for settings in kinds.values()] for _ in range(3)]
    for name, loads in zip(kinds, zip(*rounds, strict=True), strict=True):
        rate, p99 = statistics.median(own.rate for own in loads), statistics.median(own.p99_ms for own in loads)
        print(f"{name}: {rate / full:.0%} of full load, p99 {p99:.2f} ms")


def replicas(service: Service) -> None:
    """How long a change takes to hold on a second replica, from just before it is asked for."""

    def answer(key: str) -> int | None:
        try:
            return int(other.call("POST", ROUTE, REQUESTS[0], key)["version"])
        except HTTPError:
            return None

    def wait(method: str, path: str, body: object, key: str, wanted: int | None) -> float:
        started = time.perf_counter()
        service.call(method, path, body)
        while answer(key) != wanted:
            assert time.perf_counter() - started < 10
        return 1000 * (time.perf_counter() - started)

    url, times = f"postgres:///postgres?user=riskband&host={service.folder}/data/postgres", []
    with running(sys.argv[1], DATABASE_URL=url) as other:
        time.sleep(1)
        for _ in range(50):
            key = service.call("POST", "/v1/keys", {"name": "k", "roles": ["decide"]})
            version = service.call("POST", "/v1/policies/mls/versions", VERSION)["version"]
            activation = wait("PUT", "/v1/policies/mls/active", {"version": version}, key["key"], version)
            times.append((activation, wait("DELETE", f"/v1/keys/{key['id']}", None, key["key"], None)))
    print("the slowest of 50: activation {:.0f} ms, revocation {:.0f} ms".format(*map(max, zip(*times, strict=True))))


def steady(service: Service) -> None:
    """Memory over ten minutes of full load, with a new version activated every second."""
    sizes = []
    with ThreadPoolExecutor() as pool:
        load = pool.submit(service.load, ROUTE, REQUESTS, 600)
        while not load.done():
            version = service.call("POST", "/v1/policies/mls/versions", VERSION)["version"]
            service.call("PUT", "/v1/policies/mls/active", {"version": version})
            sizes.append(service.mib("VmRSS"))
            time.sleep(1 - time.time() % 1)
    print(f"{load.result().requests} decisions, p99 {load.result().p99_ms:.1f} ms, {len(sizes)} activations")
    print(f"peak {service.mib()} MiB; minute by minute:", *sizes[59::60], sizes[-1])


if __name__ == "__main__":
    for part in opa, batches, busy, replicas, steady:
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            with running(sys.argv[1]) as own:
                own.serve("mls", DEFINITION, VERSION)
                part(own)
