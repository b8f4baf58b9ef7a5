"""CRDs that are not among the test data: without a schema, or from beside a real controller."""

from pathlib import Path

import lab
import yaml

_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def define(cluster: lab.Cluster, api_version: str, kind: str, scale: bool = False,
           scope: str = "Namespaced") -> None:
    """It is removed when the test ends."""
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    subresources: lab.Object = {"status": {}}
    if scale:
        subresources["scale"] = {"specReplicasPath": ".spec.fleet.count",
                                 "statusReplicasPath": ".status.count",
                                 "labelSelectorPath": ".status.selector"}
    cluster.create({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}",
                     "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
                 "versions": [{"name": version, "served": True, "storage": True,
                               "schema": {"openAPIV3Schema": _ANYTHING},
                               "subresources": subresources}]}})
    lab.wait_for(lambda: any((known.group, known.version, known.kind) == (group, version, kind)
                             for known in cluster.discover()), f"{kind} to be served")


def install(cluster: lab.Cluster, folder: Path, version: str = "") -> None:
    """The folder's CRDs that are not served yet, cut to `version`. They go when the test ends."""
    def served() -> set[str]:
        return {f"{known.plural}.{known.group}" for known in cluster.discover()}

    crds = [yaml.load(path.read_bytes(), yaml.CSafeLoader) for path in folder.glob("*.yaml")]
    assert crds, f"{folder} must hold the controller's CRDs; see tests/README.md"
    missing = {crd["metadata"]["name"] for crd in crds} - served()
    for crd in crds:
        if version:
            crd["spec"]["versions"] = [each for each in crd["spec"]["versions"]
                                       if each["name"] == version]
        if crd["metadata"]["name"] in missing:
            cluster.create(crd)
    lab.wait_for(lambda: missing <= served(), f"the CRDs of {folder} to be served")
