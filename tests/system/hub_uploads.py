"""The stand-in Hub, which also takes uploads by Git LFS. Its token is that of the user "me"."""

import base64
import hashlib
import json
from urllib.parse import unquote, urlsplit

from hub_server import Handler, Hub, Request, is_large


class WritableHub(Hub):
    """`faults["commit"]` lists what goes wrong with the next commits: a status, or "stall"."""

    def __init__(self):
        super().__init__()
        self.stored = {}
        self.messages = []
        for server in self.servers:
            server.RequestHandlerClass = UploadHandler

    def files(self, repo, revision="main"):
        files = self.repos[repo].commits[self.repos[repo].refs[revision]]
        return {name: data for name, data in files.items() if name != ".gitattributes"}

    def environment(self, home, **variables):
        own = {"HF_TOKEN": self.token, "HF_HUB_DISABLE_XET": "1", "OMP_WAIT_POLICY": "passive"}
        return super().environment(home, **own | variables)


class UploadHandler(Handler):
    def receive(self):
        self.hub = hub = self.server.hub
        path = urlsplit(self.path).path
        to_storage = self.server is hub.servers[1]
        hub.requests.append(Request(self.command, path, dict(self.headers), to_storage))
        return path, self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, status, headers=None, body=b""):
        self.start(status, headers or {}, len(body))
        if self.command != "HEAD":
            self.wfile.write(body)

    def answer_json(self, body, headers=None):
        if "siblings" in body:
            body["private"] = self.hub.repos[body["id"]].access == "private"
        super().answer_json(body, headers or {})

    def do_GET(self):
        if self.path == "/api/whoami-v2":
            self.receive()
            if self.headers.get("Authorization") != f"Bearer {self.hub.token}":
                return self.answer(401, {"X-Error-Message": "Invalid user token."})
            return self.answer_json({"name": "me", "auth": {"accessToken": {"role": "write"}}})
        if not self.path.endswith("/auth-check/write"):
            return super().do_GET()
        path, _ = self.receive()
        return self.answer(200 if path.startswith("/api/models/me/") else 403)

    def do_PUT(self):
        _, body = self.receive()
        self.hub.stored[hashlib.sha256(body).hexdigest()] = body
        self.answer(200)

    def do_POST(self):
        path, body = self.receive()
        if path == "/oauth/token":
            if b"refresh_token=renewable" not in body:
                return self.answer(400, body=b'{"error": "invalid_grant"}')
            return self.answer_json({"access_token": self.hub.token, "expires_in": 30 * 86400})
        if self.headers.get("Authorization") != f"Bearer {self.hub.token}":
            # A server may quote what it was sent.
            return self.answer(401, {"X-Error-Message": f"Bad: {self.headers['Authorization']}"})
        if path == "/api/validate-yaml":
            return self.answer_json({})
        if path == "/api/repos/create":
            return self.create(json.loads(body))
        if path.endswith("/info/lfs/objects/batch"):
            return self.answer_json({"objects": [*map(self.slot, json.loads(body)["objects"])]})
        repo, action, revision = unquote(path).removeprefix("/api/models/").rsplit("/", 2)
        if action == "preupload":
            modes = [
                {"path": name, "uploadMode": "lfs" if is_large(name) else "regular"}
                for name in (file["path"] for file in json.loads(body)["files"])
            ]
            return self.answer_json({"files": [mode | {"shouldIgnore": False} for mode in modes]})
        if action == "branch":
            refs = self.hub.repos[repo].refs
            refs.setdefault(revision, refs["main"])
            return self.answer_json({})
        return self.commit(repo, revision, map(json.loads, body.splitlines()))

    def create(self, wanted):
        repo = f"{wanted['organization'] or 'me'}/{wanted['name']}"
        if not repo.startswith("me/"):
            return self.answer(403)
        status = 409 if repo in self.hub.repos else 200
        if status == 200:
            self.hub.publish(repo, {".gitattributes": b""}, access=wanted["visibility"])
        return self.answer(status, body=json.dumps({"url": f"{self.hub.url}/{repo}"}).encode())

    def slot(self, blob):
        upload = {"upload": {"href": f"{self.hub.storage_url}/{blob['oid']}"}}
        return blob if blob["oid"] in self.hub.stored else blob | {"actions": upload}

    def commit(self, name, revision, lines):
        faults = self.hub.faults["commit"]
        if (fault := faults.pop(0) if faults else None) == "stall":
            self.stall()
        elif fault:
            return self.answer(fault, {"X-Error-Message": f"No: {self.headers['Authorization']}"})
        repo = self.hub.repos[name]
        files = dict(repo.commits[repo.refs[revision]])
        for kind, value in ((line["key"], line["value"]) for line in lines):
            if kind == "header":
                self.hub.messages.append(value["summary"])
            elif kind == "deletedFile":
                del files[value["path"]]
            elif kind == "lfsFile":
                files[value["path"]] = self.hub.stored[value["oid"]]
            else:
                files[value["path"]] = base64.b64decode(value["content"])
        commit = self.hub.publish(name, files, revision, repo.access)
        url = f"{self.hub.url}/{name}/commit/{commit}"
        return self.answer_json({"commitOid": commit, "commitUrl": url})
