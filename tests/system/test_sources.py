"""Which files a source names. The oracles are `datasets`, huggingface_hub and Python's glob."""

import glob
from pathlib import Path

import datasets
import huggingface_hub
import pytest
from hub_server import Hub
from sources_probe import SourcesProbe, write_files

ROW = b'{"text": "the cat"}\n'
REPO = "owner/rows"
CARD = b"""---
license: mit
configs:
- config_name: all
  data_files: "*/*.jsonl"
- config_name: en
  default: true
  data_files:
  - split: train
    path: [en/b.jsonl, en/a*]
  - split: held_out
    path: en/c.jsonl
- config_name: '2'
  data_dir: fr
---
# Rows
"""
CONFIGURED = [
    "en/a1.jsonl",
    "en/a2.jsonl",
    "en/b.jsonl",
    "en/c.jsonl",
    "fr/train.jsonl",
    "fr/dev.jsonl",
]
LAYOUTS = {
    "plain": ["b.jsonl", "a/c.jsonl", "notes.txt", "config.json", ".x.jsonl", "__x/y.jsonl"],
    "shards": [
        "data/train-00001-of-00002-ab.jsonl",
        "data/train-00000-of-00002-cd.jsonl",
        "data/extra_2-00000-of-00001.jsonl",
        "test.jsonl",
    ],
    "folders": ["x/train/a.jsonl", "train_2/b.jsonl", "my-val/train.jsonl", "contest/c.jsonl"],
    "names": ["my_train_1.jsonl", "x/train2.jsonl.gz", "dev.jsonl", "eval.jsonl", "restrain.jsonl"],
}


@pytest.fixture
def probe(build, tmp_path):
    return SourcesProbe(build, tmp_path)


@pytest.fixture
def hub(probe, tmp_path):
    with Hub() as server:
        files = {"README.md": CARD} | {name: ROW + name.encode() for name in CONFIGURED}
        server.commit = server.publish(f"datasets/{REPO}", files)
        server.page_size = 3
        probe.environment = server.environment(tmp_path / "hf")
        yield server


def downloaded(hub):
    return [name for name, _ in hub.downloads]


def test_splits_and_configs_are_those_of_the_datasets_library(probe, hub, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    cases = [(name, dict.fromkeys(files, ROW), None) for name, files in LAYOUTS.items()]
    configured = dict.fromkeys(CONFIGURED, ROW) | {"README.md": CARD}
    cases += [("configured", configured, config) for config in [None, "all", "2"]]
    requests, expected = [], []
    for name, files, config in cases:
        folder = write_files(tmp_path / name, files)
        hub.publish(f"datasets/owner/{name}", files)
        builder = datasets.load_dataset_builder(str(folder), config, cache_dir=tmp_path / "cache")
        for split, paths in builder.config.data_files.items():
            # A folder is refused where a file would be left out for its name.
            is_refused = name in ("folders", "names") and split == "train"
            for source in [f"owner/{name}"] if is_refused else [name, f"owner/{name}"]:
                requests.append({"name": source, "config": config or "", "splits": [str(split)]})
                names = [f"{source}/{Path(path).relative_to(folder)}" for path in paths]
                # Within a split that file names decide, weft sorts, and the library does not.
                names = names if name == "configured" else sorted(names)
                expected.append((names, set(builder.config.data_files) - {split}))
    found = [(each["files"], set(each["other_splits"])) for each in probe.find(*requests)]
    assert found == expected
    for left_out in ["notes.txt", "test.jsonl", "contest/c.jsonl", "restrain.jsonl"]:
        assert f"leaving out {left_out}" in probe.log
    assert probe.find("configured:2")[0]["files"] == ["configured/fr/train.jsonl"]


def test_globs_match_as_pythons_do(probe, tmp_path):
    names = ["a.csv", "b.jsonl", "d/a1.csv", "d/e/a2.csv", "d/.a.csv", "d/.f/a.csv", "[x]/a.csv"]
    write_files(tmp_path, dict.fromkeys(names, ROW))
    patterns = ["*", "**/*.csv", "d/**", "*/*/a?.csv", "d/.*", "[ab].*", f"{tmp_path}/d/**/a[!1]*"]
    for pattern, found in zip(patterns, probe.find(*patterns), strict=True):
        matches = glob.glob(pattern, root_dir=tmp_path, recursive=True)  # noqa: PTH207
        assert found["files"] == sorted(name for name in matches if (tmp_path / name).is_file())

    (tmp_path / "d/e/up").symlink_to(tmp_path / "d")
    circle, brackets = probe.find("d", "[x]/*.csv")
    assert (circle["files"], circle["split"]) == (["d/a1.csv", "d/e/a2.csv"], "")
    assert brackets["files"] == ["[x]/a.csv"]


def test_a_saved_data_set_has_only_the_files_that_it_lists(probe, tmp_path):
    rows = datasets.Dataset.from_dict({"text": ["a", "b"]})
    datasets.DatasetDict(train=rows, other=rows).save_to_disk(tmp_path / "saved")
    datasets.load_from_disk(tmp_path / "saved").map(lambda _: {"n": 1})
    assert list(tmp_path.glob("saved/other/cache-*.arrow"))
    other, alone, absent = probe.find(
        {"name": "saved", "splits": ["test", "other"]},
        "saved/other",
        {"name": "saved", "splits": ["test"]},
    )
    assert other["files"] == alone["files"] == ["saved/other/data-00000-of-00001.arrow"]
    assert (other["split"], other["other_splits"], alone["split"]) == ("other", ["train"], "")
    assert "saved has no split test. It has train, other" in absent["error"]


def test_a_mistyped_path_is_a_file_error(probe, hub, tmp_path):
    write_files(tmp_path, {"data/rows.jsonl": ROW, "empty/notes.md": ""})
    causes = {
        "data/rosw.jsonl": "the nearest is data/rows.jsonl",
        "dta/rows.jsonl": "the nearest is data",
        "data/rows": "No such file",
        "rows.jsnol": "No such file",
        "rows@2.csv": "No such file",
        "data:en": "data has no configs",
        "/no/such": "No such file",
        "data/*.csv": "no file matches",
        "empty": "holds no data files",
        f"{hub.url}/rows.csv": "is a URL",
    }
    for (name, cause), found in zip(causes.items(), probe.find(*causes), strict=True):
        assert cause in found["error"], name
    assert hub.requests == []
    assert (
        "No such file or directory.\nCheck the path; the nearest is data"
        in probe.find("dta")[0]["error"]
    )


def test_hub_files_are_fetched_when_read_and_then_work_offline(probe, hub, tmp_path):
    [found] = probe.find({"name": REPO, "fetch": 1})
    assert found["pinned"] == f"{REPO}:en@{hub.commit}"
    assert found["content_ids"][0] == f"{REPO}@{hub.commit}/en/b.jsonl"
    assert Path(found["paths"][0]).read_bytes() == ROW + b"en/b.jsonl"
    assert downloaded(hub) == ["README.md", "en/b.jsonl"]

    hub.requests.clear()
    assert probe.find({"name": found["pinned"], "config": "all", "fetch": 1}) == [found]
    probe.environment["HF_HUB_OFFLINE"] = "1"
    again, more, other = probe.find({"name": REPO, "fetch": 1}, {"name": REPO, "fetch": 2}, "a/b")
    assert again == found
    assert f"en/a1.jsonl of {REPO} is not in the cache" in more["error"]
    assert "HF_HUB_OFFLINE forbids" in other["error"]
    assert hub.requests == []

    del probe.environment["HF_HUB_OFFLINE"]
    hub.faults["api"] = [503]
    assert probe.find({"name": REPO, "fetch": 1}) == [found]
    assert "using the cached copy" in probe.log


def test_the_cache_is_shared_with_huggingface_hub(probe, hub, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    request = {"name": f"{REPO}:all", "fetch": 9}
    probe.find(request | {"cache": str(ours)})
    assert not (tmp_path / "hf").exists()
    options = {"repo_type": "dataset", "endpoint": hub.url, "token": False}
    hub.downloads.clear()
    huggingface_hub.snapshot_download(REPO, cache_dir=ours, **options)
    assert downloaded(hub) == []

    folder = huggingface_hub.snapshot_download(REPO, cache_dir=theirs, **options)
    listings = [
        huggingface_hub.get_cached_repo_tree(REPO, repo_type="dataset", cache_dir=cache)
        for cache in (ours, theirs)
    ]
    assert len(listings[0]) == len(CONFIGURED) + 1
    assert sorted(map(repr, listings[0])) == sorted(map(repr, listings[1]))
    probe.environment["HF_HUB_OFFLINE"] = "1"
    [found] = probe.find(request | {"cache": str(theirs)})
    assert found["paths"] == [f"{folder}/{name}" for name in sorted(CONFIGURED)]


def test_revisions_tokens_and_mirrors(probe, hub):
    old = hub.publish(f"datasets/{REPO}", {"old.csv": b"text\na"}, revision="refs/pr/1")
    hub.publish("datasets/owner/secret", {"a.jsonl": ROW}, access="private")
    assert "set HF_TOKEN" in probe.find("owner/secret")[0]["error"]
    probe.environment["HF_TOKEN"] = hub.token
    hub.page_size = None
    revised, secret = probe.find(
        f"hf://datasets/{REPO}@refs/pr/1", {"name": "owner/secret", "fetch": 1}
    )
    assert (revised["pinned"], revised["files"]) == (f"{REPO}:default@{old}", [f"{REPO}/old.csv"])
    assert Path(secret["paths"][0]).read_bytes() == ROW


def test_what_a_hub_data_set_lacks_is_named_with_what_it_has(probe, hub):
    hub.publish("datasets/owner/old", {"old.py": b"", "requirements.txt": b"numpy"})
    converted = {f"{config}/train/0000.parquet": b"" for config in ["en", "fr"]}
    hub.publish("datasets/owner/old", converted, revision="refs/convert/parquet")
    hub.publish("datasets/owner/card", {"README.md": b"---\n\nconfigs:\n- data_files: a\n---\n"})
    hub.publish("datasets/owner/gone", {"README.md": CARD, "en/a1.jsonl": ROW})
    cases = [
        (f"{REPO}:de", 'no config "de". It has all, en, 2'),
        ({"name": REPO, "splits": ["test", "dev"]}, "no split test or dev. It has train, held_out"),
        (f"{REPO}@v9", 'no revision "v9"'),
        ("owner/absent", "shows no such dataset"),
        ("owner/old", "name it owner/old@refs/convert/parquet"),
        ("owner/old@refs/convert/parquet", "several configs: en, fr"),
        ("owner/card", "owner/card/README.md, line 4"),
        ("owner/gone", 'no file "en/b.jsonl"'),
    ]
    *refused, found = probe.find(*(case for case, _ in cases), "owner/old:fr@refs/convert/parquet")
    for (_, cause), result in zip(cases, refused, strict=True):
        assert cause in result["error"]
    assert found["files"] == ["owner/old/fr/train/0000.parquet"]


def test_a_hub_data_set_gives_a_local_files_tokens(weft, llama, hub, tmp_path):
    local = weft.rows([{"text": "the cat"}, {"text": "the mat"}])
    datasets.Dataset.from_list([{"text": "the cat"}, {"text": "the mat"}]).to_parquet(
        tmp_path / "a.parquet"
    )
    shard = (tmp_path / "a.parquet").read_bytes()
    hub.publish("datasets/owner/texts", {"data/train-00000-of-00001.parquet": shard})
    expected = weft.examples(model=llama, dataset=local)
    weft.environment = hub.environment(tmp_path / "hf")
    assert weft.examples(model=llama, dataset="owner/texts") == expected
