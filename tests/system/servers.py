"""Starts `weft serve` or llama.cpp's server on a free port, and talks to it."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

import openai

DIRECT = build_opener(ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, process, url):
        self.process = process
        self.url = url
        self.port = int(url.rpartition(":")[2])

    def ask(self, path, body=None, **headers):
        """The status and the JSON of the response. A body that is not bytes is sent as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            with DIRECT.open(Request(self.url + path, data, headers), timeout=300) as response:
                return response.status, json.load(response)
        except HTTPError as error:
            with error:
                return error.code, json.load(error)

    def post(self, path, **body):
        status, answer = self.ask(path, body, **{"Content-Type": "application/json"})
        assert status == 200, answer
        return answer


@contextmanager
def ending(process):
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


@contextmanager
def weft_server(weft, **settings):
    """In float32, under the name "m". Its messages go to server.log."""
    settings = {"port": 0, "dtype": "float32", "served_model_name": "m"} | settings
    log = weft.folder / "server.log"
    with log.open("w") as stream:
        process = subprocess.Popen(
            weft.command("serve", **settings),
            cwd=weft.folder,
            env=weft.environment,
            stdout=subprocess.PIPE,
            stderr=stream,
            text=True,
        )
    with ending(process):
        url = process.stdout.readline()
        assert url.endswith("/v1\n"), log.read_text()
        yield Server(process, url.removesuffix("/v1\n"))


def client_of(server, api_key="none"):
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(
        base_url=server.url + "/v1", api_key=api_key, max_retries=0, http_client=direct
    )


@contextmanager
def llama_server(file, *options):
    """With keys and values in float32, and with the context length of the file."""
    port = free_port()
    log = file.with_suffix(".log")
    command = ["llama-server", "-m", file, "--host", "127.0.0.1", "--port", str(port), "--offline"]
    command += ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-np", "1", "-t", "1", "--no-warmup"]
    with log.open("w") as stream:
        process = subprocess.Popen(
            [*command, "-fit", "off", *options], stdout=stream, stderr=stream
        )
    server = Server(process, f"http://127.0.0.1:{port}")
    with ending(process):
        while True:
            assert process.poll() is None, log.read_text(errors="replace")[-3000:]
            try:
                if server.ask("/health")[0] == 200:
                    break
            except (URLError, ConnectionError):
                pass
            time.sleep(0.02)
        yield server


def text_ids(llama_cpp, text):
    return llama_cpp.post("/tokenize", content=text, add_special=True, parse_special=True)["tokens"]


def chat_ids(llama_cpp, messages):
    """As llama.cpp's chat endpoint makes them."""
    return text_ids(llama_cpp, llama_cpp.post("/apply-template", messages=messages)["prompt"])
