"""Uploads, and renews a login, through huggingface_hub. The program decides what is sent.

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
        self.exists = self.has_branch = False
        # By default a request waits for ever.
        usual = hub.get_session()
        options = {"event_hooks": usual.event_hooks, "follow_redirects": True}
        hub.set_client_factory(lambda: type(usual)(timeout=SILENT_SECONDS, **options))

    def find(self, name: str, private: bool, branch: str) -> Message:
        """Checks all that can be checked without making anything."""
        self.id, self.branch, self.private = name, branch, private
        if "/" not in name and (user := self.user()):
            self.id = f"{user['name']}/{name}"
        self.exists = "/" in self.id and self.api.repo_exists(self.id)
        if self.exists:
            return self.describe_existing()
        user, owner = self.user(), self.id.partition("/")[0].lower()
        if user:
            owners = [each["name"].lower() for each in (user, *user.get("orgs", []))]
            token = user.get("auth", {}).get("accessToken", {})
            # A token with limited scopes may not be told the user's organizations.
            if token.get("role") == "read" or (
                token.get("role") == "write" and owner not in owners
            ):
                raise self.refusal("does not let the token write")
        return self.describe(private, exists=False)

    def user(self) -> Message | None:
        """None from a server that does not tell."""
        try:
            return dict(self.api.whoami(cache=True))
        except self.hub.errors.HfHubHTTPError as error:
            if error.response.status_code != 404:
                raise
            return None

    def describe(self, private: bool, exists: bool) -> Message:
        url = f"{self.api.endpoint}/{self.id}"
        return {"id": self.id, "url": url, "private": private, "exists": exists}

    def describe_existing(self) -> Message:
        self.api.auth_check(self.id, write=True)
        is_private = bool(self.api.repo_info(self.id).private)
        if self.private and not is_private:
            raise RefusalError(
                f"{self.id} exists and is public.\nPass --hub_private_repo false to publish there, "
                "or name another repository."
            )
        self.has_branch = self.branch == "main" or self.api.revision_exists(self.id, self.branch)
        return self.describe(is_private, exists=self.has_branch)

    def create(self) -> Message:
        self.id = self.api.create_repo(self.id, private=self.private, exist_ok=True).repo_id
        self.exists = True
        facts = self.describe_existing() | {"exists": True, "is_new_branch": not self.has_branch}
        if not self.has_branch:
            self.api.create_branch(self.id, branch=self.branch, exist_ok=True)
            self.has_branch = True
        return facts

    def files(self) -> list[str]:
        # Another run may have made it meanwhile.
        if not self.exists and not self.api.repo_exists(self.id):
            return []
        revision = self.branch if self.has_branch else "main"
        return list(self.api.list_repo_files(self.id, revision=revision))

    def refusal(self, cause: str, reason: str | None = None) -> RefusalError:
        said = f"\nThe Hub says: {reason.replace(self.token, '<token>')[:500]}" if reason else ""
        return RefusalError(
            f"the Hub {cause} for {self.id}.\nCheck the owner's name. {TOKEN_ADVICE}{said}"
        )

    def open(self, request: Message) -> Message:
        try:
            if "create" in request:
                return self.create()
            return self.find(request["find"], request["private"], request["branch"])
        except self.hub.errors.HfHubHTTPError as error:
            if (status := error.response.status_code) not in (401, 403, 404):
                raise
            cause = "does not accept the token" if status == 401 else "does not let the token write"
            raise self.refusal(cause, error.response.headers.get("X-Error-Message")) from error

    def answer(self, request: Message) -> Message:
        # It renews a login that is about to expire, and a run may outlast one.
        self.token = self.api.token = self.hub.get_token() or self.token
        if "renew" in request:
            return {}
        if "find" in request or "create" in request:
            return self.open(request)
        if "list" in request:
            return {"files": self.files()}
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
