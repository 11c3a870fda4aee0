"""What real cloud-init writes, as the agent reads it."""

import json
import re
import textwrap

import pytest

from nodemeta.inspect import inspect
from tests.lab import SAMPLES
from tests.manual import PAGES, blocks
from tests.real.cloud_init import clouds
from tests.real.cloud_init.boot import boot
from tests.real.cloud_init.programs import SUITES
from tests.unit.machines import platform, spelled

TAGS = {"nodemeta-labels": "example.com/pool=a,b=010", "nodemeta-taints": "t=v:NoSchedule"}
SAMPLE_OF = {
    clouds.config_drive: "openstack-config-drive",
    clouds.ec2: "aws-cloud-init",
    clouds.gce: "gce-cloud-init",
    clouds.lxd: "lxd-cloud-init",
    clouds.nocloud: "nocloud-bare-metal",
}
each_version = pytest.mark.parametrize("suite", SUITES)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "host").mkdir()
    return tmp_path / "host"


def from_the_cloud(facts):
    return {name: facts[name] for name in facts if name.startswith(("cloud.", "tags.", "ds."))}


@each_version
@pytest.mark.parametrize("cloud", SAMPLE_OF, ids=lambda cloud: cloud.__name__)
def test_each_datasource_gives_its_samples_facts_and_its_tags_fields(root, suite, cloud):
    boot(root, suite, cloud(TAGS))
    found = inspect(str(root), ["rack"])
    sample = inspect(str(SAMPLES / "hosts" / SAMPLE_OF[cloud]), ["rack"])
    assert platform(found["facts"]) != "- - - - -"
    assert from_the_cloud(found["facts"]) == from_the_cloud(sample["facts"])
    assert (spelled(found), found["problems"]) == ({"pool=a", "b=010", "t=v:NoSchedule"}, [])
    assert "CANARY" not in json.dumps(found)


UNQUOTED = {
    "rack": "010",
    "row": "'010'",
    "availability-zone": "01",
    "nodemeta-labels": "{a: 1.10, b: 12, c: no, d: 2027-01-01, quoted: '1.10', empty: }",
}


@each_version
@pytest.mark.parametrize("cloud", [clouds.nocloud, clouds.nocloud_seeded_from_a_folder])
def test_values_that_nocloud_retypes_are_taken_as_typed_from_its_seed(root, suite, cloud):
    boot(root, suite, cloud(UNQUOTED))
    found = inspect(str(root), ["rack"])
    assert (found["facts"]["tags.rack"], found["facts"]["cloud.zone"]) == ("010", "01")
    assert spelled(found) == {"a=1.10", "b=12", "c=no", "d=2027-01-01", "quoted=1.10", "empty="}


@each_version
def test_with_no_seed_to_read_they_are_refused_until_they_are_quoted_and_read_anew(root, suite):
    def found_after_boot(tags):
        boot(root, suite, clouds.nocloud(tags))
        (root / "var/lib/cloud/seed/nocloud/meta-data").unlink()  # As a disk is unmounted.
        return inspect(str(root), ["rack", "row"])

    found = found_after_boot(UNQUOTED)
    assert (found["labels"], len(found["problems"])) == ({"quoted": "1.10", "empty": ""}, 4)
    assert found["facts"]["tags.row"] == "010"
    assert not found["facts"].keys() & {"tags.rack", "cloud.zone", "v1.availability_zone"}

    assert "tags.rack" not in found_after_boot({"rack": "'010'"})["facts"]
    (cached,) = root.glob("var/lib/cloud/instances/*/obj.pkl")
    cached.unlink()
    assert found_after_boot({"rack": "'010'"})["facts"]["tags.rack"] == "010"


def the_manuals_drop_ins():
    for page in PAGES:
        for _, text in blocks(page, "yaml"):
            if re.match(r"# /(etc|var/lib)/nodemeta/\S+\n", text):
                yield text


def as_cluster_api_writes(files):
    """Its kubeadm provider makes all user-data a Jinja template, with the files inside."""
    user_data = "## template: jinja\n#cloud-config\n\nwrite_files:\n"
    for path, content in files.items():
        user_data += f"-   path: {path}\n    content: |\n{textwrap.indent(content, ' ' * 6)}"
    return user_data


@each_version
def test_the_manuals_drop_ins_come_through_cluster_apis_user_data(root, suite):
    files = {f"/etc/nodemeta/{at}.yaml": text for at, text in enumerate(the_manuals_drop_ins())}
    assert any("{{" in text for text in files.values())
    join = {"/run/kubeadm/join.yaml": "name: '{{ local_hostname }}'\n"}
    boot(root, suite, clouds.nocloud(user_data=as_cluster_api_writes(files | join)))
    assert (root / "run/kubeadm/join.yaml").read_text().strip() == "name: 'bm-r12-u07'"
    delivered = inspect(str(root), ())
    assert delivered["labels"]["example.com/zone"] == "hall-b"

    for path, text in files.items():
        (root / path.lstrip("/")).write_text(text)
    assert inspect(str(root), ()) == delivered


@each_version
def test_a_reboot_with_the_metadata_service_down_removes_nothing(cluster, suite):
    cluster.rule("zoned", {"facts": {"cloud.provider": "aws"}}, labels={"zone": "{{ cloud.zone }}"})
    machine, cloud = cluster.machine(start=False), clouds.ec2(TAGS)
    boot(machine.root, suite, cloud)
    machine.start().settle()
    labels = {"example.com/pool": "a", "b": "010", "zone": "us-west-2-lax-1a"}
    machine.until(lambda: (machine.labels, machine.taints) == (labels, {"t=v:NoSchedule"}))
    settled = machine.version

    machine.stop()
    boot(machine.root, suite, cloud, service_up=False)
    written = json.loads(machine.file("/run/cloud-init/instance-data.json").read_text())
    assert written["v1"]["platform"] == "none"
    machine.agent.start()
    for key in (*labels, "t:NoSchedule"):
        machine.await_state(key, "Held")

    machine.stop()
    boot(machine.root, suite, cloud)
    machine.agent.start()
    machine.until(lambda: machine.report["state"] == "Synced")
    assert machine.version == settled
