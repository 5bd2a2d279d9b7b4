"""Reading and writing the tuning file."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from ninetoothed._errors import UserError
from ninetoothed._tuning.store.tuning_file import Entry, read_entries, save_entry, shown
from support.tuning import document, entry, write_entries

CLEAN = document(entry(64), entry(4096, "sm_90", microseconds=2.5, hardware="显卡"))
TEXT = json.dumps(CLEAN, indent=2, ensure_ascii=False)
ENTRY = Entry("accumulate", "cpu", {"dtype": "fp32"}, {"x": (8,), "total": (8,)}, {"block_size": 4})


def backwards(value):
    if isinstance(value, dict):
        return {key: backwards(value[key]) for key in reversed(value)}
    return list(map(backwards, value)) if isinstance(value, list) else value


def meaning(path):
    return {each.question: shown(each.winner) for each in read_entries(path)}


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(backwards(CLEAN), separators=(",", ":")).encode(),
        json.dumps(document(*reversed(CLEAN["entries"]))).encode(),
        TEXT.replace("1024", "1024.0").replace("4096", "4.096e3").encode(),
        TEXT.replace("float32", "torch.float32").replace("1024", '"1024"').encode(),
    ],
    ids=["bom", "utf-16", "crlf", "key order", "entry order", "floats", "spellings"],
)
def test_other_ways_to_save_it_read_the_same(tmp_path, content):
    (tmp_path / "clean").write_text(TEXT, encoding="utf-8")
    (tmp_path / "other").write_bytes(content)
    assert meaning(tmp_path / "other") == meaning(tmp_path / "clean")
    assert list(meaning(tmp_path / "other").values()) == [{"block_size": "1024"}] * 2


def second(**changes):
    return json.dumps(document(entry(64), entry(**changes)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", " is empty"),
        ("[]", " is not a tuning file"),
        ("\udcff\udcfe\x00", " is not JSON"),
        ("[" * 100000, " is not JSON"),
        (TEXT[: TEXT.index('"microseconds')], r", entry 2 is damaged at line \d+.*cut short"),
        (TEXT.replace('"sm_90",', '"sm_90",\n<<<<<<< HEAD'), ", entry 2 .*conflict marker"),
        (TEXT.replace('"cpu",', '"cpu"'), ", entry 1 is damaged at line 7"),
        (TEXT.replace('tuning": 1', 'tuning": 2'), " has version 2 .*Upgrade"),
        (TEXT.replace('tuning": 1', 'tuning": true'), " is damaged: .*no version"),
        (TEXT.replace('"sm_90",', '"sm_90", "device": "cpu",'), ', entry 2 .*"device" twice'),
        (json.dumps({**CLEAN, "entries": {}}), ' is damaged: "entries" is not a list'),
        (json.dumps(document(entry(), 7)), ", entry 2 is damaged: it is not an object"),
        (second(size=64), r", entry 2 \(accumulate .* repeats entry 1"),
        (second(winner=None), ', entry 2 is damaged: it lacks "winner"'),
        (second(winer={}), ', entry 2 .*"winer", which is not one of kernel'),
        (second(winner={"block_size": [1]}), ', entry 2 is damaged: "winner"'),
        (second(device="H100"), ', entry 2 is damaged: "device" is "H100"'),
        (second(size=0), ', entry 2 is damaged: "shapes"'),
        (second(size=1.5), ', entry 2 is damaged: "shapes"'),
        (second(size=2**63), ', entry 2 is damaged: "shapes"'),
        (second(microseconds=float("nan")), ', entry 2 is damaged: "microseconds" is NaN'),
    ],
    ids=range(21),
)
def test_damage_is_refused_by_file_and_entry_and_never_overwritten(tmp_path, text, message):
    path, content = tmp_path / "winners.json", text.encode(errors="surrogateescape")
    path.write_bytes(content)
    with pytest.raises(UserError, match=f"winners.json{message}"):
        read_entries(path)
    with pytest.raises(UserError):
        save_entry(path, ENTRY)
    assert path.read_bytes() == content


def test_the_text_depends_on_neither_order_nor_writers(tmp_path):
    entries = [replace(ENTRY, shapes={"x": (size,)}) for size in range(1, 25)]
    for each in entries:
        save_entry(tmp_path / "one.json", each)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save_entry, [tmp_path / "many.json"] * 24, reversed(entries)))
    assert (tmp_path / "many.json").read_text() == (tmp_path / "one.json").read_text()
    assert [each.shapes for each in read_entries(tmp_path / "one.json")] == [
        each.shapes for each in entries
    ]


def test_saving_replaces_only_its_own_entry_and_keeps_a_link(tmp_path):
    target = write_entries(tmp_path / "real.json", entry(8), entry(8, "sm_80"))
    (tmp_path / "link.json").symlink_to(target)
    save_entry(tmp_path / "link.json", ENTRY)
    winners = {each.device: each.winner["block_size"] for each in read_entries(target)}
    assert winners == {"cpu": 4, "sm_80": 1024}


def test_a_write_that_is_interrupted_leaves_the_old_file(tmp_path, monkeypatch):
    path = write_entries(tmp_path / "winners.json", entry())
    before = path.read_bytes()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_entry(path, ENTRY)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
