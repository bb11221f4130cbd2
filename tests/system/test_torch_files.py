"""Reading pytorch_model.bin. torch writes the files, and is the oracle."""

import io
import os
import pickle
import pickletools
import tempfile
import zipfile
from collections import OrderedDict

import pytest
import torch
from safetensors.torch import save_file
from weight_files import Probe, assert_same, cost_of, noise

FILE = "pytorch_model.bin"
either_format = pytest.mark.parametrize("zipped", [True, False])


@pytest.fixture
def probe(build, tmp_path):
    return Probe(build, tmp_path)


def saved(content, zipped=True, protocol=2):
    file = io.BytesIO()
    torch.save(content, file, _use_new_zipfile_serialization=zipped, pickle_protocol=protocol)
    return file.getvalue()


def place(folder, data):
    folder.mkdir(exist_ok=True)
    (folder / FILE).write_bytes(data)
    return folder


def repacked(data, changes, compression=zipfile.ZIP_STORED):
    """With the records in `changes` replaced, or left out for None."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", compression) as new:
        for name in old.namelist():
            if (record := changes.get(name.partition("/")[2], old.read(name))) is not None:
                new.writestr(name, record)
    return file.getvalue()


class Call:
    """Pickles as a call of that function."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def view(offset, shape, strides):
    storage = noise(6)._typed_storage()
    return Call(torch._utils._rebuild_tensor_v2, (storage, offset, shape, strides, False, {}))


def assert_refused(probe, faults):
    paths = [place(probe.folder / str(index), data) for index, (_, data) in enumerate(faults)]
    for (said, _), path, message in zip(faults, paths, probe.refusals(paths), strict=True):
        assert message.startswith(str(path / FILE)), said
        assert said in message


@pytest.mark.parametrize(("zipped", "protocol"), [(True, 2), (False, 2), (True, 5), (False, 4)])
def test_every_kind_of_entry_has_the_values_that_torch_saved(probe, tmp_path, zipped, protocol):
    base = noise(6, 5, 4)
    marked = torch.nn.Parameter(noise(2, 3))
    marked.is_initialized = True
    state = torch.nn.Linear(3, 2).state_dict()
    assert state._metadata
    floats = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
    floats += [torch.float8_e4m3fn, torch.float8_e5m2]
    state |= {str(dtype): noise(5, 3).to(dtype).T for dtype in floats}
    state |= {"base": base, "tied": base, "offset": base[2:5], "permuted": base.permute(2, 0, 1)}
    state |= {"gaps": base[1::2, 1:4, ::3], "expanded": base[1, :, 2:3].expand(2, 5, 7)}
    state |= {"scalar": base[3, 2, 1], "empty": noise(0, 4), "é": noise(70_000)}
    state |= {"parameter": torch.nn.Parameter(noise(4)), "marked": marked}
    state |= {f"layer.{index}": noise(1) + index for index in range(60)}
    found = probe.tensors(place(tmp_path, saved(state, zipped, protocol)))
    assert_same(found, {name: tensor.detach() for name, tensor in state.items()})


def test_the_forms_that_older_versions_wrote_load(probe, tmp_path):
    values = noise(6)
    tensor = Call(torch._utils._rebuild_tensor, (values._typed_storage(), 1, (2, 2), (1, 2)))
    data = saved(Call(OrderedDict, ([["weight", tensor]],)), zipped=False)
    data = data.replace(b"X\x06\0\0\0weight", b"U\x06weight")  # a string of Python 2
    expected = torch.load(io.BytesIO(data), weights_only=True)
    assert_same(probe.tensors(place(tmp_path, data)), dict(expected))


@either_format
def test_rows_of_a_large_view_are_those_of_the_whole(probe, tmp_path, zipped):
    tensor = noise(130, 7, 1400).bfloat16()[1:, :, 50:].permute(2, 1, 0)
    place(tmp_path, saved({"before": noise(3), "weight": tensor}, zipped))
    probe.assert_rows(tmp_path, "weight", slice(37, 1299), tensor)


def test_integer_buffers_are_listed(probe, tmp_path):
    types = {"Long": torch.int64, "Int": torch.int32, "Short": torch.int16, "Char": torch.int8}
    types |= {"Byte": torch.uint8, "Bool": torch.bool, "UInt16": torch.uint16}
    # In this format a wrong size of an element would misplace every later storage.
    state = {name: torch.ones(3, dtype=dtype) for name, dtype in types.items()}
    place(tmp_path, saved(state, zipped=False))
    assert probe.listing(tmp_path) == {name: (name, [3]) for name in types}


def test_an_archive_of_over_four_gigabytes_is_read_only_where_asked(probe, tmp_path):
    path, weight = tmp_path / FILE, noise(5, 3)
    with torch.serialization.skip_data():  # Leaves holes, which take no room on disk.
        torch.save({"large": torch.empty(2**32 + 64, dtype=torch.uint8), "weight": weight}, path)
    offset = torch._C.PyTorchFileReader(str(path)).get_record_offset("data/1")
    assert offset > 2**32
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), weight.numpy().tobytes(), offset)
    probe.assert_rows(tmp_path, "weight", slice(1, 4), weight)
    cost = cost_of([probe.program, "rows", tmp_path, "weight", 1, 4])
    assert cost.peak_memory < 2**30
    assert cost.bytes_read < 2**24


def test_an_archive_is_read_whatever_size_its_unused_records_claim(probe, tmp_path):
    state = {"weight": noise(6)}
    data = bytearray(repacked(saved(state), {}))
    entry = data.rindex(b"PK\1\2", 0, data.rindex(b"archive/version"))
    data[entry + 10] = zipfile.ZIP_DEFLATED
    data[entry + 24 : entry + 28] = (2**32 - 2).to_bytes(4, "little")
    assert_same(probe.tensors(place(tmp_path, data)), state)


def test_a_damaged_file_behind_a_link_without_a_target_is_named(probe, tmp_path):
    with tempfile.TemporaryFile(dir=tmp_path) as file:
        (tmp_path / FILE).symlink_to(f"/proc/{os.getpid()}/fd/{file.fileno()}")
        [message] = probe.refusals([tmp_path])
    assert "not a file that torch.save wrote.\nDelete the file" in message


def test_safetensors_win_over_a_pickle_beside_them(probe, tmp_path):
    save_file({"new": noise(2)}, place(tmp_path, saved({"old": noise(2)})) / "model.safetensors")
    assert probe.listing(tmp_path).keys() == {"new"}


def test_other_globals_are_named_and_never_run(probe, tmp_path):
    trace = tmp_path / "trace"
    code = {"weight": noise(2), "hook": Call(os.mkdir, (str(trace),))}
    faults = [('names "posix.mkdir"', data) for data in (saved(code), saved(code, False, 4))]
    faults += [('names "posix.mkdir"', pickle.dumps(code["hook"]))]
    faults += [("torch.nn.modules.linear.Linear", saved(torch.nn.Linear(2, 2)))]
    faults += [("_rebuild_sparse_tensor", saved({"weight": noise(2, 2).to_sparse()}))]
    assert_refused(probe, faults)
    assert not trace.exists()


def test_other_operations_have_the_names_that_python_gives_them(probe):
    names = "INST OBJ NEWOBJ NEWOBJ_EX EXT1 EXT2 EXT4 PERSID POP POP_MARK DUP GET PUT INT LONG"
    names += " LONG4 FLOAT BINFLOAT STRING UNICODE BINUNICODE8 BINBYTES SHORT_BINBYTES BINBYTES8"
    names += " BYTEARRAY8 NEXT_BUFFER READONLY_BUFFER LIST DICT EMPTY_SET ADDITEMS FROZENSET"
    codes = {op.name: op.code.encode("latin-1") for op in pickletools.opcodes}
    faults = [(f"operation {name},", b"\x80\x02" + codes[name]) for name in names.split()]
    assert_refused(probe, [*faults, ("operation BUILD", b"\x80\x02]Nb.")])


def test_a_wrong_file_is_named_with_its_fault(probe):
    state = {"weight": noise(6)}
    archive, sequence = saved(state), saved(state, zipped=False)
    faults = {
        "not a file that torch.save wrote": b"<!doctype html>",
        "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
        "zip archive is cut short": archive[:-30],
        "the file is cut short": sequence[:-1],
        "not the one that its pickle describes": sequence[:-32] + b"\7" + sequence[-31:],
        'lacks its record "data/0"': repacked(archive, {"data/0": None}),
        "has 23 bytes, and should have 24": repacked(archive, {"data/0": bytes(23)}),
        "little-endian": repacked(archive, {"byteorder": b"big"}),
        "was compressed": repacked(archive, {}, zipfile.ZIP_DEFLATED),
        "pickle is damaged": repacked(archive, {"data.pkl": b"\x80\x02h\x07."}),
        "holds no dict": repacked(archive, {"data.pkl": b"\x80\x02)" + b"\x85" * 200_000 + b"."}),
        '"model" is not a tensor': saved({"model": state, "epoch": 3}),
        "keys is not a tensor name": saved({1: noise(2)}),
        "is not UTF-8": sequence.replace(b"weight", b"weig\xffh"),
        "holds no tensors": saved({}),
        "negated view": saved({"weight": noise(2)._neg_view()}),
        "reaches past the 24 bytes": saved({"weight": view(1, (2, 3), (3, 1))}),
        "reaches past": saved({"weight": view(0, (5,), (2**62,))}),
        "lacks a valid storage": saved({"weight": view(5, (2,), (-1,))}),
        "lacks a valid": saved({"weight": view(0, (2**40, 2**40), (0, 0))}),
    }
    assert_refused(probe, list(faults.items()))


@either_format
def test_random_damage_is_an_error_or_a_load_and_never_a_crash(probe, zipped):
    base = noise(2, 3)
    state = torch.nn.Linear(2, 1).half().state_dict(keep_vars=True)
    probe.assert_survives_damage(saved(state | {"a": base, "b": base.T[1:]}, zipped), place)
