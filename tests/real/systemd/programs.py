"""systemd's own reader of environment files, from the library that its programs share."""

import ctypes
from itertools import takewhile
from pathlib import Path

from tests.real import system

QUICK = True


def prepare():
    system.require_debian_packages("libsystemd-shared")


def environment_of(file):
    """The two steps by which systemd loads a service's EnvironmentFile."""
    (path,) = Path("/usr/lib").glob("*/systemd/libsystemd-shared-*.so")
    library = ctypes.CDLL(path)
    variables = ctypes.POINTER(ctypes.c_char_p)()
    assert library.load_env_file(None, bytes(file), ctypes.byref(variables)) == 0
    if not variables:
        return {}
    library.strv_env_clean_with_callback(variables, None, None)
    return dict(each.decode().split("=", 1) for each in takewhile(bool, variables))
