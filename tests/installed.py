"""Takes an installed weft from training to serving. Run it with that install's Python.

It imports nothing that the install does not bring, and works in a temporary folder.
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import weft

EXAMPLES = Path(sys.argv[1]).resolve()
PROGRAM = Path(sys.executable).with_name("weft")


def train():
    run = weft.train(
        model=EXAMPLES / "tiny-llama/config.json",
        chat_template="chatml",
        dataset=EXAMPLES / "chats.jsonl",
        max_steps=8,
        device="cpu",
        output_dir="sft",
    )
    assert run.metrics[-1]["loss"] < run.metrics[0]["loss"], run.metrics
    scores = weft.eval(model=run, dataset=EXAMPLES / "chats.jsonl", device="cpu")
    assert scores["loss"] < run.metrics[0]["loss"], scores
    return run


def run_grpo(model):
    lengths = []

    def is_brief(completions, **_):
        lengths.extend(len(turns[-1]["content"]) for turns in completions)
        return [-length for length in lengths[-len(completions) :]]

    run = weft.train(
        model=model,
        dataset=[{"instruction": "What is weft?"}],
        reward_funcs=is_brief,
        max_new_tokens=8,
        max_steps=1,
        device="cpu",
        output_dir="grpo",
    )
    assert abs(run.metrics[0]["reward"] + sum(lengths) / len(lengths)) < 1e-3, run.metrics
    return run


def served_answer(model, question):
    command = [PROGRAM, "serve", "--model", model, "--device=cpu", "--port=0"]
    request = {"messages": [{"role": "user", "content": question}], "temperature": 0}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip() + "/chat/completions"
            without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            body = json.dumps(request | {"max_tokens": 8}).encode()
            with without_proxy.open(url, body, timeout=60) as response:
                return json.load(response)["choices"][0]["message"]["content"]
        finally:
            server.terminate()


def main():
    assert Path(weft.__file__).is_relative_to(sys.prefix), weft.__file__
    run = run_grpo(train())
    assert weft.export(run, "model.gguf", quantization="q8_0").read_bytes().startswith(b"GGUF")
    expected = run.generate("Hello", temperature=0, max_new_tokens=8, device="cpu")
    assert served_answer(run, "Hello").strip() == expected.strip()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
