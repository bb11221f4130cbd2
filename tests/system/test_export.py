"""`weft export` gives a folder that transformers loads."""

import json
import shutil
from pathlib import Path

import oracle
import pytest
import torch
from huggingface_hub import ModelCard
from program import Trained, contents
from safetensors.torch import load_file
from tiny_models import make_model, save_model
from transformers import AutoTokenizer, GenerationConfig


def test_the_last_checkpoint_exports_as_the_final_model(weft, three_epochs):
    run = weft.train(**three_epochs, seed=7, nproc=2)
    weft.run("export", run.folder / "checkpoint-9", "model")
    folder = weft.folder / "model"
    assert Trained(folder, "").weights == run.weights
    oracle.load(folder, strict=True)
    assert AutoTokenizer.from_pretrained(folder).chat_template
    assert GenerationConfig.from_pretrained(folder).eos_token_id == 2
    card = ModelCard.load(folder / "README.md")
    assert card.data.library_name == "transformers"
    assert "9 of 9 steps" in card.text
    assert str(weft.folder) not in card.content
    assert not [name for name in contents(folder) if name.startswith((".", "optimizer", "check"))]


@pytest.mark.parametrize(("name", "dtype"), [("llama_untied", "bfloat16"), ("gpt2", "float16")])
def test_the_type_and_the_shard_size_are_as_asked(weft, tmp_path, name, dtype):
    source = save_model(tmp_path / name, name)
    (source / "generation_config.json").unlink()
    result = weft.run("export", "--save_dtype", dtype, source, "out", max_shard_size="40KB")
    assert "has no tokenizer" in result.stderr
    folder = tmp_path / "out"
    shards = [load_file(path) for path in folder.glob("*.safetensors")]
    assert len(shards) > 2
    for shard in shards:
        assert len(shard) == 1 or sum(tensor.nbytes for tensor in shard.values()) <= 40_000
    assert json.loads((folder / "config.json").read_text())["dtype"] == dtype
    assert GenerationConfig.from_pretrained(folder).eos_token_id == 2
    exported = oracle.load(folder, strict=True).state_dict()
    for key, weight in make_model(name).to(getattr(torch, dtype)).state_dict().items():
        assert exported[key].equal(weight.float()), key

    before = contents(folder)
    assert "--overwrite_output_dir" in weft.refusal("export", source, "out")
    assert contents(folder) == before
    weft.run("export", "out", "out", "--overwrite_output_dir")
    assert [path.name for path in folder.glob("model*")] == ["model.safetensors"]
    assert oracle.load(folder, strict=True).lm_head.weight.equal(exported["lm_head.weight"])


def test_a_run_without_a_model_exports_its_newest_checkpoint_unless_damaged(weft, three_epochs):
    run = weft.train(**three_epochs)
    checkpoint = shutil.copytree(run.folder / "checkpoint-9", weft.folder / "cut/checkpoint-9")
    assert "Name its checkpoint, cut/checkpoint-9" in weft.refusal(
        "train", **three_epochs | {"model": "cut"}
    )
    weft.run("export", "cut", "model")
    assert Trained(weft.folder / "model", "").weights == run.weights
    assert "is a checkpoint" in weft.refusal(
        "export", "model", checkpoint, "--overwrite_output_dir"
    )
    with (checkpoint / "model.safetensors").open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"\1\2\3\4")
    assert "does not match its checksum" in weft.refusal("export", checkpoint, "other")
    assert not (weft.folder / "other").exists()
    assert "does not match its checksum" in weft.refusal("generate", model="cut", prompt=1)


def test_a_runs_folder_exports_its_newest_weights(weft, three_epochs):
    run = weft.train(**three_epochs)
    stale = weft.train(**three_epochs, training_time="1s").folder
    assert "after step 1 of 9" in weft.run("export", stale, "early").stderr
    assert "1 of 9 steps" in (weft.folder / "early/README.md").read_text()
    shutil.copytree(run.folder / "checkpoint-9", stale / "checkpoint-9")
    weft.run("export", stale, "model")
    assert Trained(weft.folder / "model", "").weights == run.weights


def test_wrong_arguments_are_named(weft, llama):
    assert "a source, and a folder" in weft.refusal("export", llama)
    assert "no weights" in weft.refusal("export", llama / "config.json", "out")
    assert "such as 500MB" in weft.refusal("export", llama, "out", max_shard_size="5 parsecs")
    assert "did not expect" in weft.refusal("export", llama, "out", "more")


def test_the_threads_runtime_leaves_no_file_behind(weft, llama):
    process = weft.start("export", llama, "out", save_dtype="bfloat16", load_in_4bit=True)
    process.communicate()
    assert process.returncode == 0
    assert not list(Path("/dev/shm").glob(f"__KMP_REGISTERED_LIB_{process.pid}_*"))
