"""A real etcd, API server, scheduler and controller manager."""

import contextlib
import json
import os
import secrets
import shutil
from typing import Sequence

from .kube import ApiError, Kube
from .kubeconfig import write_kubeconfig
from .kubelet import Kubelet
from .locate import find_program
from .pki import authority
from .process import Process, free_port, scratch_folder

CONTROLLERS = ("job", "statefulset", "deployment", "replicaset", "garbagecollector", "namespace",
               "resourcequota", "disruption", "clusterrole-aggregation", "resourceclaim-controller",
               "ttl-after-finished", "serviceaccount-token")
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")

# etcd wakes each watch cache every second, so kinds that gputide does not watch go without one.
UNCACHED = {
    "": "configmaps endpoints limitranges persistentvolumeclaims persistentvolumes podtemplates "
        "replicationcontrollers secrets serviceaccounts services",
    ".admissionregistration.k8s.io":
        "mutatingwebhookconfigurations validatingadmissionpolicies "
        "validatingadmissionpolicybindings validatingwebhookconfigurations",
    ".apiregistration.k8s.io": "apiservices",
    ".apps": "controllerrevisions daemonsets",
    ".batch": "cronjobs",
    ".certificates.k8s.io": "certificatesigningrequests",
    ".discovery.k8s.io": "endpointslices",
    ".flowcontrol.apiserver.k8s.io": "flowschemas prioritylevelconfigurations",
    ".networking.k8s.io": "ingressclasses ingresses ipaddresses networkpolicies servicecidrs",
    ".node.k8s.io": "runtimeclasses",
    ".storage.k8s.io": "csidrivers csinodes csistoragecapacities storageclasses "
                       "volumeattachments volumeattributesclasses",
}


class ControlPlane:
    """Ready once constructed. Without `controllers` no controller manager runs."""

    def __init__(self, controllers: Sequence[str] = CONTROLLERS, scheduler: bool = True,
                 kubelet: bool = True, api_flags: Sequence[str] = ()):
        self._programs = {name: find_program(name) for name in PROGRAMS}
        self._controllers = controllers
        self._scheduler = scheduler
        self._api_flags = api_flags
        self.folder = scratch_folder("kube")
        self.processes: dict[str, Process] = {}
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.etcd_url = f"http://127.0.0.1:{free_port()}"
        self.token = secrets.token_hex(16)
        self.kube = Kube(self.url, self.token)
        self.kubeconfig = write_kubeconfig(self.folder / "admin", self.url, {"token": self.token})
        self.kubelet = Kubelet(self.kube)
        self._signing = authority().issue("/CN=service accounts")
        try:
            self._start_etcd()
            self.start_api()
        except BaseException:
            self.close()
            raise
        if kubelet:
            self.kubelet.start()

    def start_api(self) -> None:
        """Does nothing while the API server runs."""
        if "kube-apiserver" in self.processes:
            return
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        uncached = ",".join(f"{plural}{group}#0" for group, plurals in UNCACHED.items()
                            for plural in plurals.split())
        self._run(
            "kube-apiserver", f"--etcd-servers={self.etcd_url}", f"--secure-port={self.port}",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
            f"--tls-cert-file={authority().loopback.cert}",
            f"--tls-private-key-file={authority().loopback.key}",
            f"--client-ca-file={authority().cert}", f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC", f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self._signing.cert}",
            f"--service-account-signing-key-file={self._signing.key}",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--enable-admission-plugins=ExtendedResourceToleration",
            f"--watch-cache-sizes={uncached}",
            "--enable-priority-and-fairness=false", "--profiling=false", *self._api_flags,
        ).wait_until(self._api_ready)
        if self._scheduler:
            self._start_scheduler()
        if self._controllers:
            self._run("kube-controller-manager", f"--kubeconfig={self.kubeconfig}",
                      f"--controllers={','.join(self._controllers)}", "--leader-elect=false",
                      f"--service-account-private-key-file={self._signing.key}",
                      "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000")

    def stop_api(self) -> None:
        """The scheduler and controllers stop too: left running, they would back off for long."""
        for name in PROGRAMS[1:]:
            if name in self.processes:
                self.processes.pop(name).kill()

    def restart_api(self) -> None:
        self.stop_api()
        self.start_api()

    def close(self) -> None:
        self.kubelet.stop()
        while self.processes:
            self.processes.popitem()[1].kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _run(self, name: str, *arguments: str) -> Process:
        env = {"PATH": os.defpath, "HOME": str(self.folder), "ETCD_UNSUPPORTED_ARCH": "arm64"}
        self.processes[name] = Process([self._programs[name], *arguments],
                                       self.folder / f"{name}.log", env)
        return self.processes[name]

    def _api_ready(self) -> bool:
        with contextlib.suppress(ApiError):
            return self.kube.request("GET", "/readyz") == "ok"
        return False

    def _start_etcd(self) -> None:
        peer = f"http://127.0.0.1:{free_port()}"
        # The API server cannot ask an older etcd for progress. Unless etcd volunteers it, requests
        # that need an up-to-date watch cache time out.
        self._run("etcd", f"--data-dir={self.folder / 'etcd'}", "--unsafe-no-fsync",
                  "--experimental-watch-progress-notify-interval=1s",
                  f"--listen-client-urls={self.etcd_url}",
                  f"--advertise-client-urls={self.etcd_url}", f"--listen-peer-urls={peer}",
                  f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}")

    def _start_scheduler(self) -> None:
        config = self.folder / "scheduler.json"
        config.write_text(json.dumps({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 1000, "burst": 2000},
            "leaderElection": {"leaderElect": False},
            "podMaxBackoffSeconds": 1,
        }))
        self._run("kube-scheduler", f"--config={config}", "--secure-port=0")
