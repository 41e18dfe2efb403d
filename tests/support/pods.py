"""Runs a pod's containers as plain processes: the same commands and variables, with local paths and ports."""

import base64
import re
import subprocess
from contextlib import contextmanager

from tests.support.ports import free_port
from tests.support.rollouts import ENVIRONMENT


def field(metadata, reference):
    """What the downward API, or Argo, gives for a fieldRef."""
    key = re.fullmatch(r"metadata\.annotations\['(.+)'\]", reference["fieldRef"]["fieldPath"])[1]
    return metadata["annotations"][key]


class Pod:
    def __init__(self, template, folder, config_maps, services=(), secrets=()):
        """`config_maps` and `secrets` give data by name; `services` gives a URL for each (name, port)."""
        self.metadata, self.spec = template.get("metadata", {}), template["spec"]
        self.services, self.secrets, self.volumes = dict(services), dict(secrets), {}
        self.ports = {
            str(port["containerPort"]): str(free_port())
            for container in self.spec["containers"]
            for port in container.get("ports", ())
        }
        for volume in self.spec.get("volumes", ()):
            (place := folder / volume["name"]).mkdir(parents=True, exist_ok=True)
            self.volumes[volume["name"]] = place
            for name, text in (
                self._files(volume["configMap"], config_maps).items() if "configMap" in volume else ()
            ):
                (place / name).write_text(text, encoding="utf-8")

    @staticmethod
    def _files(source, config_maps):
        return config_maps.get(source["name"], {}) if source.get("optional") else config_maps[source["name"]]

    def run_to_end(self, kinds=("initContainers", "containers")):
        """Each container's name and result, up to the first that fails."""
        results = {}
        for container in (container for kind in kinds for container in self.spec.get(kind, ())):
            results[container["name"]] = result = self.execute(container, container["command"])
            if result.returncode:
                break
        return results

    def execute(self, container, command):
        words, variables = self._localized(container, command)
        return subprocess.run(words, env=variables, capture_output=True, encoding="utf-8")

    @contextmanager
    def running(self, container):
        words, variables = self._localized(container, container["command"])
        with subprocess.Popen(words, env=variables) as process:
            try:
                yield process
            finally:
                process.terminate()

    def _variables(self, container):
        for item in container.get("env", ()):
            if "value" in item:
                yield item["name"], item["value"]
            elif not (secret := item["valueFrom"].get("secretKeyRef")):
                yield item["name"], field(self.metadata, item["valueFrom"])
            elif secret["name"] in self.secrets or not secret.get("optional"):
                yield item["name"], base64.b64decode(self.secrets[secret["name"]][secret["key"]]).decode()

    def _localized(self, container, command):
        variables = dict(self._variables(container))
        mounts = {item["mountPath"]: self.volumes[item["name"]] for item in container.get("volumeMounts", ())}

        def local(word):
            if word.startswith("/"):  # a path that no volume provides is a KeyError
                _, root, *rest = word.split("/")
                return str(mounts[f"/{root}"].joinpath(*rest))
            word = re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], word)
            if address := re.fullmatch(r"http://(.+):(\d+)", word):
                host, port = address.groups()
                return (
                    f"http://{host}:{self.ports[port]}"
                    if host == "127.0.0.1"
                    else self.services[host, int(port)]
                )
            return "127.0.0.1" if word == "0.0.0.0" else self.ports.get(word, word)

        return [local(word) for word in command], ENVIRONMENT | variables
