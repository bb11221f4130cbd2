"""Compare weft's chat templates with transformers: the text, the answers and the time.

Each template gets chats with and without a system turn, tools, tool calls, reasoning and typed
content parts. Each answer must follow transformers' generation prompt. Where a chat becomes one
example with transformers' text and the template has generation tags, the targets must be the spans
of transformers' assistant masks.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import render_jinja_template

BUILD = Path(os.environ.get("WEFT_BUILD", Path(__file__).resolve().parents[1] / "build"))
NAMED = {"bos_token": "<s>", "eos_token": "</s>"}
# A template comes without its tokenizer, so these shapes are taken for special tokens.
SPECIAL = (
    r"<\|[\w:/]+\|?>|<\w+\|>|<｜[^｜]+｜>|<\w+_of_\w+>|</?(?:think|tool_call)>|\[/?[A-Z_]{4,}\]"
)
Messages = list[dict[str, Any]]

PARAMETERS = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": 'Its name, such as "Zürich".'},
        "days": {"type": "array", "items": {"type": "integer"}, "description": "From today."},
        "unit": {"type": "string", "enum": ["°C", "°F"], "description": "For <temperatures>."},
    },
    "required": ["city"],
}
FUNCTION = {"name": "weather", "description": "The forecast.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]


def says(role: str, content: Any, **fields: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **fields}


def tool_round(content: str, count: int, as_text: bool = False) -> Messages:
    arguments = {"city": "Zürich", "days": [0, 1.5], "exact": True}
    function = {"name": "weather", "arguments": json.dumps(arguments) if as_text else arguments}
    ids = [f"call0000{index}" for index in range(count)]
    calls = [{"id": each, "type": "function", "function": function} for each in ids]
    results = [says("tool", '{"rain": true}', tool_call_id=each, name="weather") for each in ids]
    return [says("assistant", content, tool_calls=calls), *results]


def written_chats() -> Iterator[Messages]:
    ask, answer = says("user", " Rain in 世界?\n"), says("assistant", "Yes, <b>much</b>. ")
    again, short = says("user", "Sure?"), says("assistant", "Z")
    thought = says("assistant", "<think>\nClouds.\n</think>\n\nYes.")
    reasoned = says("assistant", "Yes.", reasoning_content="Clouds.")
    yield from ([ask], [ask, answer], [ask, answer, again], [ask, answer, again, short])
    yield [ask, says("assistant", ""), again, short]
    yield from ([ask, each, again, each] for each in (thought, reasoned))
    for content, count, as_text in itertools.product(["", "I will look."], [1, 2], [False, True]):
        calls = tool_round(content, count, as_text)
        yield from ([ask, calls[0]], [ask, *calls, answer], [ask, *calls, answer, again, short])
    parts = [{"type": "text", "text": "One. "}, {"type": "text", "text": "Two."}]
    yield [says("user", parts), answer]
    yield [says("user", parts), says("assistant", parts), again, says("assistant", parts[:1])]


def read_chats(path: Path) -> Iterator[Messages]:
    """From JSON Lines with `messages`, or a ShareGPT array."""
    if path.suffix != ".json":
        yield from (json.loads(line)["messages"] for line in path.read_text().splitlines())
        return
    roles = {"human": "user", "gpt": "assistant", "system": "system"}
    for row in json.loads(path.read_text()):
        yield [says(roles[turn["from"]], turn["value"]) for turn in row["conversations"]]


def variants(messages: Messages) -> Iterator[tuple[Messages, Any]]:
    bare = [each for each in messages if each["role"] != "system"]
    system = messages if len(bare) < len(messages) else [says("system", "Be brief."), *bare]
    return itertools.product([bare, system], [None, TOOLS])


class Comparison:
    def __init__(self, source: str, probe: "subprocess.Popen[bytes]") -> None:
        self.source, self.probe = source, probe
        self.is_tagged = re.search(r"{%[-+]?\s*generation", source) is not None
        self.counts: Counter[str] = Counter()
        self.refusals: Counter[str] = Counter()
        self.seconds = {"weft": 0.0, "transformers": 0.0}

    def ours(self, messages: Messages, tools: Any) -> Any:
        assert self.probe.stdin
        assert self.probe.stdout
        special = [*NAMED.values(), *re.findall(SPECIAL, self.source)]
        request = {"source": self.source, "named": NAMED, "special": special, "repeats": 3}
        request |= {"messages": messages, "tools": tools}
        self.probe.stdin.write(json.dumps(request).encode() + b"\n")
        self.probe.stdin.flush()
        return json.loads(self.probe.stdout.readline())

    def theirs(self, messages: Messages, tools: Any, **options: bool) -> tuple[str | None, Any]:
        try:
            [text], spans = render_jinja_template(
                [messages], tools, chat_template=self.source, **NAMED, **options
            )
        except Exception:
            return None, None
        return text, spans

    def check(self, messages: Messages, tools: Any) -> None:
        start = time.process_time()
        text, spans = self.theirs(messages, tools, return_assistant_tokens_mask=self.is_tagged)
        seconds = time.process_time() - start
        ours = self.ours(messages, tools)
        if "error" in ours:
            self.refusals["by both" if text is None else cause_of(ours["error"])] += 1
            return
        if text is None:
            self.counts["taken in another form"] += 1
            return
        self.seconds["weft"] += ours["seconds"]
        self.seconds["transformers"] += seconds
        self.check_prompts(messages, tools, ours["examples"])
        is_whole = [example["text"] for example in ours["examples"]] == [text]
        self.counts["as the whole text" if is_whole else "from their prompts"] += 1
        if is_whole and self.is_tagged:
            masked = [[len(text[:at].encode()) for at in span] for span in spans[0]]
            self.count(
                "masks", covered(ours["examples"][0]["targets"]) == covered(masked), messages
            )

    def check_prompts(self, messages: Messages, tools: Any, examples: Any) -> None:
        found = [
            example["text"].encode()[:begin].decode()
            for example in examples
            for begin, _ in example["answers"]
        ]
        answers = [index for index, each in enumerate(messages) if each["role"] == "assistant"]
        # An answer that opens a chat has no prompt.
        for index, ours in zip(reversed(answers), reversed(found), strict=False):
            prompt, _ = self.theirs(messages[:index], tools, add_generation_prompt=True)
            if index > 0:
                self.count("prompts", ours == prompt, messages)

    def count(self, what: str, agrees: bool, messages: Messages) -> bool:
        self.counts[what if agrees else "DIFFER"] += 1
        if not agrees and self.counts["DIFFER"] == 1:
            print(f"{what} differ for {json.dumps(messages)}", file=sys.stderr)
        return agrees

    def report(self) -> str:
        words = [f"{count} {what}" for what, count in sorted(self.counts.items())]
        words += [f"{count} refused {why}" for why, count in self.refusals.items()]
        chats = max(self.counts["as the whole text"] + self.counts["from their prompts"], 1)
        words += [f"{who} {total / chats * 1e6:.0f} µs" for who, total in self.seconds.items()]
        return ", ".join(words)


def cause_of(error: str) -> str:
    return "as it " + re.sub(r"\d+", "N", error.removeprefix("probe.jinja ").split(". ")[0])


def covered(spans: list[list[int]]) -> set[int]:
    return {at for begin, end in spans for at in range(begin, end)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", nargs="+", type=Path, help="or tokenizer_config.json files")
    parser.add_argument("--chats", nargs="*", type=Path, default=[], help="files of further chats")
    options = parser.parse_args()
    chats = [*written_chats(), *itertools.chain(*map(read_chats, options.chats))]
    subprocess.run(["ninja", "--quiet", "-C", BUILD, "template_probe"], check=True)
    total: Counter[str] = Counter()
    pipe = subprocess.PIPE
    with subprocess.Popen([BUILD / "template_probe"], stdin=pipe, stdout=pipe) as probe:
        for path in options.templates:
            source = path.read_text()
            if path.suffix == ".json":
                source = json.loads(source)["chat_template"]
            comparison = Comparison(source, probe)
            for messages, tools in itertools.chain(*map(variants, chats)):
                comparison.check(messages, tools)
            print(f"{path.name}: {comparison.report()}", flush=True)
            total += comparison.counts + Counter(refused=comparison.refusals.total())
    print("all:", ", ".join(f"{count} {what}" for what, count in sorted(total.items())))
    return 1 if total["DIFFER"] else 0


if __name__ == "__main__":
    sys.exit(main())
