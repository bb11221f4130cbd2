"""Who may call `weft serve`, what it refuses, and how it ends."""

import contextlib
import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from processes import wait_until
from servers import client_of, weft_server
from tiny_models import save_endless, save_tokenizer

SHORT = {"prompt": "the cat", "max_tokens": 5, "temperature": 0}
ENDLESS = {"prompt": "a", "max_tokens": 10**6, "ignore_eos": True}
PATH = "/v1/completions"


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    folder = tmp_path_factory.mktemp("endless")
    return save_tokenizer(save_endless(folder, "llama", max_position_embeddings=100_000))


def send(server, body, headers=""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = (
        f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {len(data)}\r\n\r\n"
    )
    connection.sendall(head.encode() + data)
    return connection


def status_of(server, body=SHORT, **headers):
    return server.ask(PATH, body, **headers)[0]


def test_pages_of_other_origins_and_large_or_broken_bodies_are_refused(weft, llama):
    with weft_server(weft, model=llama) as server:
        assert status_of(server) == 200
        assert status_of(server, Origin="https://example.com") == 403
        assert status_of(server, Origin="null") == 403
        rebound = f"example.com:{server.port}"
        assert status_of(server, Host=rebound, Origin=f"http://{rebound}") == 403
        assert server.ask("/v1/models", Host=rebound)[0] == 403
        assert status_of(server, Host=f"localhost:{server.port}") == 200

        padded = json.dumps(SHORT).encode().ljust(8_000_000)
        assert status_of(server, padded) == 200
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(f"POST {PATH} HTTP/1.1\r\nContent-Length: 8000001\r\n\r\n".encode())
            assert connection.recv(12) == b"HTTP/1.1 413"  # before the body is sent
        assert status_of(server, padded + b" ") == 413
        many_keys = {"metadata": dict.fromkeys(range(40_000), 0)} | SHORT
        for body in (b"", b"[]", b'{"prompt": "\xff"}', b"[" * 10**6, many_keys):
            assert status_of(server, body) == 400
        status, answer = server.ask("/v1/embeddings", SHORT)
        assert status == 404
        assert "/v1/chat/completions" in answer["error"]["message"]
        assert "Pass another --port" in weft.refusal("serve", model=llama, port=server.port)


def test_another_address_needs_a_key_which_is_never_shown(weft, llama):
    assert "WEFT_API_KEY" in weft.refusal("serve", model=llama, host="0.0.0.0", port=0)
    weft.environment["WEFT_API_KEY"] = "overridden"
    with weft_server(weft, model=llama, api_key="s3cret") as server:
        assert client_of(server, "s3cret").models.list().data
        for wrong in (
            {},
            *({"Authorization": f"Bearer {key}"} for key in ("s3cre", "s3creT", "overridden")),
        ):
            assert status_of(server, **wrong) == 401
            assert server.ask("/v1/models", **wrong)[0] == 401
        assert server.ask("/health")[0] == 200
    assert "s3cret" not in (weft.folder / "server.log").read_text()


@pytest.mark.parametrize("streams", [True, False])
def test_a_full_queue_gives_429_and_a_client_that_leaves_frees_its_place(weft, endless, streams):
    with weft_server(weft, model=endless, max_num_seqs=1, max_queued_requests=1) as server:
        body = ENDLESS | {"stream": streams, "n": 3}
        # A stream's headers tell that its request has been taken.
        with send(server, body), send(server, body | {"stream": True}) as second:
            assert second.recv(12) == b"HTTP/1.1 200"
            wait_until(lambda: is_full(server))
        wait_until(lambda: status_of(server) == 200)


def is_full(server):
    with send(server, SHORT | {"stream": True}) as connection:
        return connection.recv(12) == b"HTTP/1.1 429"


def test_sigterm_lets_running_requests_end_and_takes_no_more(weft, endless):
    with weft_server(weft, model=endless) as server:
        options = {
            "max_tokens": 3000,
            "stream_options": {"include_usage": True},
            "extra_body": {"ignore_eos": True},
        }
        stream = client_of(server).completions.create(model="m", prompt="a", stream=True, **options)
        with send(server, ENDLESS | {"stream": True}) as other:
            assert other.recv(12) == b"HTTP/1.1 200"
            server.process.terminate()
            wait_until(lambda: status_of(server) == 503)
        assert list(stream)[-1].usage.completion_tokens == 3000
        assert server.process.wait(30) == 0


def misbehave(server, seed):
    """Returns the text of a request that it waited for."""
    draw = random.Random(seed)
    body = json.dumps(
        ENDLESS | {"stream": draw.random() < 0.5, "n": draw.randint(1, 3), "logprobs": 2}
    ).encode()
    kind = draw.randrange(4)
    if kind == 0:
        return server.post(PATH, **SHORT)["choices"][0]["text"]
    if kind == 1:
        assert status_of(server, body[: draw.randrange(len(body))]) == 400
    elif kind == 2:
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(draw.randbytes(draw.randrange(200)))
    else:
        with send(server, body) as connection:
            connection.settimeout(draw.random() / 20 + 1e-3)
            with contextlib.suppress(TimeoutError):
                connection.recv(4096)
    return None


@pytest.mark.slow
@pytest.mark.measures
def test_64_unruly_clients_leave_it_answering_in_level_memory(weft, endless):
    with (
        weft_server(weft, model=endless, max_model_len=512) as server,
        ThreadPoolExecutor(64) as pool,
    ):
        expected = server.post(PATH, **SHORT)["choices"][0]["text"]
        sizes = []
        for start in range(0, 4000, 1000):
            texts = set(pool.map(lambda seed: misbehave(server, seed), range(start, start + 1000)))
            assert texts == {expected, None}
            sizes.append(psutil.Process(server.process.pid).memory_info().rss)
        assert sizes[-1] < sizes[1] + 20e6
        server.process.terminate()
        assert server.process.wait(30) == 0
