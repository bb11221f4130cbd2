"""The files and rows that are read are those that the user meant, or the command is refused."""

import gzip
import io
import json
import re
import shlex
import shutil
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hub_server import Hub
from program import contents, write_rows
from sources_probe import SourcesProbe, fault_of, rows_of, write_files
from tiny_models import chat, random_examples

ROW = '{"text": "the cat"}\n'
PAIRS = [{"prompt": f'the "cat" {number}/é', "completion": "sat]}"} for number in range(12)]
CHATS = [chat("the cat", "sat"), chat("the mat", "is blue")]


@pytest.fixture
def probe(build, tmp_path):
    return SourcesProbe(build, tmp_path)


def advised_glob(message):
    """As a shell would hand it over."""
    return shlex.split(re.search(r"'[^' ]*\*\*[^']*'", message)[0])[0]


def test_yaml_that_pyyaml_refuses_is_refused(weft, llama, probe, tmp_path):
    job = f'model: {llama}\ndataset: {weft.rows(PAIRS)}\noutput_dir: "out\nmax_steps: 1\n'
    card = '---\nconfigs:\n- config_name: "all\n  data_files: a.jsonl\n---\n'
    for text in (job, card.strip("-\n")):
        with pytest.raises(yaml.YAMLError):
            yaml.safe_load(text)
    write_files(tmp_path, {"job.yaml": job, "set/README.md": card, "set/a.jsonl": ROW})
    assert "job.yaml, line 3: not valid YAML: a quote opens" in weft.refusal("train", "job.yaml")
    assert "README.md, line 3" in probe.find("set")[0]["error"]


def test_a_data_card_is_refused_past_its_limits_or_if_it_asks_for_other_rows(probe, tmp_path):
    laughs = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(9))
    config = "configs:\n- config_name: all\n"
    causes = {
        "aliases": (f"a0: &a0 x\n{laughs}{config}", "past the limit of 1,000,000 values"),
        "deep": (f"{config}a: {'[' * 200}{']' * 200}\n", "more than 128 levels"),
        "large": (f"{config}a: {'x' * 16_000_000}\n", "larger than the limit of 16 MB"),
        "rows": (f"{config}  skiprows: 2\n", "sets skiprows"),
    }
    for name, (card, _) in causes.items():
        write_files(tmp_path / name, {"README.md": f"---\n{card}---\n", "a.jsonl": ROW})
    for (name, (_, cause)), found in zip(causes.items(), probe.find(*causes), strict=True):
        assert cause in found.get("error", ""), name


def test_a_run_inside_its_dataset_resumes(weft, llama, probe, tmp_path):
    write_rows(tmp_path / "rows.jsonl", PAIRS)
    shutil.copytree(llama, tmp_path / "base")
    job = {"model": "base", "dataset": ".", "output_dir": "out", "cache_dir": "cache"}
    weft.train(**job, max_steps=1, report_to="tensorboard")
    assert "after step 1 of 2" in weft.train(**job, max_steps=2).stderr

    others = ["cache/rows/rows-0123456789abcdef.jsonl", "out/wandb/run-1/wandb-summary.json"]
    write_files(tmp_path, dict.fromkeys([*others, "out/mine.jsonl"], ROW))
    folder, glob, spelt = probe.find(".", "**/*", "o*/metrics.jsonl")
    assert folder["files"] == ["./out/mine.jsonl", "./rows.jsonl"]
    assert glob["files"] == ["out/mine.jsonl", "rows.jsonl"]
    assert spelt["files"] == ["out/metrics.jsonl"]


def test_no_file_of_a_folder_is_left_out_unasked(probe, tmp_path):
    essays = [f"essay {number}.txt" for number in range(50)]
    taken = {
        "chance": ([*essays, "strength training.txt"], []),
        "notes": (["train.csv"], ["LICENSE.txt", "train.xlsx", "paper.pdf", "test.csv"]),
    }
    refused = {
        "held": ([*essays, "blood test.txt"], "essay 0.txt"),
        "extra": (["train.jsonl.gz", "more.jsonl.gz"], "more.jsonl.gz"),
        "formats": (["a.jsonl"], "b.txt"),
        "documents": (["a.txt"], "b.md"),
    }
    for name, (files, rest) in taken.items():
        write_files(tmp_path / name, dict.fromkeys(files + rest, ROW))
    for name, (files, lost) in refused.items():
        write_files(tmp_path / name, dict.fromkeys([*files, lost], ROW))
    for name, found in zip(taken, probe.find(*taken), strict=True):
        assert found["files"] == sorted(f"{name}/{file}" for file in taken[name][0])
    errors = [found.get("error", "") for found in probe.find(*refused)]
    for (_, lost), error in zip(refused.values(), errors, strict=True):
        assert lost in error
    for name, found in zip(refused, probe.find(*map(advised_glob, errors)), strict=True):
        assert found["files"] == sorted(f"{name}/{file}" for file in refused[name][0])


def test_a_name_with_a_comma_is_the_file_that_exists(weft, llama, tmp_path):
    write_rows(tmp_path / "FAQ, March.jsonl", PAIRS[:2])
    write_rows(tmp_path / "more.jsonl", PAIRS[2:])
    assert len(weft.examples(model=llama, dataset="FAQ, March.jsonl,more.jsonl")) == len(PAIRS)


def test_rows_inside_one_json_object_are_read(probe):
    frame = pd.DataFrame(PAIRS)
    files = {f"{each}.json": frame.to_json(orient=each) for each in ("columns", "index", "split")}
    files |= {
        "labelled.json": frame.set_axis(list("abcdefghijkl")).to_json(indent=2),
        "lists.json": json.dumps(frame.to_dict("list")),
        "data.json": json.dumps({"data": PAIRS}),
        "versioned.json": json.dumps({"version": 1, "faq": PAIRS, "tags": ["a"], "n": 2}, indent=1),
        "table.json": frame.to_json(orient="table", index=False),
    }
    for name, result in probe.read(files).items():
        assert rows_of(result) == PAIRS, name

    many = pd.DataFrame({"text": [f"{number:50}" for number in range(30_000)]})
    large = {"many.json": many.to_json(), "wrapped.json": many.to_json(orient="table", index=False)}
    for result in probe.read(large).values():
        assert rows_of(result) == many.to_dict("records")

    probe.check_faults(
        {
            "splits.json": (json.dumps({"train": PAIRS, "test": PAIRS}), 'another is "test"'),
            "cut.json": (json.dumps({"data": PAIRS})[:-1], "does not end with its object"),
            "cut_table.json": (frame.to_json()[:-1], "not valid JSON"),
            "uneven.json": (
                '{"prompt": ["a", "b"], "completion": ["c"]}',
                "not have the same rows",
            ),
        }
    )


def test_a_file_of_one_row_stays_one_row(probe):
    question, answer = CHATS[0]
    rows = [
        {"messages": CHATS[0]},
        {"dialog": CHATS[0]},
        {"messages": [{"role": "user", "text": "a"}]},
        {"chosen": question, "rejected": answer},
        {"input_ids": [1, 2], "tokens": ["a", "b"]},
        {"text": "a", "data": [{"text": "b"}]},
        {"q": "a", "a": "b", "links": [{"url": "c"}]},
    ]
    results = probe.read({f"{number}.jsonl": json.dumps(row) for number, row in enumerate(rows)})
    assert [rows_of(result) for result in results.values()] == [[row] for row in rows]


def test_a_bare_list_of_messages_is_a_chat(probe):
    shared = [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]
    files = {
        "lines.jsonl": "\n".join(map(json.dumps, CHATS)),
        "pretty.jsonl": "\n".join(json.dumps(each, indent=1) for each in CHATS),
        "array": json.dumps(CHATS),
        "wrapped.json": json.dumps({"data": CHATS}),
    }
    for name, result in probe.read(files).items():
        assert rows_of(result) == [{"messages": each} for each in CHATS], name
    [alone] = probe.read({"alone.json": json.dumps(shared)}).values()
    assert rows_of(alone) == [{"conversations": shared}]


def test_the_syntax_of_other_formats_is_never_text(probe):
    document = io.BytesIO()
    with zipfile.ZipFile(document, "w") as archive:
        archive.writestr("word/document.xml", "<w:t>the cat</w:t>")
    frame = pd.DataFrame(PAIRS)
    probe.check_faults(
        {
            "a.yaml": (yaml.safe_dump(PAIRS), "is YAML"),
            "a.YML.gz": (gzip.compress(yaml.safe_dump(PAIRS).encode()), "is YAML"),
            "a.xml": (frame.to_xml(parser="etree", xml_declaration=False), "is XML"),
            "export": (frame.to_xml(parser="etree"), "is XML"),
            "a.html": (frame.to_html(), "is a web page"),
            "a.toml": ('text = "the cat"', "configuration file"),
            "a.srt": ("1\n00:00:01,000 --> 00:00:02,000\nthe cat\n", "subtitles"),
            "a.rtf": (r"{\rtf1\ansi the cat}", "Rich Text Format"),
            "rich.txt": (r"{\rtf1\ansi the cat}", "Rich Text Format"),
            "a.docx": (document.getvalue(), "Save it as plain text"),
            "a.pkl": ("(lp0\nVthe cat\np1\na.", "binary"),
        }
    )
    texts = {"yaml.txt": yaml.safe_dump(PAIRS), "xml.txt": "<?xml?><a/>", "a.md": "# The cat"}
    for name, result in probe.read(texts).items():
        assert rows_of(result) == [{"text": texts[name]}]
    rows = {
        "lines.txt": frame.to_json(orient="records", lines=True),
        "excel.txt": frame.to_csv(sep="\t", index=False).encode("utf-16"),
    }
    for name, result in probe.read(rows).items():
        assert rows_of(result) == PAIRS, name


def test_each_reader_refuses_past_its_limits(probe, tmp_path):
    nested = pa.array([1])
    for _ in range(200):
        nested = pa.StructArray.from_arrays([nested], ["a"])
    pq.write_table(pa.table({"a": nested}), tmp_path / "deep.parquet", store_schema=False)
    pq.write_table(pa.table({"a": ["x" * 2**26]}), tmp_path / "large.parquet", compression="zstd")
    deep, large = map(fault_of, probe.read(["deep.parquet", "large.parquet"]).values())
    assert "nest" in deep
    assert "row 1: the row is larger than the limit of 64 MB" in large
    thrice = gzip.compress(gzip.compress(gzip.compress(ROW.encode())))
    table = gzip.compress(b'{"text": {"0": "') + gzip.compress(b"x" * 2**20) * 4096
    probe.check_faults(
        {
            "thrice.gz": (thrice, "compressed more than 2 times"),
            "table.json.gz": (table, 'to_json(path, orient="records", lines=True)'),
        }
    )


def test_env_reaches_the_clients_and_no_secret_is_stored(weft, llama, tmp_path):
    variables = {"WANDB_MODE": "offline", "WANDB_API_KEY": "5ec7e7" * 6 + "abcd"}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump({"env": variables, "report_to": "wandb"}))
    run = weft.train("job.yaml", model=llama, dataset=weft.rows(PAIRS), max_steps=1)
    assert len(list(run.folder.glob("wandb/offline-run-*"))) == 1
    assert yaml.safe_load((run.folder / "run.yaml").read_text())["env"] == {"WANDB_MODE": "offline"}
    written = contents(run.folder) | {"log": run.stderr.encode()}
    assert [name for name, content in written.items() if b"5ec7e7" in content] == []


def test_streaming_fetches_what_is_trained_on_and_goes_on_with_the_next_rows(weft, llama, tmp_path):
    examples = random_examples(100, longest=20)
    names = [f"data/train-{number:05}-of-00050.jsonl" for number in range(50)]
    lines = [json.dumps(row).encode() + b"\n" for row in examples]
    shards = {name: b"".join(lines[2 * at : 2 * at + 2]) for at, name in enumerate(names)}
    job = {"model": llama, "dataset": "owner/rows", "dataset_streaming": True}
    with Hub() as hub:
        hub.publish("datasets/owner/rows", shards)
        weft.environment = hub.environment(tmp_path / "hf")
        weft.run("train", **job, total_batch_size=4, max_steps=1, output_dir="out")
        assert [name for name, _ in hub.downloads] == names[:2]
        run = weft.train(**job, total_batch_size=4, max_steps=3, output_dir="out", dtype="auto")
        assert [name for name, _ in hub.downloads] == names[:6]
        assert "after step 1 of 3" in run.stderr
        lengths = [len(row["input_ids"]) for row in examples]
        totals = [sum(lengths[at : at + 4]) for at in (0, 4, 8)]
        assert run.series("tokens") == totals

        packed = weft.examples(**job, total_batch_size=2, max_steps=2, packing=True, max_length=64)
        assert 3 * 64 < sum(len(row["input_ids"]) for row in packed) < sum(lengths) / 2


def test_easydels_max_training_steps_never_repeats_the_data(weft, llama):
    job = {"total_batch_size": 2, "gradient_accumulation_steps": 2, "max_training_steps": 100}
    run = weft.train(model=llama, dataset=weft.rows(PAIRS), **job)
    assert run.series("step") == [1, 2, 3]
