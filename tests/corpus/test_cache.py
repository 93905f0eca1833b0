import hashlib
import json
import os
import shutil

import pytest

from parl.corpus.cache import corpus_cache
from parl.files import atomic


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("PARL_CACHE", str(tmp_path / "cache"))
    (root := tmp_path / "cache/corpora").mkdir(parents=True)
    return root


def used(corpus):
    corpus.mkdir(parents=True, exist_ok=True)
    with corpus_cache(corpus) as folder:
        return folder


@pytest.mark.parametrize(
    "name", ["wiki", "0123456789abcdef", "parl-0123456789abcdef", ".wiki.partial"]
)
def test_the_users_own_folders_in_the_cache_stay(root, tmp_path, name):
    (root / name).mkdir()
    notes = {"source": "a dump", "corpus.json": json.dumps({"corpus": str(tmp_path / "gone")})}
    for file, text in notes.items():
        (root / name / file).write_text(text)
        os.utime(root / name / file, (0, 0))
    used(tmp_path / "documents")
    assert {file.name: file.read_text() for file in (root / name).iterdir()} == notes


def test_the_index_is_private_in_a_folder_that_is_not(root, tmp_path):
    root.chmod(0o755)
    used(tmp_path / "documents").chmod(0o755)
    assert used(tmp_path / "documents").stat().st_mode & 0o777 == 0o700
    assert root.stat().st_mode & 0o777 == 0o755


def test_a_link_in_the_place_of_the_index_is_not_followed(root, tmp_path, caplog):
    shutil.rmtree(folder := used(tmp_path / "documents"))
    (theirs := tmp_path / "theirs").mkdir()
    folder.symlink_to(theirs)
    assert used(tmp_path / "documents") != folder
    assert not any(theirs.iterdir())
    assert "is a link" in caplog.text


def test_a_deleted_corpus_is_forgotten_but_one_that_is_away_only_after_a_month(root, tmp_path):
    corpora = ["deleted", "mount/away", "media/stick/away", "other-drive", "long/away"]
    deleted, *away, long_away = folders = [used(tmp_path / name) for name in corpora]
    for name in ("deleted", "mount/away", "media/stick", "other-drive", "long"):
        shutil.rmtree(tmp_path / name)
    note = away[-1] / "corpus.json"
    note.write_text(json.dumps(json.loads(note.read_text()) | {"drive": -1}))
    os.utime(long_away / "corpus.json", (0, 0))
    used(tmp_path / "new")
    assert [folder for folder in folders if not folder.exists()] == [deleted, long_away]


def test_what_an_earlier_release_or_a_killed_removal_left_goes(root, tmp_path):
    own, source = used(tmp_path / "documents"), os.fsencode(tmp_path / "documents")
    earlier = root / hashlib.sha256(source).hexdigest()[:16]
    for folder in (earlier, root / ".parl-0123456789abcdef.partial"):
        (folder / "earlier").mkdir(parents=True)
        (folder / "source").write_bytes(source)
    used(tmp_path / "documents")
    assert list(root.iterdir()) == [own]


def test_a_directory_is_removed_though_an_earlier_removal_was_killed(tmp_path):
    for name in ("best", ".best.partial"):
        (tmp_path / name / "weights").mkdir(parents=True)
    atomic.remove_directory(tmp_path / "best")
    assert not any(tmp_path.iterdir())
