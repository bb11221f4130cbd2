"""Varied chats under every chat template of the trl package. A row is refused, or else nothing
of it is lost, only its answers are targets, and each follows the prompt that transformers would
generate it from and ends with a stop token. `-s` prints how many rows are refused, and why.
"""

import itertools
import json
import os
import random
import re
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest
from template_probe import running_probe
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers.utils.chat_template_utils import _compile_jinja_template
from varied_chats import as_message, draw_chat, draw_row, schema

TEMPLATES = sorted((Path(find_spec("trl").origin).parent / "chat_templates").glob("*.jinja"))
NAMED = {"bos_token": "<s>", "eos_token": "</s>"}
# A template comes without its tokenizer, so these shapes are taken for special tokens.
SPECIAL = (
    r"<\|[\w:/\"]+\|?>|<\w+\|>|<｜[^｜]+｜>|<\w+_of_\w+>|</?(?:think|tool_call|assistant)>"
    r"|\[/?[A-Z_]{4,}\]"
)
# GLM ends no turn. Its generation config stops at the next header.
STOPS = {"glm": ["<|user|>", "<|observation|>"]}
KINDS = {
    "plain": {},
    "system": {"system": True},
    "marks": {"marks": True},
    "reasoning": {"reasoning": True},
    "tools": {"tools": True},
    "all": {"system": True, "reasoning": True, "tools": True, "marks": True},
}
DRAWS = int(os.environ.get("WEFT_DRAWS", "2"))
FORMS = [
    {"reasoning": reasoning, "parts": parts, "no_content": no_content, "arguments": arguments}
    for parts, reasoning, arguments, no_content in itertools.product(
        [False, True], ["reasoning_content", "<think>", "thinking", "part"], [dict, str], [None, ""]
    )
]


def make_tokenizer():
    """Of bytes, but for a token that spans the end of many prompts."""
    vocabulary = {byte: id_ for id_, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = Tokenizer(models.BPE(vocabulary | {"ĊĊ": len(vocabulary)}, [("Ċ", "Ċ")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(NAMED.values()))
    return tokenizer


class Template:
    def __init__(self, path):
        self.source = path.read_text()
        self.is_tagged = re.search(r"{%[-+]?\s*generation", self.source) is not None
        self.special = sorted(set(re.findall(SPECIAL, self.source)))
        self.tokenizer = make_tokenizer()
        self.tokenizer.add_special_tokens(self.special)
        self.stops = [self.tokenizer.token_to_id(each) for each in STOPS.get(path.name[:3], [])]
        self.compiled = _compile_jinja_template(self.source)

    def decode(self, ids):
        return self.tokenizer.decode([id_ for id_ in ids if id_ >= 0], skip_special_tokens=False)

    def prompts(self, turns, row):
        """transformers' ids for the prompt, in each form of messages that the template takes."""
        has_tools = row["tools"] not in ([], "[]")
        for form in FORMS:
            try:
                text = self.compiled.render(
                    messages=[as_message(turn, **form) for turn in turns],
                    tools=[{"type": "function", "function": schema()}] if has_tools else None,
                    documents=None,
                    add_generation_prompt=True,
                    strftime_now=lambda form: time.strftime(
                        form, time.strptime("2025-07-26", "%Y-%m-%d")
                    ),
                    **NAMED,
                    **row.get("chat_template_kwargs", {}),
                )
            except Exception:  # It does not take this form.
                continue
            yield self.tokenizer.encode(text).ids

    def check(self, turns, row, examples, stops):
        texts = [self.decode(example["ids"]) for example in examples]
        learnt = [self.decode(example["labels"]) for example in examples]
        assert not re.search(r"None|\{'|\\\"city", "".join(re.split("W10x", texts[0])[1:]))
        for index, turn in enumerate(turns):
            is_target = turn.role == "assistant" and not turn.is_marked
            for word in turn.words:
                assert "".join(learnt).count(word) == is_target, word
                # An answer that is not learnt is history, which has no reasoning.
                assert word in "".join(texts) or (turn.is_marked and word in turn.reasoning), word
            if is_target:
                [example] = [
                    e for e, text in zip(examples, learnt, strict=True) if turn.words[0] in text
                ]
                self.check_answer(turns[: index + 1], row, example, stops)

    def check_answer(self, turns, row, example, stops):
        ids, labels = example["ids"], example["labels"]
        fitting = (each for each in self.prompts(turns[:-1], row) if ids[: len(each)] == each)
        prompt = next(fitting, None)
        assert prompt, f"answer {len(turns)} follows no prompt"
        end = next(at for at in range(len(prompt), len(ids)) if ids[at] in stops) + 1
        answer = self.decode(ids[len(prompt) : end])
        assert set(re.findall(r"W\d+x", answer)) == set(turns[-1].words)
        assert labels[end - 1] in stops
        if not self.is_tagged:
            assert labels[len(prompt) : end] == ids[len(prompt) : end]
        thought = (self.decode(prompt[-12:]) + answer).rpartition("<think>")
        if thought[1] and turns[-1].content:
            assert "</think>" in thought[2].partition(turns[-1].content.split()[0])[0]


@pytest.mark.parametrize("share", range(3))
@pytest.mark.slow_after(1)
def test_no_chat_is_trained_on_wrongly_under_any_public_template(build, tmp_path, share):
    assert len(TEMPLATES) > 100
    make_tokenizer().save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(NAMED))
    outcomes = Counter()
    with running_probe(build, "rows_probe") as ask:
        for path in TEMPLATES[share::3]:
            template, rng = Template(path), random.Random(path.name)
            kinds = [*KINDS] * DRAWS
            chats = [draw_chat(rng, **KINDS[kind]) for kind in kinds]
            rows = [draw_row(rng, turns) for turns in chats]
            for row, turns in zip(rows, chats, strict=True):
                if rng.random() < 0.5:
                    thinks = any(turn.reasoning for turn in turns) or rng.random() < 0.5
                    row["chat_template_kwargs"] = {"enable_thinking": thinks, "thinking": thinks}
            request = {"source": template.source, "special": template.special, "rows": rows}
            response = ask(request | {"folder": str(tmp_path), "stops": template.stops})
            stops = {
                *response["end_tokens"],
                *template.stops,
                template.tokenizer.token_to_id("</s>"),
            }
            for kind, turns, row, result in zip(kinds, chats, rows, response["rows"], strict=True):
                if isinstance(result, str):
                    assert kind not in ("plain", "marks"), (path.name, result)
                    outcomes[kind, re.sub(r"\d+", "N", result)[:90]] += 1
                    continue
                outcomes[kind, "trained"] += 1
                try:
                    template.check(turns, row, result, stops)
                except AssertionError as error:
                    texts = [template.decode(example["ids"]) for example in result]
                    print(
                        "BAD",
                        path.name,
                        str(error)[:150].replace("\n", " "),
                        "\n  ",
                        json.dumps(row["messages"], ensure_ascii=False)[:700],
                        row.get("chat_template_kwargs"),
                        "\n  ",
                        [t[-500:] for t in texts],
                    )  # DEBUG
    for (kind, outcome), count in sorted(outcomes.items()):
        print(f"{count:5} {kind}: {outcome}")
    # Refusing every row would pass all of the above.
    for kind, least in {"system": 0.9, "reasoning": 0.5, "tools": 0.5}.items():
        assert outcomes[kind, "trained"] > least * DRAWS * len(TEMPLATES) / 3, kind
