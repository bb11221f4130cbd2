"""The Python package gives what the commands give."""

import inspect
import itertools
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import datasets
import nbclient
import nbformat
import pandas
import peft
import pytest
import trl
import yaml
from hub_uploads import WritableHub
from program import Trained, checkpoint_steps, contents
from tiny_models import chat, random_examples

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "python"))

import weft as package  # noqa: E402

CHATS = [{"messages": chat(f"the cat {number}", "it is blue")} for number in range(8)]


@pytest.fixture(autouse=True)
def surroundings(weft, monkeypatch):
    monkeypatch.chdir(weft.folder)
    monkeypatch.setattr(os, "environ", weft.environment | {"PYTHONPATH": str(ROOT / "python")})


@pytest.fixture
def job(llama):
    return {"model": llama, "dataset": CHATS, "total_batch_size": 2, "dtype": "float32"}


def test_the_types_are_those_of_the_declaration(weft):
    declared = weft.run("--help-python").stdout
    assert declared == (ROOT / "python/weft/_settings.py").read_text(), "see docs/development.md"
    assert "top_p" in inspect.signature(package.generate).parameters
    assert "prompt" not in inspect.signature(package.train).parameters
    assert "max_steps: " in package.train.__doc__


def test_the_package_imports_no_torch_and_is_also_the_command(weft):
    def python(*words):
        return subprocess.check_output([sys.executable, *words], text=True, env=os.environ)

    loaded = python("-c", "import sys, weft; print(*sys.modules)").split()
    assert not {"torch", "numpy", "tqdm", "huggingface_hub"} & set(loaded)
    version = weft.run("--version").stdout
    assert python("-m", "weft", "--version") == version == f"weft {package.__version__}\n"


def test_each_function_gives_what_its_command_gives(weft, job, capsys):
    file = job | {"dataset": weft.rows(CHATS)}
    expected = weft.train(**file, nproc=2, eval_dataset=file["dataset"])
    run = package.train(**job, nproc=2, mesh=(1, -1, 1, 1), shuffle=False, eval_dataset=CHATS)
    assert [line["loss"] for line in run.metrics] == expected.series("loss")
    assert [line["eval_loss"] for line in run.evaluations] == expected.series("eval_loss")
    assert (run.status, run.output_dir.parent) == ("finished", weft.folder / "runs")
    assert "4/4" in capsys.readouterr().err
    (curve, _) = run.plot().axes[0].lines
    assert list(curve.get_ydata()) == expected.series("loss")

    scores = package.eval(model=run, dataset=CHATS, dtype="float32")
    assert scores == weft.eval(model=expected.folder, dataset=file["dataset"])
    asked = {"model": package.export(run, "a, b"), "prompt": "--the cat", "max_new_tokens": 4}
    assert package.generate(**asked) + "\n" == weft.run("generate", **asked).stdout
    (weft.folder / "job.yaml").write_text(f"model: {job['model']}\nmemory_limit: 1MB")
    assert not package.plan("job.yaml")["fits"]
    assert package.plan("job.yaml", memory_limit=4e9, model_config={"rope_theta": 1e6})["fits"]


def test_rows_in_memory_are_read_as_a_file_of_them_is(weft, llama):
    table = datasets.Dataset.from_list(CHATS[::-1]).select(range(7, -1, -1))
    expected = weft.examples(model=llama, dataset=weft.rows(CHATS))
    for rows in (table, table.with_format("pandas"), table.to_pandas(), iter(CHATS)):
        assert package.data(model=llama, dataset=rows) == expected
    assert len(list(Path(os.environ["XDG_CACHE_HOME"], "weft/rows").iterdir())) == 1
    tokens = random_examples(3)
    mix = [datasets.Dataset.from_list(tokens).with_format("torch"), weft.rows(CHATS)]
    assert len(package.data(model=llama, dataset=mix)) == 11


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rat": 1}, "^learning_rat is not a setting. The nearest is learning_rate"),
        ({"max_steps": 1.5}, '^max_steps is "1.5"; expected a whole number'),
        ({"seed": object()}, "^seed is a object"),
        ({"dataset": pandas.DataFrame({"text": ["a", None]})}, '^dataset, row 2: "text" is null'),
        ({"dataset": [{"text": "a"}, "b"]}, "^dataset, row 2: it is a str"),
        ({"dataset": datasets.DatasetDict(test=None)}, r"such as \['test'\]"),
        ({"dataset": []}, "^dataset has no rows"),
        ({"dataset": [{"text": "a"}, {"text": None}]}, 'or pass on_bad_row="skip" to count'),
        ({"peft_config": peft.LoraConfig(bias="all")}, "^peft_config has bias='all'"),
        (
            {"dataset": "a.jsonl", "formatting_func": str},
            "^formatting_func works on rows in memory",
        ),
    ],
)
def test_an_exception_carries_the_message(job, settings, message, capsys):
    with pytest.raises(package.InputError, match=message):
        package.train(**job | settings)
    assert "error" not in capsys.readouterr().err


def test_callbacks_and_interrupts_stop_a_run_that_then_goes_on(weft, job):
    job |= {"max_steps": 60, "shuffle": False}
    unbroken = weft.train(**job | {"dataset": weft.rows(CHATS)})
    run = package.train(**job, nproc=1, on_step=lambda line: line["step"] < 2)
    assert (run.status, checkpoint_steps(run.output_dir)) == ("stopped", [2])
    assert (run.output_dir / "model.safetensors").exists()
    with pytest.raises(ZeroDivisionError):
        package.train(**job, on_step=lambda line: 1 / (line["step"] - 4))
    assert checkpoint_steps(run.output_dir) == [2, 4]

    went_on = []

    def interrupt(line):
        if line["step"] == 6:
            signal.raise_signal(signal.SIGINT)
            went_on.append(line)  # It might be stuck here.

    with pytest.raises(KeyboardInterrupt, match="The same command resumes") as caught:
        package.train(**job, on_step=interrupt)
    assert checkpoint_steps(caught.value.run.output_dir) == [4, 6]
    assert not went_on
    newest = package.generate(model=run.output_dir / "checkpoint-6", prompt="a", max_new_tokens=9)
    assert caught.value.run.generate("a", max_new_tokens=9) == newest
    resumed = Trained(package.train(**job).output_dir, "")
    assert (resumed.series("loss"), resumed.weights) == (unbroken.series("loss"), unbroken.weights)


def test_a_callback_that_fails_publishes_nothing(job, tmp_path, monkeypatch):
    with WritableHub() as hub:
        monkeypatch.setattr(os, "environ", hub.environment(tmp_path / "hf"))
        with pytest.raises(KeyError):
            package.train(**job, push_to_hub=True, hub_model_id="a", on_step=lambda line: line["x"])
        assert hub.files("me/a") == {}


def test_an_evaluation_can_stop_two_ranks(job):
    job |= {"eval_dataset": CHATS, "eval_steps": 1, "nproc": 2}
    run = package.train(**job, on_eval=lambda line: line["step"] != 2, progress=False)
    assert [line["step"] for line in run.metrics + run.evaluations] == [1, 2, 1, 2]


def test_a_run_that_an_evaluation_stops_has_the_best_weights(job):
    job |= {"eval_dataset": CHATS, "eval_steps": 1, "load_best_model_at_end": True}
    job |= {"greater_is_better": True, "learning_rate": 1e-3}  # so that the first is the best
    folder = package.train(**job, on_eval=lambda line: line["step"] < 3, progress=False).output_dir
    assert Trained(folder, "").weights == Trained(folder / "checkpoint-1", "").weights
    assert Trained(folder, "").weights != Trained(folder / "checkpoint-3", "").weights


def test_rows_are_private_in_the_files_cache_and_can_be_cleared(weft, job, cache):
    (weft.folder / "job.yaml").write_text("cache_dir: mine")
    package.data("job.yaml", model=job["model"], dataset=CHATS[:1])
    assert not cache.parent.exists()
    (first,) = weft.folder.glob("mine/rows/*")
    assert first.stat().st_mode & 0o777 == 0o600
    package.data("job.yaml", model=job["model"], dataset=CHATS, cache_limit=1)
    (second,) = weft.folder.glob("mine/rows/*")
    assert second != first
    package.doctor("job.yaml", clear_cache=True)
    assert contents(weft.folder / "mine") == {}


def test_the_example_notebook_runs(weft, llama):
    text = (ROOT / "examples/chat.ipynb").read_text()
    notebook = nbformat.reads(text.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(llama)), 4)
    (weft.folder / "chats.jsonl").symlink_to(weft.rows(CHATS))
    nbclient.NotebookClient(notebook, timeout=120).execute(env=os.environ)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 1
    assert any("20/20" in output.get("text", "") for output in outputs)


def test_a_list_of_prompts_or_chats_gives_a_list(llama):
    settings = {"model": llama, "max_new_tokens": 6}
    cat, sky = (package.generate(**settings, prompt=text) for text in ("the cat", "the sky"))
    assert cat != sky
    assert package.generate(**settings, prompt=["the cat", chat("the sky")]) == [cat, sky]
    assert package.generate(**settings, prompt=chat("the sky")) == sky
    assert package.generate(**settings, prompt=[]) == []
    several = {"num_generations": 2, "temperature": 0}
    assert package.generate(**settings, **several, prompt=["the cat"]) == [[cat, cat]]
    assert package.generate(**settings, **several, prompt="the cat") == [cat, cat]
    with pytest.raises(package.InputError, match="ends with an assistant's turn"):
        package.generate(**settings, prompt=chat("the cat", "sat"))
    with pytest.raises(package.InputError, match="expected text or a list of messages"):
        package.generate(**settings, prompt=[1, 2])
    (line,) = package.generate(**settings, dataset=[{"messages": chat("the cat", "sat")}])
    assert (line["completion"], line["reference"]) == (cat, "sat")
    with pytest.raises(package.InputError, match="prompt, row 2: the prompt has"):
        package.generate(**settings, prompt=["the cat", "x" * 300])


def test_reward_functions_run_in_the_callers_process(llama):
    seen = []

    async def noted(completions, reference, **_):
        seen.extend(reference)
        return [0.25] * len(completions)

    funcs = [noted, lambda prompts: [1] * len(prompts), "valid_json", lambda prompts: [2] * 8]
    scores = package.eval(model=llama, dataset=CHATS, reward_funcs=funcs, max_new_tokens=3)
    assert (scores["reward"], scores["rewards/noted/mean"]) == (3.25, 0.25)
    assert seen == ["it is blue"] * 8


def test_a_reward_functions_exception_is_raised_after_a_checkpoint(llama):
    settings = {"model": llama, "dataset": CHATS, "eval_split": 2, "max_new_tokens": 3}
    settings |= {"max_steps": 3, "eval_steps": 2, "output_dir": "out"}
    with pytest.raises(ZeroDivisionError):
        package.train(**settings, reward_funcs=lambda prompts: [1 / 0])
    assert checkpoint_steps(Path("out")) == [2]
    run = package.train(**settings, reward_funcs=lambda prompts: [0.5] * len(prompts))
    assert [(line["step"], line["eval_reward"]) for line in run.evaluations] == [(2, 0.5), (3, 0.5)]


def test_a_script_of_trls_needs_only_another_function(llama, tokenizer):
    stream = datasets.IterableDataset.from_generator(lambda: ({"n": n} for n in itertools.count()))
    given = {
        "model": llama,
        "train_dataset": stream,
        "args": trl.SFTConfig(max_steps=2, per_device_train_batch_size=3, use_cpu=True, bf16=False),
        "peft_config": peft.LoraConfig(r=2, task_type="CAUSAL_LM"),
        "formatting_func": lambda row: f"<b> {row['n']}",
    }
    run = package.train(**given)
    used = yaml.safe_load((run.output_dir / "run.yaml").read_text())
    assert (used["total_batch_size"], used["learning_rate"], used["dtype"]) == (3, 2e-5, "float32")
    adapter = peft.LoraConfig.from_pretrained(run)
    assert (adapter.r, adapter.lora_alpha, adapter.target_modules) == (2, 8, {"q_proj", "v_proj"})
    examples = package.data(**given | {"train_dataset": [{"n": 7}]})
    assert [tokenizer.decode(each["input_ids"]) for each in examples] == ["<s><b> 7</s>"]
    assert re.search(r"&lt;s&gt;<mark[^>]*>&lt;b&gt; 7&lt;/s&gt;</mark>", examples._repr_html_())


ASKED, GOOD = chat("the cat", "it is blue")
PAIR = {"prompt": [ASKED], "chosen": [GOOD], "rejected": chat("", "red")[1:]}
LABELLED = [{"prompt": [ASKED], "completion": [GOOD], "label": good} for good in (True, False)]


@pytest.mark.parametrize(
    ("config", "objective", "rows"),
    [
        ("GRPOConfig", "grpo", [{"prompt": [ASKED]}]),
        ("DPOConfig", "dpo", [PAIR]),
        ("KTOConfig", "kto", LABELLED),
        ("RewardConfig", "reward", [PAIR]),
    ],
)
@pytest.mark.slow_after(1)
def test_each_config_of_trls_keeps_its_own_defaults(llama, config, objective, rows):
    args = getattr(trl, config)(max_steps=1, use_cpu=True, bf16=False)
    more = {"reward_funcs": lambda prompts: [0] * len(prompts), "max_new_tokens": 4}
    more = more if objective == "grpo" else {}
    run = package.train(model=llama, train_dataset=rows * 8, args=args, **more)
    used = yaml.safe_load((run.output_dir / "run.yaml").read_text())
    assert (used["objective"], used["learning_rate"]) == (objective, args.learning_rate)
    assert used["total_batch_size"] == args.per_device_train_batch_size
    assert used.get("beta", 0) == getattr(args, "beta", 0)


def test_runs_know_their_best_checkpoint_and_share_a_page(job):
    job |= {"eval_dataset": CHATS[:2], "eval_steps": 1, "max_steps": 3, "learning_rate": 1e-2}
    best = package.train(**job, output_dir="<a>", greater_is_better=True)
    last = package.train(**job, output_dir="b", save_strategy="no")
    assert best.best_checkpoint == best.output_dir / "checkpoint-1"
    assert last.best_checkpoint == last.output_dir
    own = (best.output_dir / "report.html").read_text()
    assert "<title>&#60;a&#62;</title>" in own
    assert re.findall(r"the best, step (\d)", own) == ["1"]
    page = package.report(best, last).read_text()
    assert re.findall(r"the best, step (\d)", page) == ["1", "3"]
    rows = re.findall(r"<tr><th>(\w+)</th>", page[page.index("Settings that differ") :])
    assert rows == ["greater_is_better", "save_strategy"]
    Path("mine.html").write_text("mine")
    with pytest.raises(package.InputError, match="weft did not write it"):
        package.report(best, output="mine.html")
