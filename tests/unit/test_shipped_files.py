"""The chart, the Dockerfile and the release workflow, under their own linters."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from nodemeta.cli import run
from nodemeta.core import VERSION
from tests.lab import ROOT, tools
from tools import chart as render

EVERYTHING = (
    "--set=observe=true,settle=30,tags={rack},topologyLabels=true,gate.waitFor={cloud.zone},"
    "fence.allow={a},talos.role=os:admin,apiServer.host=192.0.2.1,privileged=false,logFormat=json,"
    "image.pullSecrets={a},namespace=other,clusterApi.enabled=true,monitoring.podMonitor=true,"
    "monitoring.prometheusRule=true,monitoring.dashboard=true,monitoring.labels.release=a"
)


def rendered(*flags):
    """By kind. Of several, the last."""
    result = render.template(*flags)
    assert result.returncode == 0, result.stderr
    return {each["kind"]: each for each in yaml.safe_load_all(result.stdout) if each}


def agent_flags(objects):
    (container,) = objects["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    # click keeps the first help option that it makes, and the reference pages show that one.
    return run.make_context("run", container["args"][1:], help_option_names=[]).params


@pytest.mark.parametrize(
    "command",
    [
        "hadolint Dockerfile",
        "actionlint .github/workflows/release.yaml",
        f"helm lint --strict --kube-version=1.34.0 manifests/chart {EVERYTHING}",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_linter_is_content(command):
    name, *arguments = command.split()
    program = Path(sys.executable).with_name(name) if name == "hadolint" else tools.program(name)
    result = subprocess.run([program, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_value_reaches_its_object():
    objects = rendered(EVERYTHING)
    alerts = yaml.safe_load((render.CHART / "files/alerts.yaml").read_text())
    assert objects["PrometheusRule"]["spec"] == alerts
    assert objects["PodMonitor"]["metadata"]["labels"]["release"] == "a"
    assert "nodemeta-system" not in str(objects)
    expected = {
        "observe": True,
        "settle": 30,
        "tags": ("rack",),
        "allow": ("a",),
        "gate_wait_for": ("cloud.zone",),
    }
    assert expected.items() <= agent_flags(objects).items()


def test_the_charts_settle_is_the_agents_and_no_host_is_a_flag():
    flags = agent_flags(rendered("--set=hostAccess=false"))
    values = yaml.safe_load((render.CHART / "values.yaml").read_text())
    assert (flags["no_host"], flags["settle"]) == (True, values["settle"])


def test_the_log_format_reaches_the_controllers():
    (container,) = rendered(EVERYTHING)["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert "--log-format=json" in container["args"]


def test_the_cluster_label_can_have_another_name():
    objects = rendered(EVERYTHING, "--set=monitoring.clusterLabel=site")
    panels = json.loads(objects["ConfigMap"]["data"]["nodemeta.json"])["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert all("site=~" in each for each in queries)
    queries += [each["expr"] for each in objects["PrometheusRule"]["spec"]["groups"][0]["rules"]]
    assert not [each for each in queries if re.search(r"(?<![$|\w])cluster[,)=]", each)]


def test_a_users_affinity_still_leaves_out_nodes_without_a_machine():
    terms = [{"matchExpressions": [{"key": key, "operator": "Exists"}]} for key in "ab"]
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    affinity = {"nodeAffinity": {required: {"nodeSelectorTerms": terms}}}
    pod = rendered(f"--set-json=affinity={json.dumps(affinity)}")["DaemonSet"]["spec"]["template"]
    terms = pod["spec"]["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]
    keys = [[each["key"] for each in term["matchExpressions"]] for term in terms]
    assert keys == [[key, "eks.amazonaws.com/compute-type", "type"] for key in "ab"]


def test_a_namespace_of_digits_stays_a_string():
    text = render.template(EVERYTHING, "--set-string=namespace=2027").stdout
    assert '"2027"' in text
    assert not re.search(r"name(space)?: 2027", text)


def test_the_image_pins_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "constraints.txt").read_text().splitlines()[1:]
    pins = {canonicalize_name(name): version for name, version in (x.split("==") for x in lines)}
    for each in project["dependencies"] + project["optional-dependencies"]["talos"]:
        needed = Requirement(each)
        assert pins[canonicalize_name(needed.name)] in needed.specifier


@pytest.mark.parametrize("value", ["obsreve=true", "talos.role=os:operator", "tags=rack"])
def test_the_schema_refuses_a_mistaken_value(value):
    assert "schema" in render.template(f"--set={value}").stderr


@pytest.mark.parametrize(
    "value",
    ["tags={a}", "topologyLabels=true", "gate.waitFor={cloud.zone}", "talos.role=os:reader"],
)
def test_what_needs_the_host_is_refused_without_it(value):
    assert "hostAccess" in render.template(f"--set=hostAccess=false,{value}").stderr
    assert rendered("--set=hostAccess=false,gate.waitFor={node.internal_ip}")


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((render.CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == VERSION
