"""Rows from each format of file. The oracles are the libraries that write them."""

import bz2
import csv
import datetime
import decimal
import gzip
import io
import json
import lzma
import math
import random
import subprocess
import zipfile

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from program import read_rows
from sources_probe import SourcesProbe, fault_of, rows_of, write_files

ROWS = [
    {"prompt": 'the "cat", é; 猫\tsat', "completion": "on\nthe 😀 mat"},
    {"prompt": " what is {it}] \\", "completion": "007"},
    {"prompt": "a|b", "completion": "|"},
]
PIECES = [*"ab ,;\t|\"'\\\n{}[]:é猫😀\u2028\x01", '""', "\n\n", "NaN", "text"]
MEGABYTE = 1 << 20


@pytest.fixture
def probe(build, tmp_path):
    return SourcesProbe(build, tmp_path)


def as_lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


def as_table(rows, **options):
    text = io.StringIO(newline="")
    writer = csv.DictWriter(text, list(rows[0]), **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, **options)
    return sink.getvalue()


def as_arrow(table, new=pa.ipc.new_file, **options):
    sink = io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def random_text(draw, pieces=PIECES, longest=12):
    return "".join(draw.choices(pieces, k=draw.randint(0, longest)))


def test_the_same_rows_give_the_same_tokens_in_every_format(weft, llama, tmp_path):
    lines, table = as_lines(ROWS).encode(), pa.Table.from_pylist(ROWS)
    files = {
        "a.jsonl": lines,
        "a.json": json.dumps(ROWS, indent=2),
        "a.csv": as_table(ROWS),
        "a.tsv": as_table(ROWS, delimiter="\t"),
        "a.jsonl.gz": gzip.compress(lines),
        "a.csv.zst": zstd(as_table(ROWS).encode()),
        "a.parquet": as_parquet(table),
        "a.arrow": as_arrow(table),
        "folder/1.jsonl": as_lines(ROWS[:1]),
        "folder/2/3.csv": as_table(ROWS[1:]),
    }
    write_files(tmp_path, files)
    saved = datasets.Dataset.from_list(ROWS)
    saved.save_to_disk(tmp_path / "saved", num_shards=2)
    datasets.DatasetDict(test=saved.select([0]), train=saved).save_to_disk(tmp_path / "splits")
    sources = [*list(files)[:-2], "folder", "folder/**/*.*", "saved", "splits"]

    expected = weft.examples(model=llama, dataset="a.jsonl")
    assert len(expected) == len(ROWS)
    assert weft.examples(model=llama, dataset=",".join(sources)) == expected * len(sources)


@pytest.mark.parametrize(
    "content",
    [as_table(ROWS).encode(), as_parquet(pa.Table.from_pylist(ROWS))],
    ids=["csv", "parquet"],
)
def test_a_pipe_is_known_by_its_content(weft, llama, content):
    command = weft.command("data", "--json", model=llama, dataset="/dev/stdin")
    piped = subprocess.run(
        command, input=content, env=weft.environment, capture_output=True, check=True
    )
    assert read_rows(piped.stdout) == weft.examples(model=llama, dataset=weft.rows(ROWS))


def test_files_as_really_saved_give_the_clean_rows(probe):
    lines = as_lines(ROWS, ensure_ascii=False)
    table = as_table(ROWS, lineterminator="\n")
    semicolons = as_table(ROWS, delimiter=";")
    header, body = table.split("\n", 1)
    files = {
        "array.jsonl": json.dumps(ROWS),
        "lines.json": lines,
        "pretty.jsonl": as_lines(ROWS, indent=2),
        "flat.json": json.dumps(ROWS, indent=0),
        "run_on.jsonl": "".join(map(json.dumps, ROWS)),
        "commas.jsonl": lines.replace("}\n", "},\n"),
        "arrays.json": json.dumps(ROWS[:1], indent=1) + json.dumps(ROWS[1:], indent=1),
        "blanks.jsonl": "\n \n" + lines.replace("}\n", "} \n\t\n"),
        "joined.jsonl": lines.replace("\n", "\n\ufeff"),
        "json.csv": lines,
        "EXCEL.CSV": "\ufeff" + semicolons,
        "declared.csv": "sep=;\r\n" + semicolons,
        "tabs.csv": as_table(ROWS, delimiter="\t"),
        "commas.tsv": table,
        "quoted.csv": as_table(ROWS, quoting=csv.QUOTE_ALL) + '"",""\r\n',
        "title.csv": "Our rows\n\n" + table,
        "quoted_title.csv": '"Best" rows\n' + table,
        "padded_title.csv": "Our rows;\r\n;\r\n" + semicolons,
        "wide_title.csv": "Exported on 1 May, by us\n" + table,
        "groups.csv": "Given,Wanted,\n" + table,
        "empty_rows.csv": f"\n{header}\n\n,\n{body},\n",
        "joined.csv": as_table(ROWS[:1]) + "\ufeff" + as_table(ROWS[1:]),
        "windows_python.csv": as_table(ROWS, lineterminator="\r\r\n"),
        "members.gz": gzip.compress(lines.encode()[:9]) + gzip.compress(lines.encode()[9:]) + b"\0",
        "frames.zst": zstd(lines.encode()[:9]) + zstd(lines.encode()[9:]),
        "plain.jsonl.gz": lines,
        "a.parquet.gz": gzip.compress(as_parquet(pa.Table.from_pylist(ROWS))),
    }
    for suffix, text in [("jsonl", lines), ("json", json.dumps(ROWS, indent=1)), ("csv", table)]:
        files[f"crlf.{suffix}"] = text.replace("\n", "\r\n")
        files[f"cr.{suffix}"] = text.replace("\n", "\r")
        files[f"unended.{suffix}"] = text.rstrip("\n")
        for encoding in ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]:
            files[f"{encoding}.{suffix}"] = text.encode(encoding)
            files[f"marked_{encoding}.{suffix}.gz"] = gzip.compress(
                f"\ufeff{text}".encode(encoding)
            )
    for name, result in probe.read(files).items():
        assert rows_of(result) == ROWS, name
    assert "title.csv: line 3 is the header" in probe.log


def test_tables_of_unusual_shapes(probe):
    cases = {
        "one.csv": ('text\nHi, you\nso; and, so\n""\n', ["Hi, you", "so; and, so", ""]),
        "one_titled.csv": ("Stories\n\nText\nfirst\nsecond\n", ["first", "second"]),
        "words.csv": ("word\nbook\ntext\npage\n", ["book", "text", "page"]),
        "index.csv": (",sentence\n0,a b\n1,c\n", ["a b", "c"]),
        "spaced.csv": ('id, text\n1, "a, b"\n2, c\n', ["a, b", "c"]),
        "wider.csv": ("id,text\n1,a,\n2,b,,\n", ["a", "b"]),
        "bare.tsv": (
            'id\ttext\n1\t"So," I said\n2\t"open\n3\ta "b"\n',
            ['"So," I said', '"open', 'a "b"'],
        ),
        "decimal.csv": ("Our Score;Our Text\n1,5;a\n2,5;b\n", ["a", "b"]),
        "labels.csv": ("User Message,Its Kind\nWhy?,question\nSo.,text\n", ["question", "text"]),
        "header_only.csv": ("id,text", []),
        "empty.csv": ("", []),
    }
    for name, result in probe.read({name: text for name, (text, _) in cases.items()}).items():
        assert [list(row.values())[-1] for row in rows_of(result)] == cases[name][1], name


def test_random_tables_are_read_as_python_reads_them(probe):
    draw = random.Random(0)
    files, expected = {}, {}
    for number in range(300):
        names = draw.sample(["q", "a", "text", "Row Id", "é"], draw.randint(1, 4))
        delimiter, ending = draw.choice(",;\t|"), draw.choice(["\n", "\r\n"])
        # The first two tables are longer than a block, and than what decides the layout.
        count, longest = (2000, 1000) if number < 2 else (draw.randint(1, 8), 12)
        texts = [random_text(draw, [*PIECES, "\r", "\r\n", "\0"], longest) for _ in range(20)]
        rows = [{name: draw.choice(texts) for name in names} for _ in range(count)]
        rows = [dict.fromkeys(names, "x\ny")] + [
            row for row in rows if "".join(row.values()).strip()
        ]
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        text = as_table(rows, delimiter=delimiter, lineterminator=ending, quoting=quoting)
        files[f"{number}.csv"] = text
        expected[f"{number}.csv"] = list(csv.DictReader(io.StringIO(text, ""), delimiter=delimiter))
    for name, result in probe.read(files).items():
        assert rows_of(result) == expected[name], files[name][:500]


def random_value(draw, depth):
    kind = draw.randrange(6 if depth else 4)
    if kind == 4:
        return [random_value(draw, depth - 1) for _ in range(draw.randrange(4))]
    if kind == 5:
        return {random_text(draw): random_value(draw, depth - 1) for _ in range(draw.randrange(4))}
    return [random_text(draw), draw.randint(-(2**63), 2**64 - 1), draw.random(), None][kind]


def test_random_json_is_read_as_python_reads_it(probe):
    draw = random.Random(1)
    rows = [{"a": random_value(draw, 3), "b": random_text(draw)} for _ in range(1000)]
    rows.insert(700, {"long": '\\"' * 300_000})
    files = {
        "lines.jsonl": as_lines(rows),
        "array.json": json.dumps(rows, ensure_ascii=False),
        "wide.json": as_lines(rows, indent=1, ensure_ascii=False)
        .replace("\n", "\r\n")
        .encode("utf-16"),
    }
    for name, result in probe.read(files).items():
        assert rows_of(result) == rows, name


def test_json_that_only_python_writes_and_arrays_of_texts(probe):
    row = {"text": "NaN", "a": math.nan, "b": [math.inf, -math.inf], "c": 10**30}
    results = probe.read({"nan.jsonl": as_lines([row]), "texts.json": '["a", "b\\n"]'})
    assert rows_of(results["nan.jsonl"]) == [{"text": "NaN", "a": None, "b": [None] * 2, "c": 1e30}]
    assert rows_of(results["texts.json"]) == [{"text": "a"}, {"text": "b\n"}]


def test_rows_know_where_they_start(probe):
    files = {
        "a.jsonl": '\r\n{"a": 1}\r\r{"a": 2}',
        "a.json": '[\n {\n  "a": 1\n }, {"a": 2}]',
        "a.csv": 'a,b\r\n"1\n",1\r\n2,2',
        "a.parquet": as_parquet(pa.table({"a": [1, 2]}), row_group_size=1),
    }
    places = [[row["place"] for row in result["rows"]] for result in probe.read(files).values()]
    assert places == [["line 2", "line 4"]] * 3 + [["row 1", "row 2"]]


@pytest.mark.parametrize("sample_by", ["document", "paragraph", "line"])
def test_a_long_text_comes_in_parts_that_join_up(probe, sample_by):
    paragraphs = [
        "a\nb",
        "the é cat\n" * 150_000 + "sat",
        "x" + "猫" * 500_000,
        "y" * MEGABYTE,
        "z",
    ]
    text = "\n \n\n".join(paragraphs) + "\n"
    if sample_by == "line":
        text = text.replace("the é cat\n" * 149_990, "")
    expected = {
        "document": [text],
        "paragraph": paragraphs,
        "line": [line for line in text.split("\n") if line.strip()],
    }[sample_by]
    [result] = probe.read({"a.txt": text.replace("\n", "\r\n")}, sample_by).values()
    texts, places = [""], set()
    for part, row in zip(result["rows"], rows_of(result), strict=True):
        assert len(row["text"].encode()) <= MEGABYTE
        texts[-1] += row["text"]
        places.add(part["place"])
        if part["continues"]:
            assert row["text"].endswith("\n") or "\n" not in row["text"]
        else:
            texts.append("")
    assert texts == [*expected, ""]
    assert len(places) == len(expected)


def test_nested_and_unusual_columns_become_json(probe):
    call = {"role": "assistant", "calls": [{"name": "f", "arguments": {"x": 1}}]}
    columns = {
        "messages": pa.array([[{"role": "user", "content": "a\r\0\x1f"}, call], [], None]),
        "ids": pa.array([[1, None], [], [2**31 - 1]], pa.large_list(pa.int32())),
        "pair": pa.array([[1, 2], [3, 4], [5, 255]], pa.list_(pa.uint8(), 2)),
        "large": pa.array(["é", None, ""], pa.large_string()),
        "view": pa.array(["longer than twelve bytes", "b", None], pa.string_view()),
        "kind": pa.array(["x", None, "x"]).dictionary_encode(),
        "real": pa.array([1.0, 0.1, None], pa.float32()),
        "flag": pa.array([True, False, None]),
        "nothing": pa.nulls(3),
    }
    expected = pa.table(columns).to_pylist()
    expected[0]["messages"] = [{"role": "user", "content": "a\r\0\x1f"}, call]
    converted = {
        "map": (pa.array([[("k", 1)]] * 3, pa.map_(pa.string(), pa.int8())), {"k": 1}),
        "json": (pa.array(['{"k": [null]}'] * 3, pa.json_()), {"k": [None]}),
        "bytes": (pa.array([b"text"] * 3), "text"),
        "nan": (pa.array([math.nan] * 3), None),
        "price": (pa.array([decimal.Decimal("1.50")] * 3), "1.50"),
        "day": (pa.array([datetime.date(2024, 1, 2)] * 3), "2024-01-02"),
        "image": (pa.array([{"bytes": b"\x89PNG"}] * 3), {"bytes": {"unsupported": "binary"}}),
        "time": (pa.array([1, 2, 3], pa.timestamp("ms")), {"unsupported": "timestamp"}),
    }
    table = pa.table(columns | {name: column for name, (column, _) in converted.items()})
    expected = [row | {name: value for name, (_, value) in converted.items()} for row in expected]
    files = {
        "groups.parquet": as_parquet(table, row_group_size=2, compression="zstd"),
        "file.arrow": as_arrow(table, compression="lz4"),
        "stream.arrow": as_arrow(table, pa.ipc.new_stream),
    }
    results = probe.read(files | {"empty.parquet": as_parquet(table.slice(0, 0))})
    for name in files:
        assert json.dumps(rows_of(results[name])) == json.dumps(expected), name
    assert rows_of(results["empty.parquet"]) == []


def zipped(name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, "a")
    return data.getvalue()


def test_a_file_that_cannot_be_read_is_named_with_the_cause(probe):
    lines, table = as_lines(ROWS).encode(), pa.Table.from_pylist(ROWS)
    twice = pa.Table.from_arrays([["a"], ["b"]], names=["text", "text"])
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
    probe.check_faults(
        {
            "cut.gz": (gzip.compress(lines)[:-3], "gzip file: it is cut short"),
            "sum.gz": (gzip.compress(lines)[:-8] + bytes(8), "gzip file: incorrect data check"),
            "cut.zst": (zstd(lines)[:-3], "zstd file: it is cut short"),
            "cut.parquet": (as_parquet(table)[:-9], "cannot read the Parquet file"),
            "cut.arrow": (as_arrow(table, pa.ipc.new_stream)[:-20], "cannot read the Arrow file"),
            "cut.json": (json.dumps(ROWS)[:-1], "the array's ] is missing"),
            "cut_row.json": ('[{"a": 1},\n{"a": ', "line 2: not valid JSON: the row that starts"),
            "break.json": ('[{\n"a": "b\nc"}]', "line 2: not valid JSON: the line ends inside"),
            "cut.csv": ('a,b\n1,2\n3,"4\n', "line 3: a quote opens a cell"),
            "cut16.txt": ("a\nb😀".encode("utf-16")[:-2], "line 2: the file is UTF-16"),
            "appended.txt": (
                b"a" * 9000 + b"\n\n" + "b".encode("utf-16-le"),
                "on line 3 has a NUL",
            ),
            "twice.csv": ("text,a,text\n1,2,3\n", 'line 1: the header has the column "text" twice'),
            "twice.parquet": (as_parquet(twice), 'the column "text" twice'),
            "header.csv": ("é,a\n1,2".encode("cp1252"), "Windows-1252"),
            "pointer.parquet": (pointer, "git lfs pull"),
            "page.csv": ("\n<!DOCTYPE html>\n<html>", "a web page"),
            "fence.csv": ("```csv\ntext\na\n```", "code fence"),
            "lines.parquet": (lines, "does not start as a Parquet"),
            "book.csv": (zipped("xl/workbook.xml"), "Excel workbook"),
            "rows.zip": (zipped("rows.csv"), "zip archive"),
            "rows.jsonl.bz2": (bz2.compress(lines), "bzip2"),
            "rows.jsonl.xz": (lzma.compress(lines), "xz"),
            "ids.bin": (b"A\0\x01\0B\0C\0", "is binary"),
        }
    )


def test_a_bad_row_is_named_and_spares_the_others(probe):
    good = '{"a": "b"}\n'
    cases = {
        "latin.jsonl": (
            (good + '{"a": "café"}\n' + good).encode("cp1252"),
            "line 2: the row is not UTF-8",
        ),
        "latin.csv": (
            "a,b\n1,2\n3,café\n4,5".encode("cp1252"),
            '"b" is not UTF-8: it has the byte 0xE9 after "caf"',
        ),
        "first.jsonl": ('{"a": "b"\n' + good * 2, "line 1: not valid JSON at column"),
        "python.jsonl": (
            good + "{'a': 'b'}\n" + good,
            "line 2: the row has Python's single quotes",
        ),
        "twice.jsonl": (good + '{"a": 1, "a": 2}\n' + good, 'line 2: the key "a" appears twice'),
        "comment.jsonl": ("// rows\n" + good * 2, "line 1: not valid JSON: comments such as"),
        "comma.jsonl": (good + '{"a": 1, }\n' + good, "line 2: not valid JSON: there is a comma"),
        "list.jsonl": (f"[{good.strip()}]\n" + good * 2, "line 1: the row is a list"),
        "item.json": (
            f'[{good}, {{"a":\n b}}, {good}]',
            "line 2: within the row that starts there",
        ),
        "short.csv": ("a,b\n1,2\n3\n4,5", 'line 3: "b" is missing'),
        "long.csv": ("a,b\n1,2\n3,4,5\n6,7", "line 3: the row has 3 cells, and the header 2"),
        "quote.csv": ('a,b\n1,2\n3,"open\n"4",5', 'line 3: "b" starts with a quote'),
    }
    results = probe.read({name: content for name, (content, _) in cases.items()})
    for name, (_, cause) in cases.items():
        assert cause in fault_of(results[name]), name
        assert len(results[name]["rows"]) == 3, name


def test_text_that_is_not_utf8_is_named_by_its_own_line(probe):
    probe.check_faults(
        {
            "short.txt": (b"a\nb\ncaf\xe9", "the text on line 3 is not UTF-8"),
            "long.txt": (b"the cat\n" * 200_000 + b"\x93", "the text on line 200001 is not UTF-8"),
        }
    )


def test_limits_are_far_away_and_refused_past(probe):
    def nested(depth):
        return '{"a":' * depth + "1" + "}" * depth

    def endless(start):
        return zstd(start) + zstd(b"x" * MEGABYTE) * 4096

    keys = json.dumps(dict.fromkeys(range(200_000)))
    probe.check_faults(
        {
            "deep.jsonl": (nested(129), "nests more than 128 levels"),
            "deeper.json": ("[" * 10**6 + "]" * 10**6, "nests more than 128 levels"),
            "wide.jsonl": (keys, "more than 20,000 keys"),
            "wide_and_cut.jsonl": (keys[:-1], "more than 20,000 keys"),
            "wide.csv": ("a," * 10**6, "more than 20,000 columns"),
            "large.jsonl.zst": (
                endless(b'{}\n{"a": "'),
                "line 2: the row is larger than the limit of 64 MB",
            ),
            "large.json.zst": (endless(b'[{"a": "'), "line 1: the row is larger"),
            "large.csv.zst": (endless(b'a,b\n1,"'), "line 2: the row is larger"),
        }
    )
    [result] = probe.read({"deepest.jsonl": nested(128)}).values()
    assert rows_of(result) == [json.loads(nested(128))]
