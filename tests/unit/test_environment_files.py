"""An environment file means one thing to systemd, and another to OpenRC's shell.

tests/real/systemd has the reader beside systemd's own.
"""

import os
import random
import subprocess

import pytest

from nodemeta.sources.support import shell
from tests.unit.machines import K3S_UNIT, KUBELET_UNIT, readings, unit

SCRIPT, CONF_D = "/etc/init.d/k3s", "/etc/conf.d/k3s"
NAMES = ("A", "B", "C_1")
PIECES = (
    *("x", "a=1,b", "#", r"\ ", r"\"", "''", "'$A \"\n'", '"a b"', r'"\$A \\ \q \""', '"a\\\nb"'),
    *("$A", "${B}", '"$C_1-x"', "${A:-'d e'}", '"${B-d e}"', '"${C_1:-/${A}.log}"', '"it\'s"'),
)


def test_systemd_ignores_an_exported_variable_and_a_note_says_so(host):
    files = {
        KUBELET_UNIT: unit("EnvironmentFile=/env", "ExecStart=/kubelet $ARGS"),
        "/env": "ARGS=--node-labels=a=1\nexport PROXY=CANARY\nexport ARGS=--node-labels=a=2\n",
    }
    found = host(files)
    assert found["labels"] == {"a": "1"}
    (note,) = found["notes"]
    assert note.startswith("/env: line 3:")


def test_an_exported_variable_does_not_move_the_config_of_k3s_under_systemd(host):
    files = {
        K3S_UNIT: unit("EnvironmentFile=/env", "ExecStart=/bin/k3s agent"),
        "/env": "export K3S_CONFIG_FILE=/moved.yaml",
        "/moved.yaml": "node-label: a=moved",
        "/etc/rancher/k3s/config.yaml": "node-label: a=usual",
    }
    found = host(files)
    assert (found["labels"], len(found["notes"])) == ({"a": "usual"}, 1)


def test_where_there_is_no_unit_an_exported_variable_counts(host):
    found = host({"/etc/default/kubelet": "export KUBELET_EXTRA_ARGS=--node-labels=a=1"})
    assert (found["labels"], found["notes"]) == ({"a": "1"}, [])


@pytest.mark.parametrize(
    ("conf_d", "labels"),
    [
        ('export OPTS="--node-label a=1"', {"a": "1"}),
        ("OPTS=--node-label=a=1 # --node-label=b=1", {"a": "1"}),
        ('OPTS=--node-label=a=1\nOPTS="$OPTS --node-label b=$RC_SVCNAME"', {"a": "1", "b": "k3s"}),
        ("OPTS=--node-label=a=1 --node-label=b=1", {}),
        ("command_args='agent --node-label a=1'", {}),
        ('OPTS="--node-label a=$LATER --node-label b=$(hostname) --node-label c=1"', {"c": "1"}),
        ("if true; then OTHER=1; fi\nOPTS=--node-label=a=1", {"a": "1"}),
    ],
)
def test_openrc_reads_conf_d_with_a_shell_and_before_the_script(host, conf_d, labels):
    script = 'command=/bin/k3s\ncommand_args="${ROLE:-agent} $OPTS"\nLATER=1\n'
    assert host({SCRIPT: script, CONF_D: conf_d})["labels"] == labels


@pytest.mark.parametrize(
    "conf_d",
    [
        "if [ -e /dev/nvidia0 ]; then\n  OPTS=--node-label=gpu=1\nfi",
        "[ -e /dev/nvidia0 ] && OPTS=--node-label=gpu=1",
        "start_pre() {\n  OPTS=--node-label=gpu=1\n}",
        "OPTS='--node-label gpu=",
        "OPTS=x\n" + "OPTS=$OPTS$OPTS\n" * 40,
    ],
)
def test_a_command_that_cannot_be_worked_out_fails_the_source(host, tmp_path, conf_d):
    host({SCRIPT: 'command_args="agent $OPTS"', CONF_D: conf_d})
    assert readings(tmp_path)["k3s"].state == "failed"


def a_script(rng):
    def assignment():
        return f"{rng.choice(NAMES)}={''.join(rng.choices(PIECES, k=rng.randrange(4)))}"

    lines = []
    for _ in range(6):
        forms = [
            assignment(),
            f"  export {assignment()} # It's {assignment()!r}",
            f"{assignment()}; {assignment()}",
            f"{assignment()} true",
            f": ${{{rng.choice(NAMES)}:=default}}",
            f"# {assignment()!r}",
        ]
        lines.append(rng.choice(forms))
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_assignments_come_out_as_in_a_real_shell(seed):
    rng = random.Random(seed)
    show = "\nprintf '%s\\0' " + " ".join(f'"${name}"' for name in NAMES)
    for script in (a_script(rng) for _ in range(40)):
        printed = subprocess.check_output(["/bin/sh", "-c", script + show], env={}, text=True)
        variables = shell.Variables()
        for name, value in shell.assignments(script):
            variables.assign(name, value)
        found = [variables.values.get(name, "").replace(shell.UNSET, "") for name in NAMES]
        assert found == printed.split("\0")[:-1], script
