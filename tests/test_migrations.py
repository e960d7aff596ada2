"""Reading files of other releases."""

import numpy as np
import pytest

import cgrl
from cgrl_env.files import read_json, reading_arrays, write_arrays, write_json

MIGRATIONS = {
    1: lambda content: content | {"steps": [content["steps"]]},
    2: lambda content: content | {"steps": [*content["steps"], "second"]},
}


@pytest.mark.parametrize(
    ("version", "stored", "expected"),
    [(1, "a", ["a", "second"]), (2, ["b"], ["b", "second"]), (3, ["c"], ["c"])],
)
def test_migrations_run_in_order_from_the_files_version(version, stored, expected, tmp_path):
    write_json(path := tmp_path / "x.json", "demo", version, {"steps": stored})
    before = path.read_bytes()
    content = read_json(path, "demo", 3, MIGRATIONS)
    assert content == {"format": "cgrl-demo", "version": 3, "steps": expected}
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("version", "message"),
    [(4, "newer release.*Upgrade"), (1, "damaged"), (0, "isn't a CGRL"), ("2", "isn't a CGRL")],
)
def test_what_cannot_be_migrated_is_refused(version, message, tmp_path):
    write_json(tmp_path / "x.json", "demo", version, {})
    with pytest.raises(cgrl.InputError, match=message):
        read_json(tmp_path / "x.json", "demo", 3, MIGRATIONS)


def test_a_migration_can_change_arrays(tmp_path):
    write_arrays(tmp_path / "x.npz", "demo", 1, {}, {"old": np.arange(3)})
    migrations = {1: lambda header: header | {"arrays": {"new": -header["arrays"]["old"]}}}
    with reading_arrays(tmp_path / "x.npz", "demo", 2, 10_000, migrations) as (_, arrays):
        found = arrays["new"].tolist()
    assert found == [0, -1, -2]
