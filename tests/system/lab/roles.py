"""Confines an agent to the role that `gputide rbac` prints for its configuration."""

import hashlib
import json
import os
from pathlib import Path
from typing import Callable

from .kube import ApiError, Kube, Object
from .kubeconfig import write_kubeconfig
from .waiting import wait_for


def rule_name(rule: Object) -> str:
    """Such as `pods`, `jobs.batch` or `leases.coordination.k8s.io:gputide`."""
    resource = ".".join(filter(None, [rule["resources"][0], rule["apiGroups"][0]]))
    return ":".join([resource, *rule.get("resourceNames", [])])


def leave_out(role: Object, name: str) -> None:
    """A whole rule, or one verb of it: `pods=create`."""
    whole, _, verb = name.partition("=")
    for rule in [rule for rule in role.get("rules", []) if rule_name(rule) == whole]:
        if verb:
            rule["verbs"] = [each for each in rule["verbs"] if each != verb]
        else:
            role["rules"].remove(rule)
        print(f"left out the rule for {name}")
    if "rules" in role:
        role["rules"] = [rule for rule in role["rules"] if rule["verbs"]]


def is_allowed(kube: Kube, user: str, namespace: str, rule: Object, verb: str) -> bool:
    resource, _, subresource = rule["resources"][0].partition("/")
    attributes = {"namespace": namespace, "verb": verb, "group": rule["apiGroups"][0],
                  "resource": resource, "subresource": subresource,
                  "name": rule.get("resourceNames", [""])[0]}
    return kube.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {
        "spec": {"user": user, "resourceAttributes": attributes}})["status"]["allowed"]


def apply_roles(kube: Kube, user: str, items: list[Object]) -> None:
    """Creates roles and bindings, and waits until the server honours them."""
    roles = []
    for item in items:
        try:
            kube.create(item)
            roles += [item] if item.get("rules") else []
        except ApiError as error:
            if error.status != 404:  # a test may name a namespace that does not exist
                raise
    for role in roles:
        namespace, rule = role["metadata"].get("namespace", ""), role["rules"][-1]
        wait_for(lambda: is_allowed(kube, user, namespace, rule, rule["verbs"][-1]),
                 "the role to take effect")


class Identity:
    """The user in a kubeconfig. Its roles add up, as a running agent may still need the old."""

    by_kubeconfig: dict[str, "Identity"] = {}

    def __init__(self, kube: Kube, kubeconfig: Path, server: str):
        self._kube, self._kubeconfig, self._server = kube, kubeconfig, server
        self._granted: set[str] = set()
        self.user = kubeconfig.name
        self.by_kubeconfig[str(kubeconfig)] = self

    def confine(self, rbac: Callable[..., str]) -> None:
        """`rbac` runs the command, and gives nothing for a configuration that is refused."""
        printed = rbac("--json", "--user", self.user)
        if not printed or printed in self._granted:
            return
        items = json.loads(printed)["kubernetes"]["items"]
        name = f"{self.user}-{hashlib.sha256(printed.encode()).hexdigest()[:8]}"
        for item in items:
            item["metadata"]["name"] = name
            leave_out(item, os.environ.get("GPUTIDE_WITHOUT_RULE", ""))
            if "roleRef" in item:
                item["roleRef"]["name"] = name
        apply_roles(self._kube, self.user, items)
        if not self._granted:
            write_kubeconfig(self._kubeconfig, self._server,
                             {"token": self._kube.token, "as": self.user})
        self._granted.add(printed)
