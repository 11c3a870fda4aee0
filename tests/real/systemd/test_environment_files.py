"""On random environment files, the agent finds the variables that systemd finds."""

import os
import random

import pytest

from nodemeta.core.model.readings import SourceError
from nodemeta.sources.support.host import Host
from nodemeta.sources.support.service import Service
from tests.real.systemd.programs import environment_of

KEYS = ("A=", "B = ", "\tC_1=", "export A=", "export=", "1A=", "A-B=", "É=", "#A=", "; B=", "A")
PIECES = (
    "x",
    "a=1",
    " ",
    " # c",
    "$A",
    r"\ ",
    "\\\nx",
    "'a \nB=\\'",
    r'"\" \$ \q"',
    '""',
    "'",
    '"',
)
FILES_PER_SEED = 500


def a_file(rng):
    lines = []
    for key in rng.choices(KEYS, k=4):
        # Only up to version 253 does a comment go on after a backslash.
        pieces = ["x"] if key.startswith(("#", ";")) else rng.choices(PIECES, k=rng.randrange(4))
        lines.append(key + "".join(pieces))
    return "\n".join(lines) + rng.choice(["", "\n", "\r\n"])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 4))))
def test_the_agent_agrees_with_systemd_unless_a_quote_is_left_open(tmp_path, seed):
    rng, file, compared = random.Random(seed), tmp_path / "env", 0
    for _ in range(FILES_PER_SEED):
        file.write_text(text := a_file(rng))
        service = Service([])
        try:
            service.read_environment(Host(str(tmp_path)), "/env")
        except SourceError:  # systemd reads on to the end, but the file may be half written.
            continue
        found = {name: word.text for name, word in service.environment().items()}
        assert found == environment_of(file), text
        compared += 1
    assert compared > FILES_PER_SEED / 2
