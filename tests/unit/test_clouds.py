"""The platform and the tags, from cloud-init, Afterburn and the provider ID."""

import json

import pytest

from nodemeta.core.model.readings import RETYPED
from nodemeta.sources import provider_id
from nodemeta.sources.cloud_init import FILE as INSTANCE_DATA
from nodemeta.sources.registry import SOURCES
from nodemeta.sources.support.host import Host
from tests.lab import SAMPLES
from tests.unit.machines import platform, readings, spelled
from tests.unit.world import World

AZURE = "azure:///subscriptions/s/resourceGroups/g/providers/Microsoft.Compute"
DATE = "Warning: redacted unserializable type <class 'datetime.date'>"


def nocloud(meta_data):
    document = {"v1": {"platform": "nocloud"}, "ds": {"meta_data": meta_data}}
    return {INSTANCE_DATA: json.dumps(document)}


@pytest.mark.parametrize(
    ("sample", "expected"),
    {
        "aws-cloud-init": "aws us-west-2 us-west-2-lax-1a m5.2xlarge i-0a1b2c3d4e5f67890",
        "azure-cloud-init": "azure westeurope westeurope-2 Standard_D4s_v3 "
        "9c4e7a12-5b3d-4f68-a1c0-7d2e8b6f3a90",
        "coreos-hetzner": "hcloud fsn1 fsn1-dc14 - 48151623",
        "digitalocean-cloud-init": "digitalocean fra1 - - 412345678",
        "eks-al2023": "aws us-gov-west-1 us-gov-west-1b - i-0abcdef0123456789",
        "flatcar-afterburn": "aws eu-central-1 eu-central-1b c6i.xlarge i-0fedcba9876543210",
        "gce-cloud-init": "gce europe-west4 europe-west4-b - 5823904417762310457",
        "hetzner-cloud-init": "hcloud - - - 48151623",
        "lxd-cloud-init": "lxd - - - 5c1d0e6a-8b34-4f7d-a2c9-3e1f6b0d7a48",
        "nocloud-bare-metal": "nocloud dc1 hall-b - iid-bm-r12-u07",
        "oci-afterburn": "oci eu-frankfurt-1 EU-FRANKFURT-1-AD-2 - -",
        "openstack-cloud-init": "openstack - az-2 g1.xlarge 6f1c2b7e-3a54-4d09-9b1e-52c8a0d4e7f3",
        "openstack-config-drive": "openstack - az-2 g1.xlarge 6f1c2b7e-3a54-4d09-9b1e-52c8a0d4e7f3",
        "oracle-cloud-init": "oci phx PHX-AD-1 VM.Standard.E4.Flex ocid1.instance.oc1.phx.abc123",
        "talos-1.9": "aws eu-west-1 eu-west-1b m6i.large i-0a1b2c3d4e5f60718",
        "typhoon-flatcar-worker": "aws us-east-2 us-east-2b - i-0123456789abcdef0",
        "vmware-cloud-init": "vsphere - - - prod-md-0-z4h8n",
        "vultr-afterburn": "vultr ewr - - -",
        "vultr-cloud-init": "vultr - - - -",
    }.items(),
)
def test_the_platform_of_a_sample(host, sample, expected):
    assert platform(host(sample=sample)["facts"]) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "aws:///us-west-2-lax-1a/i-0abc": "aws us-west-2 us-west-2-lax-1a - i-0abc",
        "aws:///us-east-1-wl1-bos-wlz-1/i-0abc": "aws us-east-1 us-east-1-wl1-bos-wlz-1 - i-0abc",
        "aws:///use1-az4/i-0abc": "aws - use1-az4 - i-0abc",
        "aws:///us-east-1a/0f3e/fargate-ip-1": "aws us-east-1 us-east-1a - fargate-ip-1",
        "aws:////i-0abc": "aws - - - i-0abc",
        "i-0abc": "aws - - - i-0abc",
        "gce://project/europe-west4-b/node-1": "gce europe-west4 europe-west4-b - -",
        f"{AZURE}/virtualMachines/n": "azure - - - -",
        f"{AZURE.lower()}/virtualMachineScaleSets/x/virtualMachines/3": "azure - - - -",
        "openstack://r1/UUID": "openstack r1 - - UUID",
        "openstack:///UUID": "openstack - - - UUID",
        "hcloud://481": "hcloud - - - 481",
        "hcloud://bm-321": "hrobot - - - 321",
        "hrobot://321": "hrobot - - - 321",
        "digitalocean://412": "digitalocean - - - 412",
        "linode://512": "linode - - - 512",
        "vsphere://UUID": "vsphere - - - UUID",
        "vultr://UUID": "vultr - - - UUID",
        "metal3://ns/host/machine": "metal3 - - - -",
        "packet://UUID": "equinixmetal - - - UUID",
        "ocid1.instance.oc1.phx.h": "oci - - - ocid1.instance.oc1.phx.h",
        "scaleway://instance/fr-par-1/UUID": "scaleway fr-par fr-par-1 - UUID",
        "scaleway://UUID": "scaleway - - - UUID",
        "proxmox://cluster-1/104": "proxmox cluster-1 - - 104",
        "talos://gcp/192.0.2.10": "gce - - - -",
        "kind://docker/kind/kind-worker": "kind - - - -",
        "docker:////name": "docker - - - -",
        "k3s://node-1": "- - - - -",
        "mystery://1": "- - - - -",
    }.items(),
)
def test_provider_ids(text, expected):
    assert platform(provider_id.parse(text)) == expected


@pytest.mark.parametrize("sample", ["gce-cloud-init", "gce-cloud-init-pre-25.2"])
def test_not_even_every_tag_lets_out_user_data(host, sample):
    facts = host(sample=sample, tags=["*"])["facts"]
    assert facts["tags.rack"] == "r7"
    assert "CANARY" not in json.dumps(facts)


def test_tags_keep_their_text_whatever_type_cloud_init_gave_them(host):
    facts = host(sample="aws-cloud-init", tags=["limits", "empty"])["facts"]
    assert (facts["tags.limits"], facts["tags.empty"]) == ('{"pods": 58}', "")


def test_an_oci_region_has_its_controllers_name_from_either_key(host):
    document = {"v1": {"platform": "oracle"}, "ds": {"canonicalRegionName": "us-phoenix-1"}}
    assert host({INSTANCE_DATA: json.dumps(document)})["facts"]["cloud.region"] == "phx"


def test_azure_without_a_zone_has_none_and_without_its_metadata_has_failed(host):
    data = json.loads((SAMPLES / f"hosts/azure-cloud-init{INSTANCE_DATA}").read_text())
    data["ds"]["meta_data"]["imds"]["compute"]["zone"] = ""
    assert "cloud.zone" not in host({INSTANCE_DATA: json.dumps(data)})["facts"]
    data["ds"]["meta_data"]["imds"] = {}
    assert "could not fetch" in host({INSTANCE_DATA: json.dumps(data)})["problems"][0]


def test_cloud_inits_spellings_work_in_templates(host):
    body = {
        "providerID": "openstack:///{{ ds.meta_data.uuid }}",
        "labels": {
            "a": "{{ local_hostname }}",
            "b": "{{ ds.meta_data['instance-id'] == ds.meta_data.instance_id }}",
            "c": "{{ ds.meta_data.meta.rack }}",
            "d": "{{ v1.region | default('none') }}",
            "e": "{{ ds.meta_data.admin_pass }}",
            "f": "{{ tags.pool | default(omit) }}",
        },
    }
    found = host({"a.json": json.dumps(body)}, "openstack-cloud-init", ["rack"])
    assert found["providerID"] == "openstack:///6f1c2b7e-3a54-4d09-9b1e-52c8a0d4e7f3"
    assert found["labels"] == {"a": "prod-md-0-x7k2p", "b": "true", "c": "r12", "d": "none"}
    assert "no fact ds.meta_data.admin_pass" in found["problems"][0]
    assert "tags.pool is hidden" in found["problems"][1]


def test_an_empty_afterburn_file_gives_no_facts_and_is_no_problem(host):
    found = host({"/run/metadata/afterburn": ""})
    assert (found["facts"], found["problems"]) == ({}, [])


def test_the_two_tags_may_be_in_any_letter_case(host):
    assert host(nocloud({"Nodemeta-Labels": "a=1"}))["labels"] == {"a": "1"}


def test_lxds_meta_data_is_text_and_so_is_taken_as_typed(host):
    text = "#cloud-config\ninstance-id: 5c1d\nnodemeta-labels: {firmware: 1.10}\nrack: 010\n"
    document = {"v1": {"platform": "lxd"}, "ds": {"meta-data": text}}
    found = host({INSTANCE_DATA: json.dumps(document)}, tags=["rack"])
    assert (found["labels"], found["facts"]["tags.rack"]) == ({"firmware": "1.10"}, "010")


@pytest.mark.parametrize("value", [1.1, 8, False, True, DATE])
def test_a_value_that_cloud_init_has_retyped_is_refused(host, tmp_path, value):
    meta_data = {
        "nodemeta-labels": {"a": value, "quoted": "1.10", "empty": None},
        "nodemeta-taints": [{"key": "t", "value": value, "effect": "NoSchedule"}],
    }
    assert spelled(host(nocloud(meta_data))) == {"quoted=1.10", "empty="}
    declarations = readings(tmp_path)["cloud-init"].declarations
    refused = [each.field for each in declarations if each.error == RETYPED]
    assert refused == ["label:a", "taint:t:NoSchedule"]


@pytest.mark.parametrize("value", [1.1, 8, False, DATE, {"a": [8]}])
@pytest.mark.parametrize(
    ("key", "fact"),
    [
        ("rack", "tags.rack"),
        ("rack", "ds.meta_data.rack"),
        ("region", "cloud.region"),
        ("region", "region"),
        ("availability-zone", "cloud.zone"),
        ("availability-zone", "ds.meta_data.availability_zone"),
        ("instance-id", "v1.instance_id"),
    ],
)
def test_a_fact_that_cloud_init_has_retyped_holds_its_fields(host, tmp_path, key, fact, value):
    def boot_with(typed):
        v1 = {"platform": "nocloud", key.replace("-", "_"): typed}
        host({INSTANCE_DATA: json.dumps({"v1": v1, "ds": {"meta_data": {key: typed}}})})
        (world.readings["cloud-init"],) = SOURCES["cloud-init"].readings(Host(str(tmp_path), "*"))
        return world.rest()

    world = World()
    world.rule("copy", labels={"a": f"{{{{ {fact} | default('none') }}}}"})
    assert boot_with(value) == {}
    assert boot_with("010") == {"label:a": "010"}
    assert boot_with(value) == {"label:a": "010"}
    assert (world.status("label:a").state, world.status("label:a").code) == ("Held", "FactUnknown")


def seeded(meta, typed, seed="/var/lib/cloud/seed/nocloud"):
    """`meta` is what cloud-init made of the seed, and `typed` what the seed says now."""
    v1 = {"platform": "nocloud", "subplatform": f"seed-dir (cmdline,{seed})"}
    v1 |= {"region": meta.get("region"), "instance_id": str(meta.get("instance-id", "nocloud"))}
    return {
        INSTANCE_DATA: json.dumps({"v1": v1, "ds": {"meta_data": meta}}),
        f"{seed.removeprefix('file://').rstrip('/')}/meta-data": typed,
    }


@pytest.mark.parametrize("seed", ["/var/lib/cloud/seed/nocloud", "file:///boot/firmware/"])
@pytest.mark.parametrize(
    ("typed", "value"),
    [("12", 12), ("010", 8), ("1.10", 1.1), ("no", False), ("true", True), ("2027-01-02", DATE)],
)
def test_a_retyped_value_is_taken_as_typed_from_the_seeds_own_file(host, seed, typed, value):
    meta = {"rack": value, "region": value, "instance-id": value, "nodemeta-labels": [{"a": value}]}
    text = "rack: X\r\nregion: X\r\ninstance-id: X # Note.\r\nnodemeta-labels: [{a: X}]\r\n"
    found = host(seeded(meta, text.replace("X", typed), seed), tags=["rack"])
    for fact in ("tags.rack", "cloud.region", "v1.region", "cloud.instance_id"):
        assert found["facts"][fact] == typed
    assert (found["labels"], found["problems"], found["notes"]) == ({"a": typed}, [], [])


@pytest.mark.parametrize(
    "now", ["rack: 2", "rack: yes", "rack: 1.0", "rack: [1]", "rack: 2027-13-01", "{rack: 1", ""]
)
def test_a_seed_that_no_longer_says_what_cloud_init_read_is_not_used(host, now):
    found = host(seeded({"rack": 1, "row": "b"}, now), tags=["rack", "row"])
    assert "tags.rack" not in found["facts"]
    assert (found["facts"]["tags.row"], found["problems"]) == ("b", [])


def test_a_number_in_a_clouds_own_json_is_a_fact(host):
    document = {"v1": {"platform": "hetzner", "instance_id": 7}, "ds": {"meta_data": {"name": 7}}}
    assert host({INSTANCE_DATA: json.dumps(document)})["facts"]["cloud.instance_id"] == "7"


@pytest.mark.parametrize(
    ("labels", "taints"),
    [
        ("a=1,b", "t=v:NoSchedule,u:NoSchedule"),
        (["a=1", "b"], ["t=v:NoSchedule", {"key": "u", "effect": "NoSchedule"}]),
        ([{"a": "1"}, {"b": None}], "t=v:NoSchedule,u:NoSchedule"),
        ({"a": "1", "b": None}, {"t": "v:NoSchedule", "u": "NoSchedule"}),
    ],
)
def test_the_two_tags_may_be_text_a_list_or_a_mapping(host, labels, taints):
    found = host(nocloud({"nodemeta-labels": labels, "nodemeta-taints": taints}))
    assert spelled(found) == {"a=1", "b=", "t=v:NoSchedule", "u:NoSchedule"}
