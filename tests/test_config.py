import pytest

from minionry.config import project_config, user_config
from minionry.errors import MinionryError
from tests.support.user import write

CLEAN = 'setup = """\nuv sync\nmake é\n"""\nspares = 3\n'


def loaded(tmp_path, content):
    write(tmp_path, {".minionry/config.toml": content})
    return project_config(tmp_path)


@pytest.mark.parametrize(
    "content",
    ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.rstrip(), CLEAN.replace("3", '"3"'), CLEAN + "\n\n"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    config = loaded(tmp_path, content)
    assert (config.setup, config.spares) == ("uv sync\nmake é", 3)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("setup = uv sync", "line 1"),
        ("steup = 'x'", "did you mean setup?"),
        ("spares = -1", "spares"),
        ("setup = ['a']", "setup"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("#" * 1_000_001, "larger than 1 MB"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_wrong_file_is_an_error_that_names_it_and_the_cause(tmp_path, content, says):
    with pytest.raises(MinionryError) as refusal:
        loaded(tmp_path, content)
    assert says in refusal.value.message and "config.toml" in refusal.value.message


def test_a_safety_setting_below_a_table_is_not_silently_lost(tmp_path):
    write(tmp_path, {"config.toml": '[agents.mine]\ncommand = ["x"]\nallowed_roots = ["/src"]'})
    with pytest.raises(MinionryError, match=r"agents\.mine\.allowed_roots: unknown setting"):
        user_config(str(tmp_path / "config.toml"))
