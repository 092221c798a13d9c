"""A running Riskband with its private Postgres, and load from wrk."""

import json
import re
import shutil
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

KEY = "a-key-for-the-benchmark-only"
ROOT = Path(__file__).parent.parent


@dataclass
class Load:
    requests: int
    rate: float
    p50_ms: float
    p99_ms: float


@dataclass
class Service:
    url: str
    pid: int
    folder: Path

    def call(self, method: str, path: str, body: Any = None, key: str = KEY) -> Any:
        data = body if isinstance(body, bytes) or body is None else json.dumps(body).encode()
        headers = {
            "Authorization": f"Bearer {key}",
            "Content-Type": "text/plain" if data is body else "application/json",
        }
        with urllib.request.urlopen(urllib.request.Request(self.url + path, data, headers, method=method)) as answer:
            return json.loads(answer.read() or "null")

    def serve(self, policy: str, definition: Any, version: Any) -> None:
        self.call("PUT", f"/v1/policies/{policy}", definition)
        self.call("POST", f"/v1/policies/{policy}/versions", version)
        self.call("PUT", f"/v1/policies/{policy}/active", {"version": 1})

    def mib(self, figure: str = "VmHWM") -> int:
        return int(re.findall(rf"{figure}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) // 1024

    def load(self, path: str, bodies: list[Any], seconds: int = 8, pause_ms: int = 0) -> Load:
        """64 connections take the bodies in turn. Any answer but 2xx is an error."""
        texts = ", ".join(f"[==[{json.dumps(body)}]==]" for body in bodies)
        script = self.folder / "load.lua"
        script.write_text(f"""
            wrk.headers["Authorization"], wrk.headers["Content-Type"] = "Bearer {KEY}", "application/json"
            local all, turn = {{{texts}}}, 0
            function init() for index, body in ipairs(all) do all[index] = wrk.format("POST", nil, nil, body) end end
            function request() turn = turn % #all + 1; return all[turn] end
            if {pause_ms} > 0 then function delay() return {pause_ms} end end
            function done(sum, latency)
                print(sum.requests, sum.duration, latency:percentile(50), latency:percentile(99))
            end""")
        command = ["wrk", "-t1", "-c64", f"-d{seconds}s", "--timeout=30s", "-s", str(script), self.url + path]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "Non-2xx" not in output and "Socket errors" not in output, output
        requests, micros, p50, p99 = map(float, output.split()[-4:])
        return Load(int(requests), 1e6 * requests / micros, p50 / 1000, p99 / 1000)


@contextmanager
def running(riskband: str, **more: str) -> Iterator[Service]:
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    command = [riskband, "serve", "--listen", "127.0.0.1:0", "--data-dir", str(folder / "data")]
    settings = {"PATH": "/usr/bin:/bin", "RISKBAND_ADMIN_KEY": KEY, "RISKBAND_LOG": "warn,sqlx=error"}
    process = subprocess.Popen(command, env=settings | more, stdout=subprocess.PIPE, text=True)
    try:
        assert process.stdout
        yield Service(process.stdout.readline().split()[-1], process.pid, folder)
    finally:
        process.terminate()
        process.wait()
        shutil.rmtree(folder)
