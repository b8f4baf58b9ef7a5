"""Kubeflow Trainer over JobSet: a TrainJob, the real controllers, and a stand-in's admission."""

import json
from typing import TYPE_CHECKING

import lab
from lab import Cluster, Object

from . import crds, manifests

if TYPE_CHECKING:
    from .real import Run

GROUP = "trainer.kubeflow.org"
_STEP = f"{GROUP}/trainjob-ancestor-step"


def runtime_job(app: str) -> Object:
    """The replicated job of Trainer's torch runtime."""
    template = lab.pod_template(app, 0, "node", restartPolicy="Never")
    return {"name": "node", "template": {"metadata": {"labels": {_STEP: "trainer"}},
                                         "spec": {"backoffLimit": 0, "template": template}}}


def train_job(name: str, size: int) -> Object:
    return manifests.manifest(f"{GROUP}/v1alpha1", "TrainJob", name, {
        "runtimeRef": {"name": "torch", "kind": "TrainingRuntime"},
        "trainer": {"numNodes": size, "command": ["torchrun", "train.py"],
                    "resourcesPerNode": {"limits": {"nvidia.com/gpu": "1"}}}})


def _wait_until_guarded(cluster: Cluster, refused: Object) -> None:
    def is_guarded() -> bool:
        try:
            cluster.request("POST", cluster.path("TrainJob") + "?dryRun=All", refused)
        except lab.ApiError as error:
            return error.status != 500
        return False

    lab.wait_for(is_guarded, "the API server to check TrainJobs")


def _without_runtime() -> Object:
    job = train_job("x", 1)
    job["spec"]["runtimeRef"]["name"] = "absent"
    return job


def install_stand_in(cluster: Cluster) -> None:
    """A CRD, and the refusals of Trainer's schema and webhook."""
    cluster.load_crds("jobset")
    crds.define(cluster, f"{GROUP}/v1alpha1", "TrainJob")
    rules = {
        "object.spec.runtimeRef.name == 'torch'": "spec.runtimeRef: not found",
        "oldObject == null || object.spec.trainer == oldObject.spec.trainer":
            "spec.trainer: field is immutable",
        "oldObject == null || object.spec.?runtimePatches == oldObject.spec.?runtimePatches || "
        "oldObject.spec.?suspend.orValue(false)":
            "spec.runtimePatches: Forbidden: RuntimePatches can only be modified when the TrainJob "
            "is suspended"}
    common = {"apiVersion": "admissionregistration.k8s.io/v1",
              "metadata": {"name": f"{cluster.namespace}-trainer"}}
    cluster.create({**common, "kind": "ValidatingAdmissionPolicy", "spec": {
        "validations": [{"expression": rule, "message": text} for rule, text in rules.items()],
        "matchConstraints": {"resourceRules": [{
            "apiGroups": [GROUP], "apiVersions": ["*"], "resources": ["trainjobs"],
            "operations": ["CREATE", "UPDATE"]}]}}})
    cluster.create({**common, "kind": "ValidatingAdmissionPolicyBinding", "spec": {
        "policyName": common["metadata"]["name"], "validationActions": ["Deny"]}})
    _wait_until_guarded(cluster, _without_runtime())


def start(run: "Run") -> None:
    """JobSet's controller must be running. The runtime's pods carry the label app=bert."""
    crds.install(run.cluster, run.program.with_name("trainer-crds"))
    (run.folder / "config.json").write_text(json.dumps({
        "apiVersion": f"config.{GROUP}/v1alpha1", "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"}, "metrics": {"bindAddress": "0"},
        "certManagement": {"enable": False},
        "webhook": {"host": "127.0.0.1", "port": run.webhook_port}}))
    # It looks for its certificate under /tmp.
    process = run.start("--config=/tmp/config.json", own_tmp=True)
    run.cluster.create({
        "apiVersion": f"{GROUP}/v1alpha1", "kind": "TrainingRuntime", "metadata": {"name": "torch"},
        "spec": {"mlPolicy": {"numNodes": 1, "torch": {}},
                 "template": {"spec": {"replicatedJobs": [runtime_job("bert")]}}}})
    for flavour in ("Mutating", "Validating"):
        run.admit(process, flavour, GROUP, "v1alpha1", "trainjob")
    _wait_until_guarded(run.cluster, _without_runtime())
