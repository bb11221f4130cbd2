"""The docs' links resolve, and their snippets run as written on a tiny model."""

import functools
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from program import status_of, write_rows

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^|[\s/'])(?:weft|(\./run)) +([a-z]+)\b(.*)")
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")

HUB_MODEL = re.compile(r"(?:HuggingFaceTB|Qwen|deepseek-ai|distilbert|google|meta-llama)/[\w.-]+")
# Snippets of these pages, and lines with these words, need hardware, a network or a build.
NOT_RUN_PAGES = {"development.md", "gpu-check.md", "gpus.md", "tpus.md"}
NOT_RUN_WORDS = re.compile(r"push|wandb|\.easy|…")
RUN_LINE = re.compile(r"(weft|\./run) +(train|eval|data|plan|generate|export|doctor)\b")


def snippets(page):
    """Each fenced block's language and code, with continued lines joined."""
    return [(kind, code.replace("\\\n", " ")) for kind, code in FENCE.findall(page.read_text())]


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    slugs = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    return slugs | set(re.findall(r'<a id="(.+?)">', prose(page)))


def runnable_snippets():
    for page in PAGES:
        if page == TUTORIAL or page.name in NOT_RUN_PAGES:
            continue
        for number, (kind, code) in enumerate(snippets(page)):
            if kind == "sh":
                lines = [line for line in code.splitlines() if RUN_LINE.match(line)]
                code = "\n".join(line for line in lines if not NOT_RUN_WORDS.search(line))
            if kind in ("sh", "yaml", "python") and code:
                yield pytest.param(kind, code, id=f"{page.name}-{number}")


@pytest.fixture
def shell(weft, llama, tmp_path, monkeypatch):
    """Runs a script in a folder that looks like a checkout, and returns its stdout."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "bin").mkdir()
    for name in ("run", "bin/weft"):
        (tmp_path / name).symlink_to(weft.program.resolve())
    # A local folder wins over the Hub id of the same name, so no snippet needs editing.
    texts = [path.read_text() for path in [*PAGES, *ROOT.glob("examples/*.yaml")]]
    for model in set(HUB_MODEL.findall("\n".join(texts))):
        (tmp_path / model).parent.mkdir(exist_ok=True)
        (tmp_path / model).symlink_to(llama)
    variables = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "HF_HUB_OFFLINE": "1"}
    for name, value in (weft.environment | variables).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "python")

    def run(script):
        command = ["bash", "-exc", script]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert result.returncode == 0, result.stderr
        assert "does not use" not in result.stderr
        return result.stdout

    return run


def test_relative_links_and_anchors_resolve():
    broken, links = [], 0
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            links += 1
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert links > 100
    assert not broken


def test_every_command_and_flag_in_the_docs_exists(weft):
    @functools.cache
    def help_of(command):
        return weft.run(command, "--help").stdout

    def accepted_by(is_run, command, arguments):
        """The text that declares the command's flags."""
        if is_run and command == "bench":
            name = re.match(r" +([a-z_]+)", arguments)
            files = [f"bench/{name[1] if name else 'speed'}.py", "bench/measuring.py"]
        elif is_run and command in ("wheel", "fuzz", "lint"):
            files = ["run"]
        else:
            return help_of(command)
        return "".join((ROOT / file).read_text() for file in files)

    lines = []
    for page in PAGES:
        blocks = [code for kind, code in snippets(page) if kind in ("sh", "console")]
        lines += [line.split(" #")[0] for code in blocks for line in code.splitlines()]
        lines += re.findall(r"`([^`\n]+)`", prose(page))
    for example in [*ROOT.glob("examples/*.yaml"), ROOT / "examples/train.slurm"]:
        lines += re.findall(r"^#   (.*)", example.read_text().replace("\\\n#", ""), re.MULTILINE)

    # The flags of `./run test` and `./run suite` are pytest's.
    matches = [
        match for match in map(COMMAND.search, lines) if match and match[2] not in ("test", "suite")
    ]
    assert len(matches) > 100
    unknown = {
        match.string: flags
        for match in matches
        if (flags := set(FLAG.findall(match[3])) - set(FLAG.findall(accepted_by(*match.groups()))))
    }
    assert not unknown


def test_the_tutorial_runs_from_start_to_finish(shell, capsys):
    printed = ""
    for kind, code in snippets(TUTORIAL):
        if kind == "yaml":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
        elif kind == "sh":
            printed += shell(code)
        elif kind == "python":
            exec(code, {})
    base, tuned, longer, merged = map(json.loads, re.findall(r'\{"loss".*?\}', printed))
    assert base["tokens"] == tuned["tokens"] == longer["tokens"] == merged["tokens"]
    assert tuned["loss"] < base["loss"] - 0.1
    assert merged["loss"] == pytest.approx(tuned["loss"], abs=0.02)
    assert Path("runs/tutorial/adapter_config.json").exists()
    assert Path("tutorial-model/model.safetensors").exists()
    assert capsys.readouterr().out, "transformers printed no answer"


def write_inputs(code, shell):
    """Creates the files and the earlier runs that a snippet assumes the reader has."""
    for name in ("chats", "my_chats", "held_out"):
        Path(f"{name}.jsonl").symlink_to(ROOT / "examples/chats.jsonl")
    for name in ("part1", "part2"):
        write_rows(Path(f"{name}.jsonl"), [{"question": name, "answer": "it is blue"}])
    Path("alpaca.csv").write_text("instruction,output\nthe cat,it is blue\n")
    if "openai/gsm8k" in code:
        Path("openai/gsm8k/main").mkdir(parents=True)
        problems = [{"question": f"{n} + 1", "answer": f"{n + 1}"} for n in range(20)]
        write_rows(Path("openai/gsm8k/main/train.jsonl"), problems)
    Path("faq.csv").write_text("question,topic,answer\nthe cat,pets,it is blue\nthe dog,,red\n")
    Path("reviews.csv").write_text("text,label\nfine,good\ndull,bad\n")
    write_rows(Path("prompts.jsonl"), [{"instruction": "the cat"}])
    rated = [{"prompt": "it", "completion": text, "label": text == " is"} for text in (" is", "s")]
    write_rows(Path("rated.jsonl"), rated)
    job = {
        "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "dataset": "chats.jsonl",
        "output_dir": "runs/job",
        "total_batch_size": 1,
        "max_steps": 500 if "checkpoint-500" in code else 2,
    }
    for name in ("job", "sft_config"):
        Path(f"{name}.yaml").write_text(json.dumps(job))
    for name in ("chat", "lora"):
        if f"runs/{name}" in code and f"train examples/{name}.yaml" not in code:
            shell(f"weft train examples/{name}.yaml")
    heads = {
        "runs/judge": "examples/pairs.jsonl --objective reward",
        "runs/reviews": "reviews.csv --objective classify",
    }
    for folder, data in heads.items():
        if folder in code and f"--output_dir {folder}" not in code:
            shell(f"weft train --model {job['model']} --dataset {data} --output_dir {folder}")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "code"), list(runnable_snippets()))
def test_a_snippet_runs(shell, kind, code):
    write_inputs(code, shell)
    if kind == "sh":
        shell(code)
    elif kind == "python":
        exec(f"import weft\n{code}", {})
    else:
        Path("job.yaml").write_text(code)
        data = "" if "dataset:" in code else "--dataset chats.jsonl"
        shell(f"weft train job.yaml --model HuggingFaceTB/SmolLM2-135M --nproc 2 {data}")
    statuses = {status_of(file.parent) for file in Path().glob("runs/*/status.json")}
    assert statuses <= {"finished", "stopped"}
    assert statuses or not re.search(r"\btrain\b(?!.*--prepare_only)", code)
