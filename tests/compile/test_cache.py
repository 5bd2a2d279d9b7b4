import os
import random

import pytest

from ninetoothed._cli import main
from ninetoothed._compile.cache import Cache, Entry, make_key

KEY = make_key("kernel", 1)
ENTRY = Entry({"threads": 128}, (b"\x7fELF first", b"", b"third"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NINETOOTHED_CACHE_DIR", str(tmp_path / "cache"))
    return Cache.default()


def test_an_entry_comes_back_and_its_file_starts_with_its_first_part(cache):
    assert cache.get(KEY) is None
    assert cache.put(KEY, ENTRY)
    assert cache.get(KEY) == ENTRY
    assert cache.path_of(KEY).read_bytes().startswith(ENTRY.parts[0])


def test_any_truncation_or_flipped_bit_is_a_miss(cache):
    cache.put(KEY, ENTRY)
    path = cache.path_of(KEY)
    content = path.read_bytes()
    generator = random.Random(0)
    for position in range(len(content)):
        flipped = bytearray(content)
        flipped[position] ^= 1 << generator.randrange(8)
        for damaged in (content[:position], flipped):
            path.write_bytes(damaged)
            assert cache.get(KEY) is None
    cache.put(KEY, ENTRY)
    assert cache.get(KEY) == ENTRY


def test_a_sound_file_under_another_key_is_a_miss(cache):
    other = make_key("kernel", 2)
    cache.put(KEY, ENTRY)
    cache.put(other, Entry(None, (b"other",)))
    cache.path_of(KEY).replace(cache.path_of(other))
    assert cache.get(other) is None


def test_the_fallback_takes_what_the_first_folder_cannot(tmp_path):
    (tmp_path / "file").touch()
    assert not Cache(tmp_path / "file").put(KEY, ENTRY)
    assert Cache(tmp_path / "file", tmp_path / "fallback").put(KEY, ENTRY)
    assert Cache(tmp_path / "fallback").get(KEY) == ENTRY


def test_with_no_home_only_the_fallback_is_used(tmp_path, monkeypatch):
    monkeypatch.delenv("NINETOOTHED_CACHE_DIR", raising=False)
    monkeypatch.delenv("HOME", raising=False)
    assert Cache.default(tmp_path).folders == (tmp_path,)


def test_the_command_prunes_what_was_used_least_recently(cache, capsys):
    keys = [make_key(number) for number in range(4)]
    for days, key in zip((1, 2, 3, 40), keys, strict=True):
        cache.put(key, Entry(None, (bytes(10_000),)))
        path = cache.path_of(key)
        used = path.stat().st_mtime - days * 86400
        os.utime(path, (used, used))

    def kept():
        return {keys.index(path.name) for path, _ in cache.files()}

    assert main(["cache"]) == 0
    assert "4 entries" in capsys.readouterr().out
    main(["cache", "prune"])
    assert kept() == {0, 1, 2}
    cache.get(keys[2])
    main(["cache", "prune", "--max-size", "25K"])
    assert kept() == {0, 2}
    main(["cache", "clear"])
    assert kept() == set()
