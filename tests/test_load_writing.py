"""Writers take turns, and leave nothing behind."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jaxface as jf
from jaxface.io.atomic import locked, replacing

pytestmark = pytest.mark.once


def write(path, text):
    with replacing(path, text=True) as stream:
        stream.write(text)


def test_a_writer_waits_for_whoever_holds_the_lock(tmp_path):
    path = tmp_path / "model"
    refit = threading.Thread(target=write, args=(path, "refitted"))
    with locked(path):
        refit.start()
        refit.join(0.2)
        assert refit.is_alive() and not path.exists()
        write(path, "enrolled")
    refit.join()
    assert path.read_text() == "refitted" and list(tmp_path.iterdir()) == [path]


def test_no_change_is_lost_among_many_writers(tmp_path):
    write(path := tmp_path / "count", "0")

    def add_one(_):
        with locked(path):
            write(path, str(int(path.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(40)))
    assert path.read_text() == "40"


def test_the_next_write_clears_what_a_killed_writer_left(tmp_path):
    anothers = ".m[1].npz.old.00000000.part"
    for name in (".m[1].npz.00000000.part", ".m[1].npz.3fa9c01b.part", "m[1].npz.lock", anothers):
        (tmp_path / name).write_text("A person who is later removed")
    write(tmp_path / "m[1].npz", "new")
    assert {file.name for file in tmp_path.iterdir()} == {"m[1].npz", anothers}


def test_a_missing_folder_is_the_users_error(tmp_path):
    with pytest.raises(jf.InputError, match="Cannot write"):
        write(tmp_path / "missing/file", "")


def test_bob_scores_cannot_take_a_name_that_bob_would_misread(tmp_path):
    with pytest.raises(jf.InputError, match=r"End the name in \.txt"):
        jf.save_scores(tmp_path / "s.csv", np.zeros((1, 1)), ["a"], ["a"], format="bob")
