"""A release of the Helm chart, in a namespace under the restricted Pod Security level."""

import subprocess

import lab
from lab.libconfig import render_config
from lab.roles import is_allowed

CHART = lab.SOURCE_ROOT / "deploy/helm/gputide"
SHRINKS = {"name": "research", "selector": "team=research", "elastic": "assumed", "min": 2,
           "warmup": "0s", "whole_nodes": False, "rules": [{"name": "less", "scale": "min"}]}


def helm(*arguments, kubeconfig="/nonexistent"):
    home = lab.scratch_folder("helm")
    return subprocess.run([lab.find_program("helm"), *map(str, arguments)], text=True,
                          env={"HOME": str(home), "KUBECONFIG": str(kubeconfig)},
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


class Release:
    def __init__(self, cluster):
        self.cluster, self.namespace = cluster, f"{cluster.namespace}-home"
        self.folder = lab.scratch_folder("values")
        cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {
            "name": self.namespace, "labels": {f"pod-security.kubernetes.io/{mode}": "restricted"
                                               for mode in ("enforce", "warn")}}})

    def helm(self, *arguments):
        result = helm(*arguments, "--namespace", self.namespace,
                      kubeconfig=self.cluster.kubeconfig)
        assert result.returncode == 0 and "PodSecurity" not in result.stdout, result.stdout
        return result.stdout

    def install(self, config, role, *options):
        """`role` gives the output of `gputide rbac` for a configuration file."""
        path = self.folder / "gputide.conf"
        path.write_text(render_config({"version": 2, **config}))
        (self.folder / "role.yaml").write_text(role(path))
        return self.helm("upgrade", "--install", "gputide", CHART, f"--set-file=config={path}",
                         f"--set-file=rbac.role={self.folder}/role.yaml", *options)

    def close(self):
        self.helm("uninstall", "gputide", "--ignore-not-found")

    def files(self):
        return self.cluster.get("ConfigMap", "gputide", namespace=self.namespace)["data"]

    def token(self):
        path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/gputide/token"
        return self.cluster.request("POST", path, {"spec": {}})["status"]["token"]

    def may(self, verb, group, resource, namespace):
        return is_allowed(self.cluster, f"system:serviceaccount:{self.namespace}:gputide",
                          namespace, {"apiGroups": [group], "resources": [resource]}, verb)

    def pods(self, count):
        return lab.wait_for(lambda: len(pods := self.cluster.list(
            "Pod", namespace=self.namespace)) == count and pods, f"{count} pods to be admitted")


def project(folder, files):
    """Writes files as the kubelet does those of a ConfigMap: behind one link, which it swaps."""
    generation = folder / f"..{len(list(folder.iterdir()))}"
    generation.mkdir()
    for name, text in files.items():
        (generation / name).write_text(text)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..new").symlink_to(generation.name)
    (folder / "..new").replace(folder / "..data")
