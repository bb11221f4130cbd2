"""A stand-in for Weights & Biases, which knows one run and keeps its history."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROJECT = {"id": "p", "name": "weft", "entity": {"id": "e", "name": "me"}}


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ids, self.history, self.refuses_history = [], [], False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def run(self):
        return {
            "id": "r",
            "name": self.ids[-1],
            "displayName": "run",
            "project": PROJECT,
            "config": "{}",
            "wandbConfig": '{"t": 1}',
            "tags": [],
            "summaryMetrics": "{}",
            "logLineCount": 0,
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "historyLineCount": len(self.history),
            "historyTail": json.dumps([json.dumps(row) for row in self.history[-1:]]),
        }

    def answer(self, query, variables):
        if "upsertBucket" in query:
            self.ids += filter(None, [variables.get("name")])
            return {"upsertBucket": {"bucket": self.run(), "inserted": True}}
        if "RunResumeStatus" in query:
            is_known = variables["name"] in self.ids
            return {"model": PROJECT | {"bucket": self.run() if is_known else None}}
        if "createRunFiles" in query:
            files = [{"name": name, "uploadUrl": self.url} for name in variables["files"]]
            return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
        return {"viewer": {"id": "u", "entity": "me", "flags": "{}", "teams": {"edges": []}}}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def receive(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def reply(self, content, status=200):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self):
        self.receive()
        self.reply({})

    def do_POST(self):
        body = self.receive()
        if self.path.endswith("/graphql"):
            request = json.loads(body)
            return self.reply(
                {"data": self.server.answer(request["query"], request.get("variables"))}
            )
        if not self.path.endswith("/file_stream"):
            return self.reply({})
        if self.server.refuses_history:
            return self.reply({"error": "no"}, 403)
        history = json.loads(body).get("files", {}).get("wandb-history.jsonl", {})
        self.server.history += map(json.loads, history.get("content", []))
        return self.reply({"exitcode": None, "limits": {}})
