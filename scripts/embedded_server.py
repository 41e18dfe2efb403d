"""Hatch's metadata hook: adds the embedded tritonserver to the dependencies, except where pip would fail.

Its only wheels need glibc 2.35, and no environment marker names the C library. `pip install .` builds on the
machine that it installs on, so this looks at that machine.
"""

import os
import platform

from hatchling.metadata.plugin.interface import MetadataHookInterface

LEAST_GLIBC = (2, 35)


def is_wanted():
    if os.environ.get("RAG_PIPELINE_NO_SERVER"):  # for those who keep NumPy 2, which the server excludes
        return False
    library, version = platform.libc_ver()
    is_recent = library == "glibc" and tuple(map(int, version.split(".")[:2])) >= LEAST_GLIBC
    return is_recent or platform.system() != "Linux"  # elsewhere, the markers decide


class Dependencies(MetadataHookInterface):
    def update(self, metadata):
        server = metadata["optional-dependencies"]["server"] if is_wanted() else []
        metadata["dependencies"] = [*self.config["dependencies"], *server]
