"""A stand-in for the Hugging Face Hub on 127.0.0.1, good enough for huggingface_hub itself.

with Hub() as hub:
    hub.publish_folder("owner/name", folder)
    hub.publish("datasets/owner/name", {"train.jsonl": b"..."})
    subprocess.run([...], env=hub.environment(tmp_path / "hf"))
"""

import hashlib
import json
import os
import re
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePath
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

CLIENT_VARIABLES = re.compile(r"HF_.*|HUGGING.*|TRANSFORMERS_.*|.*_PROXY", re.I)


def is_large(name):
    return name.endswith((".safetensors", ".bin", ".gguf", ".onnx", ".parquet", ".arrow"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def etag(name, data):
    return hashlib.sha256(data).hexdigest() if is_large(name) else git_hash(data)


@dataclass
class Repo:
    access: str = "public"  # or "gated" or "private", which need Hub.token, or "forbidden"
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    to_storage: bool


class Hub:
    """Like the real one, it redirects small files to itself and large ones to another origin.

    `faults[name]` lists what goes wrong with the next downloads of a file, or with the next
    listings under "api": a status, "drop" or "stall" halfway, or "corrupt".
    """

    token = "hf_stand_in_secret"

    def __init__(self, tls=None):
        self.repos = {}
        self.requests = []
        self.downloads = []  # (file name, first byte)
        self.faults = defaultdict(list)
        self.etags = {}  # sent in place of a file's true one
        self.honours_ranges = True
        self.redirects = True  # mirrors often serve files directly
        self.page_size = 1000  # of a tree's listing; None for a mirror that has no such listing
        self.stalled = threading.Event()
        self.release = threading.Event()  # ends every stall
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        for server in self.servers:
            server.hub = self
            server.handle_error = lambda *_: None  # clients are killed on purpose
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.url, self.storage_url = (
            f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
            for server in self.servers
        )

    def __enter__(self):
        for server in self.servers:
            threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.release.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def publish(self, repo, files, revision="main", access="public"):
        """Adds a commit of {name: bytes}, and returns its hash."""
        commit = git_hash(repr([(name, git_hash(data)) for name, data in files.items()]).encode())
        entry = self.repos.setdefault(repo, Repo())
        entry.access = access
        entry.commits[commit] = files
        entry.refs[revision] = commit
        return commit

    def publish_folder(self, repo, folder, **options):
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        return self.publish(repo, files, **options)

    def environment(self, home, **variables):
        """For a client that knows only this Hub and the HF_HOME `home`. None unsets a variable."""
        kept = {k: v for k, v in os.environ.items() if not CLIENT_VARIABLES.fullmatch(k)}
        merged = kept | {"HF_ENDPOINT": self.url, "HF_HOME": home} | variables
        return {name: str(value) for name, value in merged.items() if value is not None}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.hub = hub = self.server.hub
        path = urlsplit(self.path).path
        to_storage = self.server is hub.servers[1]
        hub.requests.append(Request(self.command, path, dict(self.headers), to_storage))
        if match := re.fullmatch(
            r"/api/(models|datasets)/(.+?)(?:/(revision|tree)/([^/]+))?", path
        ):
            repo = match[2] if match[1] == "models" else f"datasets/{match[2]}"
            self.describe(repo, match[3], unquote(match[4] or "main"))
        elif match := re.fullmatch(r"/(.+?)/(resolve|content)/([^/]+)/(.+)", path):
            self.resolve(match[1], match[2], unquote(match[3]), unquote(match[4]), to_storage)
        else:
            self.answer(404)

    def do_HEAD(self):
        self.do_GET()

    def start(self, status, headers, length):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def answer(self, status, headers=None, body=b""):
        self.start(status, headers or {}, len(body))
        if self.command == "GET":
            self.wfile.write(body)

    def refuse(self, status, code):
        self.answer(status, {"X-Error-Code": code})

    def find_commit(self, name, revision, closed):
        """The commit, or None after a refusal. `closed` lists the kinds that need the token."""
        repo = self.hub.repos.get(name)
        sent = self.headers.get("Authorization")
        if sent not in (None, f"Bearer {self.hub.token}"):
            message = "Invalid credentials in Authorization header"
            return self.answer(401, {"X-Error-Message": message})
        if repo is None or (repo.access in closed and not sent):
            code = "GatedRepo" if repo and repo.access == "gated" else "RepoNotFound"
            return self.refuse(404 if sent else 401, code)
        if repo.access == "forbidden":
            return self.answer(403, {"X-Error-Message": "Enable this in your fine-grained token."})
        commit = repo.refs.get(revision, revision)
        return commit if commit in repo.commits else self.refuse(404, "RevisionNotFound")

    def next_fault(self, name):
        faults = self.hub.faults[name]
        return faults.pop(0) if faults and self.command == "GET" else None

    def stall(self):
        self.hub.stalled.set()
        self.hub.release.wait(60)

    def describe(self, repo, kind, revision):
        fault = self.next_fault("api")
        if isinstance(fault, int):
            return self.answer(fault, {"Retry-After": 0})
        if fault == "stall":
            self.stall()
        if not (commit := self.find_commit(repo, revision, closed=["private"])):
            return None
        files = self.hub.repos[repo].commits[commit]
        if kind == "tree":
            return self.list_tree(files) if self.hub.page_size else self.answer(404)
        # The real one, too, names only some of a very large repository's files here.
        siblings = [{"rfilename": name} for name in files][: self.hub.page_size]
        return self.answer_json({"id": repo, "sha": commit, "siblings": siblings}, {})

    def answer_json(self, body, headers):
        self.answer(200, headers | {"Content-Type": "application/json"}, json.dumps(body).encode())

    def list_tree(self, files):
        address = urlsplit(self.path)
        query = {key: values[0] for key, values in parse_qs(address.query).items()}
        folders = sorted({str(path) for name in files for path in PurePath(name).parents[:-1]})
        entries = [{"type": "directory", "path": name, "oid": "0" * 40} for name in folders]
        entries += [tree_entry(name, data) for name, data in files.items()]
        if query.get("recursive", "").lower() not in ("true", "1"):
            entries = [entry for entry in entries if "/" not in entry["path"]]
        first = int(query.get("cursor", 0))
        end = first + self.hub.page_size
        link = f'<{self.hub.url}{address.path}?{urlencode(query | {"cursor": end})}>; rel="next"'
        self.answer_json(entries[first:end], {"Link": link} if end < len(entries) else {})

    def resolve(self, repo, kind, revision, name, to_storage):
        closed = [] if to_storage else ["private", "gated"]
        if not (commit := self.find_commit(repo, revision, closed)):
            return None
        data = self.hub.repos[repo].commits[commit].get(name)
        headers = {"X-Repo-Commit": commit}
        if data is None:
            return self.answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        tag = f'"{self.hub.etags.get(name) or etag(name, data)}"'
        if to_storage:
            # huggingface_hub takes any port of 127.0.0.1 for the Hub, and wants its headers there.
            headers |= {"X-Linked-Etag": tag, "ETag": '"not-the-checksum"'}
            return self.send_file(name, data, headers)
        if kind == "content" or not self.hub.redirects:
            return self.send_file(name, data, headers | {"ETag": tag})
        target = f"/{repo}/content/{commit}/{quote(name)}"
        headers |= {"X-Linked-Etag": tag, "Location": target}
        if is_large(name):
            headers |= {"X-Linked-Size": len(data), "Location": self.hub.storage_url + target}
        return self.answer(302 if is_large(name) else 307, headers)

    def send_file(self, name, data, headers):
        if self.command == "HEAD":
            return self.answer(200, headers, data)
        fault = self.next_fault(name)
        if isinstance(fault, int):
            return self.answer(fault, {"Retry-After": 0}, b"not the file")
        wanted = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        first = int(wanted[1]) if wanted and self.hub.honours_ranges else 0
        if first:
            headers["Content-Range"] = f"bytes {first}-{len(data) - 1}/{len(data)}"
        self.hub.downloads.append((name, first))
        body = bytes(len(data) - first) if fault == "corrupt" else data[first:]
        self.start(206 if first else 200, headers, len(body))
        self.wfile.write(body[: len(body) // 2])
        if fault == "stall":
            self.stall()
        if fault == "drop":
            self.close_connection = True
        else:
            self.wfile.write(body[len(body) // 2 :])
        return None


def tree_entry(name, data):
    entry = {"type": "file", "path": name, "size": len(data), "oid": git_hash(data)}
    if is_large(name):
        entry["lfs"] = {"oid": etag(name, data), "size": len(data), "pointerSize": 130}
    return entry
