"""A Hugging Face hub on loopback, with a second server as the storage that it redirects to."""

from __future__ import annotations

import hashlib
import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

REPOSITORY = "acme/tiny"


class Seen(NamedTuple):
    server: str
    method: str
    path: str
    authorization: str | None


def is_large(name: str) -> bool:
    return not name.endswith((".json", ".md"))


def git_sha1(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def etag_of(name: str, data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() if is_large(name) else git_sha1(data)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    hub: MockHub

    def log_message(self, format: str, *args: object) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError):  # a client may hang up on a body that it refuses
            super().handle()

    def begin(self, status: int, headers: Mapping[str, object]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def answer(self, status: int, headers: Mapping[str, object], body: bytes = b"") -> None:
        self.begin(status, {**headers, "Content-Length": len(body)})
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self) -> None:
        self.hub.serve(self)

    do_HEAD = do_GET


class MockHub:
    """`faults` maps a file's name to what sends its body instead; `etags` to a false ETag."""

    def __init__(self) -> None:
        self.commits: dict[str, dict[str, bytes]] = {}
        self.revisions: dict[str, str] = {}
        self.seen: list[Seen] = []
        self.faults: dict[str, Callable[[Handler, bytes], None]] = {}
        self.etags: dict[str, str] = {}
        self.listing: bytes | None = None
        self.token: str | None = None
        self.refusal: tuple[int, str] | None = None
        self.closing = threading.Event()
        handler = type("BoundHandler", (Handler,), {"hub": self})
        self._hub, self._storage = (ThreadingHTTPServer(("127.0.0.1", 0), handler) for _ in "12")
        for server in (self._hub, self._storage):
            threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._hub.server_port}"

    def close(self) -> None:
        self.closing.set()
        for server in (self._hub, self._storage):
            server.shutdown()
            server.server_close()

    def publish(self, files: Mapping[str, bytes], revision: str = "main") -> str:
        commit = git_sha1(repr(sorted((n, git_sha1(d)) for n, d in files.items())).encode())
        self.commits[commit] = dict(files)
        self.revisions[revision] = self.revisions[commit] = commit
        return commit

    def downloads(self) -> list[str]:
        """The files that were asked for with GET, in order."""
        gets = [s.path for s in self.seen if s.method == "GET" and "/resolve/" in s.path]
        return [unquote(path.split("/", 5)[5]) for path in gets]

    def serve(self, request: Handler) -> None:
        path, authorization = urlsplit(request.path).path, request.headers["Authorization"]
        stored = request.server is self._storage
        self.seen.append(Seen("storage" if stored else "hub", request.command, path, authorization))
        if stored:
            _, commit, name = path.split("/", 2)
            if request.command == "HEAD":
                return request.answer(403, {})  # as a URL that is signed for GET does
            return self._send(request, commit, unquote(name), {"ETag": '"of-the-storage"'})
        if self.refusal:
            return request.answer(self.refusal[0], {"X-Error-Code": self.refusal[1]})
        if self.token and authorization != f"Bearer {self.token}":
            return request.answer(401, {})
        parts = [unquote(part) for part in path.removeprefix("/api/models").split("/")[1:]]
        if "/".join(parts[:2]) != REPOSITORY:
            return request.answer(404, {"X-Error-Code": "RepoNotFound"})
        commit = self.revisions.get(parts[3] if len(parts) > 3 else "main", "")
        if not commit:
            return request.answer(404, {"X-Error-Code": "RevisionNotFound"})
        if path.startswith("/api/"):
            return self._list(request, commit, tree=parts[2:3] == ["tree"])
        return self._resolve(request, commit, "/".join(parts[4:]))

    def _list(self, request: Handler, commit: str, tree: bool) -> None:
        files = self.commits[commit]
        body: object = {
            "id": REPOSITORY,
            "sha": commit,
            "siblings": [{"rfilename": name} for name in files],
        }
        if tree:
            body = [
                {"type": "file", "path": name, "size": len(data), "oid": git_sha1(data)}
                for name, data in files.items()
            ]
        request.answer(200, {}, json.dumps(body).encode() if self.listing is None else self.listing)

    def _resolve(self, request: Handler, commit: str, name: str) -> None:
        data = self.commits[commit].get(name)
        headers: dict[str, object] = {"X-Repo-Commit": commit}
        if data is None:
            return request.answer(404, {**headers, "X-Error-Code": "EntryNotFound"})
        etag = self.etags.get(name, etag_of(name, data))
        if not is_large(name):
            return self._send(request, commit, name, {**headers, "ETag": f'W/"{etag}"'})
        headers["Location"] = f"http://127.0.0.1:{self._storage.server_port}/{commit}/{quote(name)}"
        return request.answer(
            302, {**headers, "X-Linked-Etag": f'"{etag}"', "X-Linked-Size": len(data)}
        )

    def _send(
        self, request: Handler, commit: str, name: str, headers: Mapping[str, object]
    ) -> None:
        data = self.commits[commit][name]
        if request.command == "GET" and name in self.faults:
            request.close_connection = True
            self.faults[name](request, data)
        else:
            request.answer(200, headers, data)
