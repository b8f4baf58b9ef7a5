"""Runs unmodified controllers from the folder in GPUTIDE_OPERATORS."""

import base64
import contextlib
import json
import os
import shutil
import socket
from pathlib import Path
from typing import Iterator

import lab
from lab import Cluster, Object

from . import kueue, trainer, volcano
from .crds import define, install
from .exec_server import ExecServer
from .manifests import job_set


def real_controller(name: str) -> Path | None:
    folder = os.environ.get("GPUTIDE_OPERATORS")
    return Path(folder, name).resolve() if folder and name and Path(folder, name).exists() else None


class Run:
    def __init__(self, cluster: Cluster, program: Path, cleanup: contextlib.ExitStack):
        self.cluster, self.program, self.cleanup = cluster, program, cleanup
        self.folder = lab.scratch_folder(program.name)
        self.certs = self.folder / "k8s-webhook-server" / "serving-certs"
        self.certs.mkdir(parents=True)
        shutil.copy(lab.authority().loopback.cert, self.certs / "tls.crt")
        shutil.copy(lab.authority().loopback.key, self.certs / "tls.key")
        self.ca = base64.b64encode(lab.authority().cert.read_bytes()).decode()
        shutil.copy(cluster.kubeconfig, self.folder / "kubeconfig")
        self.webhook_port = lab.free_port()

    def start(self, *flags: str, own_tmp: bool = False, mounts: str = "",
              sibling: str = "") -> lab.Process:
        """Starts the program, or the one beside it that `sibling` names.

        `mounts` is a shell command, run in the program's folder, whose mounts it alone sees. With
        `own_tmp` it sees its folder as /tmp.
        """
        program = self.program.with_name(sibling or self.program.name)
        home = "/tmp" if own_tmp else str(self.folder)
        mounts = "mount -n --bind . /tmp" if own_tmp else mounts
        command: list[object] = [program, *flags]
        if mounts:
            script = f'exec 3<"$1" && shift && {mounts} && exec /proc/self/fd/3 "$@"'
            command = [lab.find_program("unshare"), "--mount", "sh", "-c", script, "sh", *command]
        process = lab.Process(command, self.folder / f"{program.name}.log", {
            "PATH": os.defpath, "HOME": home, "KUBECONFIG": f"{home}/kubeconfig",
            "MY_POD_NAMESPACE": self.cluster.namespace})
        self.cleanup.callback(lambda: print(f"log of {program}:\n{process.log()[-6000:]}"))
        self.cleanup.callback(process.kill)
        return process

    def wait_for_webhooks(self, process: lab.Process) -> None:
        process.wait_until(
            lambda: socket.create_connection(("127.0.0.1", self.webhook_port)).close() or True)

    def webhook(self, path: str, group: str, version: str, plural: str,
                operations: tuple[str, ...] = ("CREATE", "UPDATE")) -> Object:
        return {"name": f"{plural}.{group or 'core'}.test", "sideEffects": "None",
                "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
                "clientConfig": {"url": f"https://127.0.0.1:{self.webhook_port}/{path}",
                                 "caBundle": self.ca},
                "rules": [{"apiGroups": [group], "apiVersions": [version], "resources": [plural],
                           "operations": operations}]}

    def admit(self, process: lab.Process, flavour: str, group: str, version: str,
              kind: str) -> None:
        """Registers one of the controller's webhooks, once it serves."""
        self.wait_for_webhooks(process)
        verb = {"Mutating": "mutate", "Validating": "validate"}[flavour]
        path = f"{verb}-{group.replace('.', '-')}-{version}-{kind}"
        self.add_webhooks(flavour, f"{self.cluster.namespace}-{kind}",
                          [self.webhook(path, group, version, f"{kind}s")])

    def add_webhooks(self, flavour: str, name: str, webhooks: list[Object]) -> None:
        self.cluster.create({"apiVersion": "admissionregistration.k8s.io/v1", "webhooks": webhooks,
                             "kind": f"{flavour}WebhookConfiguration", "metadata": {"name": name}})


def _et_operator(run: Run) -> None:
    # It rewrites the launcher's host file through the exec API.
    run.cleanup.enter_context(contextlib.closing(ExecServer())).serve(run.cluster)
    disk = {"ephemeral-storage": "100Gi"}  # which it asks for the launcher
    for node in run.cluster.list("Node"):
        run.cluster.patch_status("Node", node["metadata"]["name"],
                                 {"capacity": disk, "allocatable": disk})
    run.start("--metrics-addr=0")


def _training_operator(run: Run, scheme: str, gang_scheduler: str = "") -> None:
    # It insists on rotating a certificate of its own, which goes unused.
    run.cluster.create({"apiVersion": "v1", "kind": "Secret",
                        "metadata": {"name": "training-operator-webhook-cert"}})
    run.add_webhooks("Validating", "validator.training-operator.kubeflow.org", [])
    process = run.start("--metrics-bind-address=0", "--health-probe-bind-address=0",
                        f"--namespace={run.cluster.namespace}", f"--enable-scheme={scheme}",
                        f"--gang-scheduler-name={gang_scheduler}",
                        f"--webhook-server-port={run.webhook_port}", own_tmp=True)
    if scheme != "mpijob":
        run.admit(process, "Validating", "kubeflow.org", "v1", scheme)


def _mpi_operator(run: Run) -> None:
    namespace = run.cluster.namespace
    run.start(f"--namespace={namespace}", f"--lock-namespace={namespace}", "--kube-api-qps=200",
              "--kube-api-burst=400")


def _kuberay_operator(run: Run) -> None:
    served = {known.kind for known in run.cluster.discover()}
    for kind in {"RayJob", "RayService"} - served:
        define(run.cluster, "ray.io/v1", kind)
    # Through the proxy, what it would ask of a Ray head goes to the API server.
    run.start("--metrics-addr=0", "--health-probe-bind-address=0", "--use-kubernetes-proxy",
              "--enable-leader-election=false", f"--watch-namespace={run.cluster.namespace}")


def _jobset(run: Run, gate: bool = True) -> None:
    config = run.folder / "config.json"
    config.write_text(json.dumps({
        "apiVersion": "config.jobset.x-k8s.io/v1alpha1", "kind": "Configuration",
        "leaderElection": {"leaderElect": False}, "internalCertManagement": {"enable": False},
        "webhook": {"host": "127.0.0.1", "port": run.webhook_port, "certDir": str(run.certs)},
        "featureGates": {"ElasticJobSet": gate}}))
    process = run.start(f"--config={config}", "--metrics-bind-address=0",
                        "--health-probe-bind-address=0")
    for flavour in ("Mutating", "Validating"):
        run.admit(process, flavour, "jobset.x-k8s.io", "v1alpha2", "jobset")

    def is_admitted() -> bool:
        """Both webhooks are in force once a name is refused that only the second objects to."""
        path = run.cluster.path("JobSet") + "?dryRun=All"
        try:
            run.cluster.request("POST", path, job_set("x" * 62, 1))
        except lab.ApiError as error:
            return error.status != 500
        return False

    lab.wait_for(is_admitted, "the API server to call JobSet's webhooks")


def _trainer(run: Run) -> None:
    program = run.program.with_name("jobset-controller-manager")
    install(run.cluster, program.with_name("jobset-crds"))
    _jobset(Run(run.cluster, program, run.cleanup), gate=False)
    trainer.start(run)


_STARTERS = {"et-operator": _et_operator, "training-operator": _training_operator,
             "mpi-operator": _mpi_operator, "kuberay-operator": _kuberay_operator,
             "jobset-controller-manager": _jobset, "trainer-controller-manager": _trainer,
             "kueue": kueue.start, "volcano-controller-manager": volcano.start}


@contextlib.contextmanager
def running(cluster: Cluster, program: Path, **options: object) -> Iterator[None]:
    # Some listen on every interface, and have no flag against it.
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise lab.Unavailable("real controllers run only where the network is loopback alone")
    with contextlib.ExitStack() as cleanup:
        _STARTERS[program.name](Run(cluster, program, cleanup), **options)
        yield
