"""Which operating system the machine runs."""

from nodemeta.sources.support import systemd
from nodemeta.sources.support.host import Host, blame


def os_release(host: Host) -> dict[str, str]:
    for path in ("/etc/os-release", "/usr/lib/os-release"):
        text = host.text(path)
        if text is not None:
            with blame(path):
                return {each.name: each.value for each in systemd.assignments(text)}
    return {}
