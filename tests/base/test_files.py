import os
import stat
import sys
from pathlib import Path

import networkx as nx
import pytest

import sparsegmrf as sg
from sparsegmrf._base.files import replacing
from sparsegmrf.cli import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    former = os.umask(0o027)
    yield
    os.umask(former)


def solve(name):
    sg.io.write_matrix([[2.0]], "J.mtx")
    assert main(["solve", "J.mtx", "--output", name]) == 0


WRITERS = {
    "a.mtx.gz": lambda name: sg.io.write_matrix([[2.0]], name),
    "a.npz": lambda name: sg.io.write_matrix([[2.0]], name),
    "a.gal": lambda name: sg.io.write_graph(nx.path_graph(2), name),
    "field.npz": lambda name: sg.GMRF([[2.0]]).save(name),
    "a.csv": solve,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(name):
    WRITERS[name](name)
    assert mode_of(name) == 0o640
    for mode in (0o600, 0o666):
        os.chmod(name, mode)
        os.utime(name, (0, 0))
        WRITERS[name](name)
        assert mode_of(name) == mode
        assert os.stat(name).st_mtime > 0


def test_the_draft_of_a_private_file_is_private():
    Path("secret").touch(0o600)
    with replacing(Path("secret")) as file:
        assert mode_of(file.fileno()) == 0o600


def test_a_link_stays_a_link_and_its_target_keeps_its_mode():
    Path("secret").touch(0o600)
    Path("link").symlink_to("secret")
    with replacing(Path("link")) as file:
        file.write(b"new")
    assert Path("link").is_symlink()
    assert (Path("secret").read_bytes(), mode_of("secret")) == (b"new", 0o600)


def test_the_group_is_kept_or_its_rights_go_to_no_other(monkeypatch):
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("needs a second group")
    group = min(groups)
    Path("shared").touch(0o640)
    os.chown("shared", -1, group)
    with replacing(Path("shared")):
        pass
    assert (os.stat("shared").st_gid, mode_of("shared")) == (group, 0o640)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    with replacing(Path("shared")):
        pass
    assert mode_of("shared") == 0o600
