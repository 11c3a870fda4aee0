"""What invented clouds tell cloud-init: seed files, and the pages of a metadata service."""

import json
from dataclasses import dataclass, field

_DMI = "/sys/class/dmi/id"
_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEXAMPLEEXAMPLEEXAMPLEEXAMPLEEXAMPLEEXAMPLE0 ops"
_USER_DATA = "#cloud-config\nruncmd: [echo CANARY-user-data]\n"


@dataclass
class Cloud:
    datasource: str
    files: dict = field(default_factory=dict)
    pages: dict = field(default_factory=dict)


def _tree(path, value):
    """The pages of an EC2-style service, in which a folder lists its entries."""
    if not isinstance(value, dict):
        return {path: value}
    pages, entries = {}, []
    for name, below in value.items():
        entries.append(f"{name}/" if isinstance(below, dict) else name)
        pages |= _tree(f"{path}/{name}", below)
    return pages | {path: "\n".join(entries)}


def ec2(tags=()):
    instance, zone = "i-0a1b2c3d4e5f67890", "us-west-2-lax-1a"
    meta_data = {
        "ami-id": "ami-0123456789abcdef0",
        "hostname": "ip-192-0-2-34.us-west-2.compute.internal",
        "instance-id": instance,
        "instance-life-cycle": "spot",
        "instance-type": "m5.2xlarge",
        "local-hostname": "ip-192-0-2-34.us-west-2.compute.internal",
        "placement": {
            "availability-zone": zone,
            "availability-zone-id": "usw2-lax1-az1",
            "region": "us-west-2",
        },
        "tags": {
            "instance": {
                "Name": "prod workers (spot)",
                "aws:autoscaling:groupName": "prod-workers",
                "deploy-key": "CANARY-aws-tag",
                "empty": "",
                "limits": '{"pods": 58}',
                "team": "payments",
                **dict(tags),
            }
        },
    }
    identity = {
        "document": json.dumps(
            {"availabilityZone": zone, "instanceId": instance, "region": "us-west-2"}
        ),
        "pkcs7": "CANARY0aws0pkcs70line001\nCANARY0aws0pkcs70line002",
    }
    version = {
        "meta-data": meta_data,
        "dynamic": {"instance-identity": identity},
        "user-data": _USER_DATA,
    }
    return Cloud(
        "Ec2",
        files={
            f"{_DMI}/product_uuid": "ec2a7c41-5d0e-4b6f-8a39-21c7d4e5f601\n",
            f"{_DMI}/product_serial": "ec2a7c41-5d0e-4b6f-8a39-21c7d4e5f601\n",
        },
        pages={"/latest/api/token": "token", **_tree("/2021-03-23", version)},
    )


def gce(tags=()):
    attributes = {
        "cluster-name": "prod",
        "kube-env": "CLUSTER_NAME: prod\nKUBELET_KEY: CANARY-gce-kubelet-key\n",
        "kube-labels": "pool=batch,example.com/team=data",
        "rack": "r7",
        "startup-script": "#!/bin/sh\nexport TOKEN=CANARY-gce-startup-script\n",
        "user-data": _USER_DATA,
        **dict(tags),
    }
    pages = {
        "instance/id": "5823904417762310457",
        "instance/zone": "projects/123456789/zones/europe-west4-b",
        "instance/hostname": "prod-md-0-q9d4w.europe-west4-b.c.example-project.internal",
        "instance/attributes": json.dumps(attributes),
        "project/attributes": json.dumps({"ssh-keys": f"ubuntu:{_KEY}"}),
    }
    return Cloud(
        "GCE",
        files={f"{_DMI}/product_name": "Google Compute Engine\n"},
        pages={f"/computeMetadata/v1/{path}": page for path, page in pages.items()},
    )


def config_drive(tags=()):
    nova = {
        "uuid": "6f1c2b7e-3a54-4d09-9b1e-52c8a0d4e7f3",
        "name": "prod-md-0-x7k2p",
        "hostname": "prod-md-0-x7k2p.novalocal",
        "availability_zone": "az-2",
        "launch_index": 0,
        "project_id": "0d5e8f7a6b4c4e21a3f09c1b2d7e6a55",
        "admin_pass": "CANARY-openstack-admin-pass",
        "random_seed": "CANARY0openstack0random0seed",
        "public_keys": {"ops": _KEY},
        "meta": {
            "backup-token": "CANARY-openstack-property",
            "cost center": "R&D / Platform",
            "pool": "gpu",
            "rack": "r12",
            "topology.example.com:row": "b",
            **dict(tags),
        },
    }
    as_ec2 = {"instance-id": "i-00004d2f", "instance-type": "g1.xlarge"}
    seed = "/var/lib/cloud/seed/config_drive"
    files = {
        f"{seed}/openstack/latest/meta_data.json": json.dumps(nova),
        f"{seed}/openstack/latest/user_data": _USER_DATA,
        f"{seed}/ec2/latest/meta-data.json": json.dumps(as_ec2),
    }
    return Cloud("ConfigDrive", files)


def _as_yaml(tags):
    """With no quotes, as people write it."""
    return "".join(f"{name}: {value}\n" for name, value in dict(tags).items())


def nocloud(tags=(), user_data=_USER_DATA):
    meta_data = {
        "instance-id": "iid-bm-r12-u07",
        "local-hostname": "bm-r12-u07.dc1.example.com",
        "region": "dc1",
        "availability-zone": "hall-b",
        "rack": "r12",
        "rack-unit": "7",
        "gpu": "true",
        "installed": "2025-03-14",
        "bmc-password": "CANARY-nocloud-bmc",
        "labels": "{example.com/rack: r12, example.com/storage: nvme}",
        "taints": "[example.com/gpu=true:NoSchedule]",
        "public-keys": f"[{_KEY}]",
        **dict(tags),
    }
    seed = "/var/lib/cloud/seed/nocloud"
    files = {f"{seed}/meta-data": _as_yaml(meta_data), f"{seed}/user-data": user_data}
    return Cloud("NoCloud", files)


def nocloud_seeded_from_a_folder(tags=()):
    files = {
        f"/boot/firmware/{path.rpartition('/')[2]}": content
        for path, content in nocloud(tags).files.items()
    }
    settings = "datasource: {NoCloud: {seedfrom: 'file:///boot/firmware/'}}\n"
    return Cloud("NoCloud", files | {"/etc/cloud/cloud.cfg.d/seed.cfg": settings})


def lxd(tags=()):
    meta_data = {
        "instance-id": "5c1d0e6a-8b34-4f7d-a2c9-3e1f6b0d7a48",
        "local-hostname": "w1",
        "rack": "010",
        "join-token": "CANARY-lxd",
        **dict(tags),
    }
    pages = {
        "/1.0/meta-data": "#cloud-config\n" + _as_yaml(meta_data),
        "/1.0/config": json.dumps(["/1.0/config/cloud-init.user-data"]),
        "/1.0/config/cloud-init.user-data": _USER_DATA,
        "/1.0/devices": "{}",
    }
    return Cloud("LXD", pages=pages)
