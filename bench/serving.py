"""Compare the tokens per second of `weft serve` under 64 clients with `weft generate --dataset`'s.

The clients stream. A tenth of their requests are malformed, and a tenth leave at a random token.
They share the cores with the server, and only the tokens that reach them count.
"""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from generation import NEW_TOKENS, Work, run_weft, without_stop_tokens
from huggingface_hub import snapshot_download
from measuring import WEFT

CLIENTS = 64


async def send(port: int, body: bytes, most_chunks: int) -> int:
    """Returns the tokens that arrived. Of a stream that it leaves, each chunk counts as one."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"POST /v1/completions HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
    writer.write(head.encode() + body)
    chunks = 0
    while chunks < most_chunks and (data := await reader.read(65536)):
        chunks += data.count(b"data: {")
        if b"[DONE]" in data:
            chunks = NEW_TOKENS
    writer.close()
    return chunks


async def be_client(port: int, prompts: Iterator[list[int]], draw: random.Random) -> int:
    tokens = 0
    for prompt in prompts:
        request = {"prompt": prompt, "max_tokens": NEW_TOKENS, "temperature": 0, "stream": True}
        body = json.dumps(request | {"ignore_eos": True}).encode()
        if draw.random() < 0.1:
            await send(port, body[: draw.randrange(len(body))], 1)
        tokens += await send(
            port, body, draw.randrange(1, NEW_TOKENS) if draw.random() < 0.1 else NEW_TOKENS + 1
        )
    return tokens


async def served_rate(port: int, prompts: list[list[int]], seed: int) -> float:
    start, shared, draw = time.perf_counter(), iter(prompts), random.Random(seed)
    counts = await asyncio.gather(*(be_client(port, shared, draw) for _ in range(CLIENTS)))
    return sum(counts) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Hub id")
    parser.add_argument("--prompts", type=int, default=256, help="of 20 to 100 random tokens")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each side")
    options = parser.parse_args()
    source = Path(snapshot_download(options.model, allow_patterns=["*.json", "model.safetensors"]))
    command = [str(WEFT), "serve", f"--model={source}", "--port=0"]
    draw, ratios = random.Random(0), []
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server,
    ):
        try:
            assert server.stdout
            port = urlsplit(server.stdout.readline()).port or 0
            model = without_stop_tokens(source, Path(scratch))
            for seed in range(options.rounds):
                prompts = [
                    draw.choices(range(100, 30000), k=draw.randint(20, 100))
                    for _ in range(options.prompts)
                ]
                offline = run_weft(Work(model, prompts)).tokens_per_second
                served = asyncio.run(served_rate(port, prompts, seed))
                ratios.append(served / offline)
                memory = psutil.Process(server.pid).memory_info().rss
                print(
                    f"generate {offline:.0f}, serve {served:.0f} tokens/s in {memory / 1e6:.0f} MB",
                    flush=True,
                )
        finally:
            server.terminate()
    print(f"serve is {statistics.median(ratios):.2f} × generate")


if __name__ == "__main__":
    main()
