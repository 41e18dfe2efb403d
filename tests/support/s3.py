"""A real S3 server on loopback, and a link to it that can be cut."""

import json
import math
import os
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import httpx
from obstore.store import S3Store

from tests.support.needs import program
from tests.support.ports import free_ports

BUCKET = "bundles"
KEY, SECRET = "test-key", "test-secret"
UNLISTING_KEY = "get-and-put"  # with the same secret


def settings(port):
    """All that a client may look for, so that it asks nothing but this machine."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": f"http://127.0.0.1:{port}",
    }


def client(port, prefix):
    return S3Store(
        BUCKET,
        prefix=prefix,
        endpoint=f"http://127.0.0.1:{port}",
        access_key_id=KEY,
        secret_access_key=SECRET,
        region="us-east-1",
        client_options={"allow_http": True},
    )


@contextmanager
def seaweedfs(folder):
    """Gives the S3 port. The bucket exists, and requests must be signed."""
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
        for key, actions in ((KEY, ["Admin"]), (UNLISTING_KEY, ["Read", "Write"]))
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}), encoding="utf-8")
    command = [
        *(program("weed"), "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"),
        *("-s3.port.iceberg=0", "-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env={"HOME": str(folder)})
    try:
        _wait_until_writable(process, ports, folder / "log")
        yield ports["s3.port"]
    finally:
        process.kill()
        process.wait()
        for port in ports.values():  # the sockets through which its parts talk to each other
            for name in os.listdir("/tmp"):
                if name.startswith("seaweedfs-") and name.endswith(f"-{port}.sock"):
                    os.unlink(f"/tmp/{name}")


def _wait_until_writable(process, ports, log):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.HTTPError), httpx.Client(trust_env=False, timeout=30) as http:
            first = f"http://127.0.0.1:{ports['filer.port']}/buckets/{BUCKET}/ready"
            http.get(f"http://127.0.0.1:{ports['s3.port']}/status").raise_for_status()
            http.put(first, content=b"ready" * 1000).raise_for_status()
            return
        time.sleep(0.2)
    raise AssertionError(f"SeaweedFS did not start:\n{log.read_text('utf-8')[-3000:]}")


class Link(socketserver.ThreadingTCPServer):
    """Forwards `budget` bytes to `port`. Then it drops connections: one, or all from then on.

    With `hides_absence`, an absent key gets 403, as Amazon gives it to a caller without s3:ListBucket.
    """

    daemon_threads = True

    def __init__(self, port, budget=math.inf, heals=False, hides_absence=False):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.destination, self.budget, self.heals, self.cuts = port, budget, heals, 0
        self.hides_absence = hides_absence
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(8192):
                self.budget -= len(data)
                if self.budget < 0 and not (self.heals and self.cuts):
                    self.cuts += 1
                    break
                if self.hides_absence:
                    data = data.replace(b"HTTP/1.1 404 Not Found", b"HTTP/1.1 403 Forbidden")
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class _Forwarder(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.destination)) as upstream:
            back = threading.Thread(target=self.server.pump, args=(upstream, self.request), daemon=True)
            back.start()
            self.server.pump(self.request, upstream)
            back.join()
