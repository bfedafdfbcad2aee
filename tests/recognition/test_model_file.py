import copy
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.errors import FileError, UsageError
from gpufp.models import archive
from gpufp.recognition.fingerprinter import Fingerprinter, load
from gpufp.simulate import labelled_bursts

STORED = Path(__file__).with_name("version_1")


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.gpufp"
    model.save(path)
    return path


def rewritten(saved, path, change):
    with zipfile.ZipFile(saved) as source:
        members = {name: source.read(name) for name in source.namelist()}
    document = json.loads(members.pop("model.json"))
    change(document, members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name, contents in (members | {"model.json": json.dumps(document)}).items():
            target.writestr(name, contents)
    return path


def test_a_loaded_model_is_the_same_model(model, saved, testing, tmp_path):
    loaded = load(saved, device="cpu")
    assert loaded.get_params() == model.get_params() and loaded.summary() == model.summary()
    assert loaded.classes_.dtype == model.classes_.dtype
    np.testing.assert_array_equal(loaded.predict_proba(testing.x), model.predict_proba(testing.x))
    np.testing.assert_array_equal(loaded.novelty(testing.x), model.novelty(testing.x))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()
    assert {Path(name).suffix for name in zipfile.ZipFile(saved).namelist()} == {".json", ".npy"}
    assert loaded.add_emitter(testing.x[:4].conj(), "mirror").predict(testing.x[:1].conj()) == ["mirror"]


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"ignore": ("carrier",), "equalise": True, "times": np.int64(32), "threshold": 1.5}, object),
        ({"features": ["moments", "transient"], "random_state": None}, bool),
        ({"method": "transient"}, np.uint8),
    ],
)
def test_every_option_and_kind_of_label_is_kept(tmp_path, options, kind):
    x, labels, _ = labelled_bursts(2, bursts=6, lead=40)
    labels = labels.astype(object) if kind is object else (labels == labels[0]).astype(kind)
    model = Fingerprinter(device="cpu", **options).fit(x, labels)
    model.acquisition_ = {"rate": 2.5e5, "plan": {"$member": "model.json", "centres": [1, None]}, "name": "=é"}
    model.save(tmp_path / "new" / "model")
    loaded = load(tmp_path / "new" / "model", device="cpu")
    assert loaded.get_params() == model.get_params() and loaded.acquisition_ == model.acquisition_
    assert loaded.predict(x).dtype == labels.dtype
    np.testing.assert_array_equal(loaded.novelty(x), model.novelty(x))


@pytest.mark.parametrize("name", ["default", "prepared", "transient"])
def test_models_of_version_1_still_give_their_answers(name):
    """These files are what users hold. Never write them again: a change that they notice needs a new version."""
    expected, model = np.load(STORED / "expected.npz"), load(STORED / f"{name}.gpufp", device="cpu")
    x = expected["bursts"]
    was_named = expected[f"{name}_novelty"] <= 1
    assert model.predict(x)[was_named].tolist() == expected[f"{name}_nearest"][was_named].tolist()
    was_sure = (expected[f"{name}_novelty"] < 0.7) & (expected[f"{name}_probabilities"].max(axis=1) > 0.9)
    assert (model.novelty(x)[was_sure] < 1).all() and (model.novelty(x)[expected[f"{name}_novelty"] > 1.2] > 1).all()
    # `add_emitter` sets new rows beside stored ones, so every family must still mean what it meant.

    values = model.transform(x)
    stored = expected[f"{name}_features"]
    assert (np.abs(values - stored) <= 0.05 * stored.std(axis=0) + 1e-3 * np.abs(stored)).mean() > 0.995


def plda_of(document):
    return document["state"]["kinds"]["0"]["scorer"]["projection"]["plda"]


def pickled(document, members):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}], object), allow_pickle=True)
    members[plda_of(document)["axes"]["$member"]] = buffer.getvalue()


def misshapen(document, members):
    plda = plda_of(document)
    plda["axes"], plda["centres"] = plda["centres"], plda["axes"]


def vast(document, members):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": "<f8", "fortran_order": False, "shape": (1 << 50,)})
    members[plda_of(document)["axes"]["$member"]] = buffer.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document, _: document.update(version=3), "version 3.*Update gpufp"),
        (lambda document, _: document.update(format="other"), "not a gpufp model"),
        (lambda document, _: document["plain"].pop("classes"), "damaged.*lacks .classes"),
        (lambda document, _: document["plain"]["classes"].pop(), "damaged"),
        (lambda _, members: members.update({"../escape.npy": b""}), "damaged.*escape"),
        (lambda _, members: members.popitem(), "damaged"),
        (lambda document, _: document["plain"]["options"].update(threshold="high"), "edited.*threshold.*train a new"),
        (lambda document, _: plda_of(document).update(population=99), "damaged"),
        (vast, "damaged.*shorter than its shape"),
        (lambda _, members: members.update({f"{number}.npy": b"" for number in range(1001)}), "more than a model may"),
        (pickled, "damaged.*pickle"),
        (misshapen, "damaged"),
    ],
)
def test_a_bad_archive_gets_a_clear_error(saved, tmp_path, change, message):
    with pytest.raises(FileError, match=f"bad.gpufp: .*{message}"):
        load(rewritten(saved, tmp_path / "bad.gpufp", change), device="cpu")


def test_a_file_that_unpacks_too_far_is_refused_unread(saved, tmp_path, monkeypatch):
    bomb = rewritten(saved, tmp_path / "bomb", lambda _, members: members.update({"big.npy": bytes(1 << 23)}))
    monkeypatch.setattr(archive, "MOST_BYTES", 1 << 22)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(FileError, match="more than a model may"):
        load(bomb, device="cpu")


@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_a_flipped_byte_or_a_cut_is_an_error_or_harmless(model, saved, testing, place, cut):
    contents = bytearray(saved.read_bytes())
    at = len(contents) - 1 - int(place**4 * len(contents))
    contents[at] ^= 0x5A
    path = saved.with_name("spoiled")
    path.write_bytes(contents[:at] if cut else contents)
    try:
        loaded = load(path, device="cpu")
    except FileError as error:
        assert str(error).startswith(str(path))
    else:
        np.testing.assert_array_equal(loaded.novelty(testing.x[:2]), model.novelty(testing.x[:2]))


def test_low_memory_is_not_called_damage(saved, monkeypatch):
    def refuse(*_, **__):
        raise MemoryError

    monkeypatch.setattr(np.lib.format, "read_array", refuse)
    with pytest.raises(FileError, match=r"MiB of memory to open\. Free some"):
        load(saved, device="cpu")


def test_loading_and_identifying_import_no_heavy_library(saved):
    code = f"""
import sys, numpy as np
from gpufp.device import CPU
from gpufp.recognition.recogniser import load_recogniser
model = load_recogniser({str(saved)!r})
model.tracker().judge(model.measure(np.ones((2, 1024), complex), None, CPU))
print(*sys.modules)"""
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "xgboost", "pandas", "scipy.stats", "scipy.signal", "scipy.optimize"} & set(modules)


def test_other_files_and_folders(tmp_path):
    (tmp_path / "text").write_text("file,label\n")
    for name, message in (("text", "not a gpufp model"), ("missing", "No such file"), (".", "cannot be read")):
        with pytest.raises(FileError, match=message):
            load(tmp_path / name, device="cpu")


def test_a_failed_save_keeps_the_old_file(model, tmp_path):
    (tmp_path / "model").write_text("old")
    odd = copy.copy(model)
    odd.acquisition_ = {"when": object()}
    with pytest.raises(UsageError, match="JSON values"):
        odd.save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
