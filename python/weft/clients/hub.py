"""Uploads through huggingface_hub. The program starts this, and decides what is sent.

Standard input is a socket with lines of JSON. Each request gets one answer, which has a "refusal"
if the settings are at fault, and an "error" after any other failure.
"""

import inspect
import json
import os
import select
import signal
import socket
import sys
import threading
from typing import Any

Message = dict[str, Any]

SILENT_SECONDS = 120
TOKEN_ADVICE = "Run `hf auth login`, or set HF_TOKEN, with a token that may write."


class RefusalError(Exception):
    pass


def import_client() -> Any:
    try:
        import huggingface_hub as hub

        if "write" in inspect.signature(hub.HfApi.auth_check).parameters:
            return hub
    except (ImportError, AttributeError):
        pass
    raise RefusalError(
        f"pushing needs huggingface_hub 1.5 or later, which {sys.executable} lacks.\n"
        f"Run `{sys.executable} -m pip install -U huggingface_hub`, or name another Python in "
        "WEFT_PYTHON."
    )


class Repository:
    def __init__(self) -> None:
        self.hub = hub = import_client()
        self.token = hub.get_token()
        if not self.token:
            raise RefusalError(f"there is no token for the Hub.\n{TOKEN_ADVICE}")
        self.api = hub.HfApi(token=self.token, library_name="weft")
        # By default a request waits for ever.
        usual = hub.get_session()
        options = {"event_hooks": usual.event_hooks, "follow_redirects": True}
        hub.set_client_factory(lambda: type(usual)(timeout=SILENT_SECONDS, **options))

    def open(self, name: str, private: bool, branch: str) -> Message:
        self.branch = branch
        try:
            url = self.api.create_repo(name, private=private, exist_ok=True)
            self.id = url.repo_id
            self.api.auth_check(self.id, write=True)
            is_private = self.api.repo_info(self.id).private
        except self.hub.errors.HfHubHTTPError as error:
            if (status := error.response.status_code) not in (401, 403, 404):
                raise
            cause = "does not accept the token" if status == 401 else "does not let the token write"
            raise RefusalError(
                f"the Hub {cause} for {name}.\nCheck the owner's name. {TOKEN_ADVICE}"
            ) from error
        if private and not is_private:
            raise RefusalError(
                f"{self.id} exists and is public.\nPass --hub_private_repo false to publish there, "
                "or name another repository."
            )
        is_new = branch != "main" and not self.api.revision_exists(self.id, branch)
        if is_new:
            self.api.create_branch(self.id, branch=branch, exist_ok=True)
        return {
            "id": self.id,
            "url": str(url),
            "private": bool(is_private),
            "is_new_branch": is_new,
        }

    def answer(self, request: Message) -> Message:
        if "open" in request:
            return self.open(request["open"], request["private"], request["branch"])
        if "list" in request:
            return {"files": self.api.list_repo_files(self.id, revision=self.branch)}
        changes = [self.hub.CommitOperationAdd(*pair) for pair in request["add"].items()]
        if request["card"]:
            changes.append(self.hub.CommitOperationAdd("README.md", request["card"].encode()))
        changes += [self.hub.CommitOperationDelete(name) for name in request["remove"]]
        self.api.create_commit(
            self.id, changes, commit_message=request["commit"], revision=self.branch
        )
        return {}

    def explain(self, error: Exception) -> str:
        text = str(error).strip().replace(self.token, "<token>") or type(error).__name__
        return f"huggingface_hub, at {self.api.endpoint}: {text[:2000]}"


def end_with(program: socket.socket) -> None:
    hang_up = select.poll()
    hang_up.register(program, select.POLLHUP)
    hang_up.poll()
    os._exit(1)


def main() -> None:
    os.closerange(3, 1024)
    os.nice(10)
    # A scheduler signals every process, and the last checkpoint is yet to be sent then.
    for stop in (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT):
        signal.signal(stop, signal.SIG_IGN)
    program = socket.socket(fileno=0)
    threading.Thread(target=end_with, args=(program,), daemon=True).start()
    repository = None
    for request in program.makefile("rb"):
        try:
            repository = repository or Repository()
            answer = repository.answer(json.loads(request))
        except RefusalError as refusal:
            answer = {"refusal": str(refusal)}
        except Exception as error:
            answer = {"error": repository.explain(error) if repository else repr(error)}
        program.sendall(json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main()
