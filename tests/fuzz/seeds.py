"""Writes the first inputs of fuzz targets, from the system tests' own small files and helpers.

    python seeds.py FOLDER TARGET…

Each target gets FOLDER/TARGET/seeds/, and FOLDER/TARGET/words for libFuzzer's -dict.
"""

import gzip
import itertools
import json
import random
import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/system"))


def safetensors_seeds():
    import torch
    from safetensors.torch import save
    from weight_files import noise

    yield save({"a": noise(2, 3), "b": noise(4).bfloat16()}, metadata={"format": "pt"})
    yield save({"scalar": torch.tensor(1), "empty": noise(0, 4), "é": noise(1, 2, 1) > 0})
    yield json.dumps({"metadata": {}, "weight_map": {"a": "1.safetensors", "b": "x/2"}}).encode()


def pickle_seeds():
    import torch
    from test_torch_files import saved, view
    from weight_files import noise

    base = noise(2, 3)
    states = [
        torch.nn.Linear(2, 1).half().state_dict(keep_vars=True),
        {"a": base, "b": base.T[1:], "c": base[0, :1].expand(2, 2), "d": base[1, 1]},
        {"a": base.to(torch.float8_e5m2), "b": noise(0, 4)},
        {"a": view(1, (2, 2), (1, 2))},
    ]
    for state in states:
        yield from (saved(state), saved(state, False), saved(state, False, 4))


def easy_seeds():
    import numpy as np
    from easy_files import easy_bytes
    from weight_files import noise

    yield (ROOT / "tests/system/written_by_flax.easy").read_bytes()
    state = {"step": np.int32(7), "params/params/a/kernel": noise(2, 3).bfloat16()}
    state |= {"opt_state/0/mu": noise(1), "module_config_args/rms_norm_eps": 1e-6}
    state |= {"module_config_args/float<*TYPE*>rope_theta<*VALUE*>0.5": -1}
    yield from (easy_bytes(state), easy_bytes({"w": noise(3, 2)}, chunk_bytes=8))


def template_seeds():
    import test_chat_template as chats
    import test_jinja as jinja

    variables = {name: f"{{% set {name} = {value!r} %}}" for name, value in jinja.VARIABLES.items()}
    for source in [*("{{ " + line + " }}" for line in jinja.EXPRESSIONS), *jinja.STATEMENTS]:
        yield (
            "".join(text for name, text in variables.items() if name in source) + source
        ).encode()
    rng = random.Random(0)
    for source in chats.TEMPLATES.values():
        yield chats.tagged(source).encode()
        yield f"{chats.untagged(source)}\0{json.dumps(chats.random_chat(rng))}".encode()


def tokenizer_seeds():
    from test_tokenizer_errors import small_file
    from test_tokenizer_streams import random_pipeline
    from tokenizer_shapes import SHAPES, random_texts, saved
    from tokenizers import decoders, normalizers, pre_tokenizers

    pieces = ["<unk>", "a", "b", "ab", "▁", "▁a", "Ġ", "1", "é", "<0xC3>", "<0xA9>", "##b", "b</w>"]
    bpe = {"vocab": {each: id for id, each in enumerate(pieces)}, "merges": ["a b", ["▁", "a"]]}
    bpe |= {"type": "BPE", "unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True}
    affixes = {"merges": [], "continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    unigram = {"type": "Unigram", "vocab": [[each, -len(each)] for each in pieces], "unk_id": 0}
    models = [bpe, unigram, bpe | affixes, bpe | {"ignore_merges": True}]
    flags = {"lstrip": True, "rstrip": False, "single_word": False, "normalized": True}
    added = [{"id": len(pieces), "content": "<s>", "special": True, **flags}]

    rng = random.Random(0)
    pipelines = [random_pipeline(rng) for _ in range(20)]
    for key, module, names in [
        ("normalizer", normalizers, "NFD Nmt ByteLevel BertNormalizer"),
        ("pre_tokenizer", pre_tokenizers, "Whitespace BertPreTokenizer FixedLength"),
        ("decoder", decoders, "BPEDecoder WordPiece"),
    ]:
        pipelines += [{key: getattr(module, name)()} for name in names.split()]
    files = [{key: json.loads(part.__getstate__()) for key, part in p.items()} for p in pipelines]
    # A table with one unit, and no replacement.
    files += [{"normalizer": {"type": "Precompiled", "precompiled_charsmap": "BAAAAAAAAABhAA=="}}]
    files += [json.loads(saved(shape)) for shape in SHAPES]
    yield json.dumps(small_file()).encode()
    for file, model, text in zip(files, itertools.cycle(models), random_texts(0, len(files))):
        small = {key: part for key, part in file.items() if part}
        small |= {"model": model, "added_tokens": added}
        content = json.dumps(small, ensure_ascii=False, separators=(",", ":"))
        yield f"{content}\0{text}".encode()


def csv_seeds():
    table = 'prompt,completion\r\n"a, ""b""\nc",12\r\n\r\nné,"[1, {""k"": 2}]"'
    tables = [table, "Title\n\ntext;Score\na;1,5\n", "sep=|\ntext|n\na|1\n", "text\na, b\n"]
    yield from (b"\0" + each.encode() for each in tables)
    yield from (b"\0" + table.encode(codec) for codec in ["utf-8-sig", "utf-16", "latin-1"])
    yield b"\0" + gzip.compress(table.encode(), mtime=0)
    yield b'\1text\tn\nsays "a\t1\n"b\tc"\t2\n'
    rows = (ROOT / "examples/chats.jsonl").read_text().splitlines()[:1]
    rows += ['{"text": "\\ud83d\\ude00", "n": [1e3, -1, null, true]}']
    yield b"\2" + "\n".join(rows).encode()
    yield b"\2" + json.dumps([*map(json.loads, rows)], indent=1).encode()
    layouts = [
        {"version": 1, "data": [{"text": "a"}], "more": [1]},
        {"text": {"0": "a", "1": "b"}, "n": {"0": 1, "1": None}},
        {"0": {"text": "a"}, "1": {"text": "b"}},
        {"columns": ["text", 1], "data": [["a", 2]]},
        {"text": ["a", "b"]},
        [[{"role": "user", "content": "a"}]],
        [{"from": "human", "value": "a"}],
    ]
    yield from (b"\2" + json.dumps(each).encode() for each in layouts)
    yield from (bytes([choice]) + b"one\r\ntwo\n\n \nthree" for choice in [3, 8, 13, 4])


def request_seeds():
    sampling = {"temperature": 0.5, "n": 2, "seed": 1, "stop": ["a"], "logit_bias": {"5": -1}}
    sampling |= {"stream": True, "stream_options": {"include_usage": True}, "max_tokens": 3}
    for prompt in ["a", ["a", "b"], [1, 2], [[1], [2]]]:
        yield json.dumps({"prompt": prompt, "echo": True, "logprobs": 1} | sampling).encode()
    function = {"name": "f", "arguments": '{"a": 1}'}
    schema = {"name": "f", "parameters": {"properties": {"a": {"type": "string"}}}}
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "né"}]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "2"},
    ]
    chat = {"messages": messages, "tools": [{"type": "function", "function": schema}]}
    chat |= {"logprobs": True, "top_logprobs": 2, "chat_template_kwargs": {"a": False}}
    answers = [
        '<think>\na </think>\n b <tool_call>{"name": "f", "arguments": {"a": [1]}}</tool_call>',
        "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b",
    ]
    yield from (f"{json.dumps(chat | sampling)}\0{answer}".encode() for answer in answers)


# For each target, its seeds and the sources whose short strings make its dictionary.
TARGETS = {
    "safetensors": (safetensors_seeds, "weights/safetensors.cpp"),
    "pickle": (pickle_seeds, "weights/state_dict.cpp"),
    "easy": (easy_seeds, "weights/easy_file.cpp"),
    "template": (template_seeds, "chat/jinja/*.cpp"),
    "tokenizer": (tokenizer_seeds, "tokenizer/*.cpp"),
    "csv": (csv_seeds, "data/sources/csv_*.cpp"),
    "request": (request_seeds, "serve/api_request.cpp"),
}
NUMBERS = ["-1", "2147483648", "9223372036854775807", "18446744073709551615", "1e308"]


def main(folder, *targets):
    for target in targets:
        make_seeds, sources = TARGETS[target]
        seeds = Path(folder, target, "seeds")
        shutil.rmtree(seeds, ignore_errors=True)
        seeds.mkdir(parents=True)
        for index, data in enumerate(make_seeds()):
            (seeds / str(index)).write_bytes(data)
        code = "".join(path.read_text() for path in (ROOT / "src/weft").glob(sources))
        words = sorted({*re.findall(r'"([\w.<*>]{2,50})"', code, re.ASCII), *NUMBERS})
        seeds.with_name("words").write_text("".join(f'"{word}"\n' for word in words))


if __name__ == "__main__":
    main(*sys.argv[1:])
