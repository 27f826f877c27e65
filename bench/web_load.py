"""HTTP servers for the web benchmark, and load on them from wrk."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from serving import Failure

START_PATIENCE_S = 120
SCRIPT = """
local requests, last = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    local headers = {["Content-Type"] = "application/json"}
    requests[#requests + 1] = wrk.format("POST", nil, headers, body)
  end
end
function request()
  last = last % #requests + 1
  return requests[last]
end
"""
NGINX = """
daemon off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
  access_log off;
  keepalive_requests 1000000000;
  client_body_temp_path body; proxy_temp_path body; fastcgi_temp_path body;
  uwsgi_temp_path body; scgi_temp_path body;
  server {{ listen 127.0.0.1:{port}; default_type application/json; return 200 '{reply}'; }}
}}
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return int(holder.getsockname()[1])


def post(port: int, path: str, body: str) -> Any:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=START_PATIENCE_S)) as to:
        to.request("POST", path, body.encode(), {"Content-Type": "application/json"})
        response = to.getresponse()
        if response.status != 200:
            raise Failure(f"{path} answered {response.status}: {response.read()!r}")
        return json.load(response)


@contextmanager
def listening(command: Sequence[str], port: int, **variables: str) -> Iterator[int]:
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            give_up = time.monotonic() + START_PATIENCE_S
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if process.poll() is not None or time.monotonic() > give_up:
                    raise Failure(f"the peer did not start: {' '.join(command)}")
                time.sleep(0.05)
            yield port
        finally:
            process.terminate()


@contextmanager
def nginx(folder: Path, reply: str) -> Iterator[int]:
    """One worker, as Sluice has one loop."""
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX.format(port=port, reply=reply))
    with listening([nginx_program(), "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"], port):
        yield port


def nginx_program() -> str:
    return shutil.which("nginx") or "/usr/sbin/nginx"


@contextmanager
def fastapi(settings: dict[str, Any], workers: int) -> Iterator[int]:
    port = free_port()
    flags = [f"--port={port}", f"--workers={workers}", f"--app-dir={Path(__file__).parent}"]
    quiet = ["--log-level=error", "--no-access-log"]
    command = [sys.executable, "-m", "uvicorn", "web_peer:app", *flags, *quiet]
    with listening(command, port, WEB_PEER=json.dumps(settings), TOKENIZERS_PARALLELISM="false"):
        yield port


def wrk(port: int, path: str, bodies: Path, connections: int, seconds: int) -> float:
    """Requests per second, each with the next line of `bodies`."""
    script = bodies.with_suffix(".lua")
    script.write_text(SCRIPT)
    flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", f"-s{script}"]
    url = f"http://127.0.0.1:{port}{path}"
    out = subprocess.check_output(["wrk", *flags, url, "--", bodies], text=True)
    if "Non-2xx" in out or "Socket errors" in out:
        raise Failure(f"some requests failed, so the figures would be void:\n{out}")
    # What wrk left open must not run into the next turn.
    post(port, path, bodies.read_text().partition("\n")[0])
    time.sleep(0.5)
    return float(re.findall(r"Requests/sec:\s*([\d.]+)", out)[0])
