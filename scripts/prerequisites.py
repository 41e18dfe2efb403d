"""Says in one sentence why this Python cannot run the embedded tritonserver, before anything is installed.

It exits with 2 where nothing of ours runs, and with 3 where all but the embedded server does.

It runs under whatever `python3` is, so it keeps to old syntax and the standard library.
"""

import os
import platform
import sys
import sysconfig

LEAST_GLIBC = (2, 35)  # of the nvidia-pytriton wheels


def has_shared_libpython():
    name = "libpython{}.{}.so.1.0".format(*sys.version_info)
    folders = [sysconfig.get_config_var("LIBDIR") or "", os.path.join(sys.base_prefix, "lib")]
    folders += [os.path.join(folder, sysconfig.get_config_var("MULTIARCH") or "") for folder in folders]
    return any(os.path.exists(os.path.join(folder, name)) for folder in folders)


def obstacle():
    if sys.version_info[:2] not in ((3, 11), (3, 12)):
        return (
            "The embedded tritonserver does not run on Python {}.{}; for it, install 3.11 or 3.12, "
            "and name that with make PYTHON=python3.12.".format(*sys.version_info)
        )
    library, version = platform.libc_ver()
    if (
        (platform.system(), library) != ("Linux", "glibc")
        or platform.machine() not in ("x86_64", "aarch64")
        or tuple(map(int, version.split(".")[:2])) < LEAST_GLIBC
    ):
        here = " ".join(filter(None, (platform.system(), platform.machine(), library, version)))
        return (
            "tritonserver has no wheel for "
            + here
            + "; use x86_64 or aarch64 Linux with glibc 2.35 or later "
            "(Ubuntu 22.04, Debian 12), or the image in docker/."
        )
    if not has_shared_libpython():
        return (
            "This Python has no shared libpython, which Triton loads; install it (libpython3.{} on Debian), "
            "or use a Python built with --enable-shared.".format(sys.version_info[1])
        )
    return None


if __name__ == "__main__":
    if sys.version_info < (3, 11):
        sys.stderr.write(
            "rag-pipeline: This is Python {}.{}; install 3.11 or later, "
            "and name it with make PYTHON=python3.12.\n".format(*sys.version_info)
        )
        sys.exit(2)
    sentence = obstacle()
    if sentence:
        sys.stderr.write("rag-pipeline: " + sentence + "\n")
        sys.exit(3)
