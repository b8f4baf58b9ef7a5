"""Controllers that behave as the real ones do, traps included, as far as resizing can tell."""

import contextlib
import copy
import http.client
import threading
import traceback
import uuid
from typing import Callable, Iterator

import lab
from lab import Cluster, Object
from lab.objects import timestamp

from .trainer import runtime_job

Reconciler = Callable[[Cluster, Object], None]
_KUBEFLOW = "training.kubeflow.org/"
_VOLCANO = "Job.batch.volcano.sh"


@contextlib.contextmanager
def running(cluster: Cluster, reconcilers: dict[str, Reconciler]) -> Iterator[None]:
    """Reconciles every object of these kinds, over and over. A failed assertion fails the test."""
    stopped = threading.Event()
    faults: list[str] = []

    def run() -> None:
        while not stopped.wait(0.08):
            for kind, reconcile in reconcilers.items():
                try:
                    for job in cluster.list(kind):
                        if "deletionTimestamp" not in job["metadata"]:
                            reconcile(cluster, job)
                except (lab.ApiError, OSError, http.client.HTTPException):
                    pass  # a race with the test or the agent; the next round settles it
                except Exception:
                    faults.append(traceback.format_exc())

    def follow_exits() -> None:
        """A removed pod shows its exit for an instant, which only a watch is sure to see."""
        version, judged = "0", set()
        while not stopped.is_set():
            with contextlib.suppress(lab.ApiError, OSError, http.client.HTTPException):
                for event in cluster.watch("Pod", resourceVersion=version, timeoutSeconds=1):
                    pod = event["object"]
                    version = pod["metadata"].get("resourceVersion", "0")
                    if event["type"] == "ERROR" or pod["metadata"]["uid"] in judged:
                        continue
                    if pod["status"]["phase"] in ("Succeeded", "Failed"):
                        judged.add(pod["metadata"]["uid"])
                        try:
                            _judge_exit(cluster, pod)
                        except (AssertionError, LookupError):
                            faults.append(traceback.format_exc())

    threads = [threading.Thread(target=run, name="stand-in", daemon=True)]
    if {"PyTorchJob", _VOLCANO} & set(reconcilers):
        threads.append(threading.Thread(target=follow_exits, name="exits", daemon=True))
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopped.set()
        for thread in threads:
            thread.join()
        assert not faults, faults[0]


def _name(obj: Object) -> str:
    return obj["metadata"]["name"]


def _number(name: str) -> int:
    return int(name.rpartition("-")[2])


def _owner(job: Object) -> list[Object]:
    return [{"apiVersion": job["apiVersion"], "kind": job["kind"], "name": _name(job),
             "uid": job["metadata"]["uid"], "controller": True}]


def _children(cluster: Cluster, kind: str, job: Object) -> dict[str, Object]:
    return {_name(child): child for child in cluster.list(kind)
            if any(owner["uid"] == job["metadata"]["uid"]
                   for owner in child["metadata"].get("ownerReferences", []))}


def _set_status(cluster: Cluster, obj: Object, status: Object) -> None:
    if any(obj.get("status", {}).get(key) != value for key, value in status.items()):
        kind = f"{obj['kind']}.{obj['apiVersion'].partition('/')[0]}"
        cluster.patch(kind, _name(obj), {"metadata": {"uid": obj["metadata"]["uid"]},
                                         "status": status}, subresource="status")


def _create_pod(cluster: Cluster, job: Object, name: str, template: Object,
                labels: dict[str, str]) -> None:
    cluster.create({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"], "metadata": {
        "name": name, "ownerReferences": _owner(job),
        "labels": {"app": _name(job), **template.get("metadata", {}).get("labels", {}), **labels}}})


def _keep_indexed(cluster: Cluster, job: Object, size: int, template: Object,
                  labels: dict[str, str], index_label: str) -> None:
    pods = _children(cluster, "Pod", job)
    for name, pod in pods.items():
        if _number(name) >= size and "deletionTimestamp" not in pod["metadata"]:
            cluster.delete("Pod", name)
    for index in range(size):
        name = f"{_name(job)}-worker-{index}"
        if name not in pods:
            _create_pod(cluster, job, name, template, {**labels, index_label: str(index)})


def _judge_exit(cluster: Cluster, pod: Object) -> None:
    """Neither operator tells a pod that a shrink removes from one that ends by itself."""
    for owner in pod["metadata"].get("ownerReferences", []):
        kind = _VOLCANO if "volcano" in owner["apiVersion"] else owner["kind"]
        job = cluster.find(kind, owner["name"])
        if not job or job["metadata"]["uid"] != owner["uid"]:
            continue
        if kind == "PyTorchJob" and pod["status"]["phase"] == "Succeeded":
            _succeed_if_elastic(cluster, job)
        elif kind == _VOLCANO and pod["status"]["phase"] == "Failed":
            _restart_on_failure(cluster, job, pod)


def _succeed_if_elastic(cluster: Cluster, job: Object) -> None:
    if "elasticPolicy" in job["spec"] and "Master" not in job["spec"]["pytorchReplicaSpecs"]:
        _set_status(cluster, job, {"conditions": [
            {"type": "Succeeded", "status": "True", "lastTransitionTime": timestamp()}]})


def _restart_on_failure(cluster: Cluster, job: Object, pod: Object) -> None:
    retries = job.get("status", {}).get("retryCount", 0)
    is_current = pod["metadata"]["labels"]["retry"] == str(retries)
    policies = job["spec"].get("policies", [])
    if is_current and {"event": "PodFailed", "action": "RestartJob"} in policies:
        phase = "Failed" if retries + 1 >= job["spec"].get("maxRetry", 3) else "Running"
        _set_status(cluster, job, {"retryCount": retries + 1, "state": {"phase": phase}})
        for name in _children(cluster, "Pod", job):
            cluster.delete("Pod", name)


def kubeflow(cluster: Cluster, job: Object) -> None:
    if job.get("status", {}).get("conditions"):
        return  # it has ended, and its pods stay
    specs = next(value for key, value in job["spec"].items() if key.endswith("ReplicaSpecs"))
    worker = specs["Worker"]
    assert worker["replicas"] >= 1
    labels = {_KUBEFLOW + "job-name": _name(job)}
    if job["apiVersion"].endswith("v2beta1"):
        labels |= {_KUBEFLOW + "job-role": "worker", _KUBEFLOW + "operator-name": "mpi-operator"}
    else:
        labels[_KUBEFLOW + "replica-type"] = "worker"
    size = 0 if job["spec"].get("runPolicy", {}).get("suspend") else worker["replicas"]
    _keep_indexed(cluster, job, size, worker["template"], labels, _KUBEFLOW + "replica-index")


def volcano(cluster: Cluster, job: Object) -> None:
    tasks = job["spec"]["tasks"]
    # What the webhook would refuse.
    assert all(0 <= task["minAvailable"] <= task["replicas"] for task in tasks)
    assert 0 <= job["spec"]["minAvailable"] <= sum(task["replicas"] for task in tasks)
    status = job.get("status", {})
    if status.get("state", {}).get("phase") == "Failed":
        return
    labels = {"volcano.sh/job-name": _name(job), "volcano.sh/task-spec": "worker",
              "retry": str(status.get("retryCount", 0))}
    _keep_indexed(cluster, job, tasks[-1]["replicas"], tasks[-1]["template"], labels,
                  "volcano.sh/task-index")


def fleet(cluster: Cluster, job: Object) -> None:
    _set_status(cluster, job, {"count": 0, "selector": f"example.com/fleet={_name(job)}"})
    _keep_indexed(cluster, job, job["spec"]["fleet"]["count"], job["spec"]["template"],
                  {"example.com/fleet": _name(job)}, "example.com/index")


def dlrover(cluster: Cluster, job: Object) -> None:
    _set_status(cluster, job, {"phase": "Running", "conditions": [], "replicaStatuses": {}})
    worker = job["spec"]["replicaSpecs"]["worker"]
    plans = cluster.list("ScalePlan", f"scale-type=manual,elasticjob.dlrover/name={_name(job)}")
    plans.sort(key=lambda plan: (plan["metadata"]["creationTimestamp"], _name(plan)))
    size = (plans[-1]["spec"]["replicaResourceSpecs"]["worker"] if plans else worker)["replicas"]
    live = sorted((name for name, pod in _children(cluster, "Pod", job).items()
                   if "deletionTimestamp" not in pod["metadata"]), key=_number)
    for name in live[size:]:
        cluster.delete("Pod", name)
    # Numbers are never used twice, so there are gaps.
    first = _number(live[-1]) + 2 if live else 0
    for number in range(first, first + size - len(live)):
        _create_pod(cluster, job, f"{_name(job)}-edljob-worker-{number}", worker["template"],
                    {"elasticjob.dlrover/name": _name(job),
                     "elasticjob.dlrover/replica-type": "worker"})


def edl(cluster: Cluster, job: Object) -> None:
    if not _children(cluster, "Job", job):
        template = lab.pod_template(_name(job), restartPolicy="Never")
        template["metadata"]["labels"]["paddle-job"] = _name(job)
        cluster.create({
            "apiVersion": "batch/v1", "kind": "Job",
            "metadata": {"name": f"{_name(job)}-trainer", "ownerReferences": _owner(job)},
            "spec": {"parallelism": job["spec"]["trainer"]["min-instance"], "template": template}})


def job_set(cluster: Cluster, job: Object) -> None:
    children = _children(cluster, "Job", job)
    for replicated in job["spec"]["replicatedJobs"]:
        spec = replicated["template"]["spec"]
        assert spec["parallelism"] == spec["completions"] >= 1
        for index in range(replicated["replicas"]):
            name = f"{_name(job)}-{replicated['name']}-{index}"
            if name not in children:
                own = copy.deepcopy(spec)
                own["template"]["metadata"]["labels"] |= {
                    "jobset.sigs.k8s.io/jobset-name": _name(job),
                    "jobset.sigs.k8s.io/replicatedjob-name": replicated["name"],
                    "jobset.sigs.k8s.io/job-index": str(index)}
                cluster.create({"apiVersion": "batch/v1", "kind": "Job", "spec": own,
                                "metadata": {"name": name, "ownerReferences": _owner(job)}})
            elif children[name]["spec"]["parallelism"] != spec["parallelism"]:
                cluster.patch("Job", name, {"spec": {key: spec[key]
                                                     for key in ("parallelism", "completions")}})
            elif children[name]["spec"]["suspend"] != job["spec"].get("suspend", False):
                _switch_job(cluster, children[name], spec["template"]["spec"])


def _switch_job(cluster: Cluster, job: Object, pod_spec: Object) -> None:
    """A node selector reaches the Job only as it resumes."""
    change: Object = {"suspend": not job["spec"]["suspend"]}
    if job["spec"]["suspend"]:
        cluster.patch_status("Job", _name(job), {"startTime": None})
        change["template"] = {"spec": {"nodeSelector": pod_spec.get("nodeSelector")}}
    cluster.patch("Job", _name(job), {"spec": change})


def train_job(cluster: Cluster, job: Object) -> None:
    """The JobSet is written only when it is made, suspended or resumed."""
    trainer, suspend = job["spec"]["trainer"], job["spec"].get("suspend", False)
    node = runtime_job(_name(job))
    node["template"]["spec"] |= {"completionMode": "Indexed", "parallelism": trainer["numNodes"],
                                 "completions": trainer["numNodes"]}
    pod = node["template"]["spec"]["template"]["spec"]
    pod["containers"][0] |= {"command": trainer["command"],
                             "resources": trainer["resourcesPerNode"],
                             "env": [{"name": "PET_NNODES", "value": str(trainer["numNodes"])}]}
    for patch in job["spec"].get("runtimePatches", []):
        assert "/" in patch["manager"]
        patched, = patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]
        assert patched["name"] == "node"
        pod.setdefault("nodeSelector", {}).update(
            patched["template"]["spec"]["template"]["spec"]["nodeSelector"])
    spec = {"suspend": suspend, "replicatedJobs": [node]}
    child = _children(cluster, "JobSet", job).get(_name(job))
    if not child:
        cluster.create({"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "spec": spec,
                        "metadata": {"name": _name(job), "ownerReferences": _owner(job)}})
    elif child["spec"]["suspend"] != suspend:
        cluster.patch("JobSet", _name(job), {"spec": spec})


def ray_cluster(cluster: Cluster, job: Object) -> None:
    pods = _children(cluster, "Pod", job)
    for group in job["spec"]["workerGroupSpecs"]:
        named = group.get("scaleStrategy", {}).get("workersToDelete", [])
        for name in named:
            cluster.delete("Pod", name)
        # Pods that are leaving count too.
        counted = [name for name, pod in pods.items() if name not in named
                   and pod["metadata"]["labels"]["ray.io/group"] == group["groupName"]]
        size = max(group["minReplicas"], min(group["replicas"], group["maxReplicas"]))
        if not job["spec"].get("enableInTreeAutoscaling"):
            for name in counted[:max(len(counted) - size, 0)]:
                cluster.delete("Pod", name)
        for _ in range(size - len(counted)):
            _create_pod(cluster, job, f"{_name(job)}-worker-{uuid.uuid4().hex[:5]}",
                        group["template"],
                        {"ray.io/cluster": _name(job), "ray.io/node-type": "worker",
                         "ray.io/group": group["groupName"]})


def ray_job(cluster: Cluster, job: Object) -> None:
    name = f"{_name(job)}-{job['metadata']['uid'][:5]}"
    _set_status(cluster, job, {"jobDeploymentStatus": "Running", "rayClusterName": name})
    if not _children(cluster, "RayCluster", job):
        labels = {**job["metadata"]["labels"], "ray.io/originated-from-crd": "RayJob"}
        cluster.create({
            "apiVersion": "ray.io/v1", "kind": "RayCluster", "spec": job["spec"]["rayClusterSpec"],
            "metadata": {"name": name, "labels": labels, "ownerReferences": _owner(job)}})


class _EtJob:
    """One round of et-operator on one job."""

    _REQUIRED = {"conditions": [], "replicaStatuses": {}, "restartCount": 0}

    def __init__(self, cluster: Cluster, job: Object):
        self.cluster, self.job = cluster, job
        self.pods = _children(cluster, "Pod", job)
        self.targets = job.get("status", {}).get("targetWorkers", [])

    def reconcile(self) -> None:
        if not self.targets:
            self.start()
            return
        requests = [request for kind in ("ScaleOut", "ScaleIn")
                    for request in self.cluster.list(kind)
                    if request["spec"]["selector"]["name"] == _name(self.job)
                    and request.get("status", {}).get("phase") in (None, "Scaling")
                    and all(owner.get("controller")
                            for owner in request["metadata"].get("ownerReferences", []))]
        current = self.job["status"].get("currentScaler")
        if current:
            request = next((each for each in requests if self.title(each) == current), None)
            if not request:
                self.set_job("Running", "", self.targets)
            elif request["kind"] == "ScaleOut":
                self.scale_out(request)
            else:
                self.scale_in(request)
        elif requests:
            newest = max(requests, key=lambda request: request["metadata"]["creationTimestamp"])
            self.set_request(newest, "Scaling")
            self.set_job("Scaling", self.title(newest), self.targets)

    def start(self) -> None:
        names = self.names(0, self.job["spec"]["etReplicaSpecs"]["worker"]["replicas"])
        if self.create(names):
            self.set_job("Running", "", names)

    def scale_out(self, request: Object) -> None:
        names = self.names(max(map(_number, self.targets)) + 1, request["spec"]["toAdd"]["count"])
        names = request["status"].get("addPods", names)
        began = request["status"]["conditions"][0]["lastTransitionTime"]
        if self.create(names):
            self.set_request(request, "ScaleSucceeded", addPods=names)
            self.set_job("Running", "", self.targets + names)
        elif began <= timestamp(-request["spec"].get("timeout", 60)):
            self.set_request(request, "ScaleFailed", addPods=names)
            self.delete(names)
            self.set_job("Running", "", self.targets)

    def scale_in(self, request: Object) -> None:
        wish, present = request["spec"]["toDelete"], sorted(self.pods, key=_number)
        if request["status"].get("toDeletePods"):
            names = request["status"]["toDeletePods"]
        elif "podNames" in wish:
            names = [name for name in present if name in wish["podNames"]]
        else:
            assert 0 < wish["count"] < len(present)
            names = present[-wish["count"]:]
        self.set_request(request, "Scaling", toDeletePods=names)
        # Names that match no pod are taken to mean all of them.
        self.delete(names or present)
        self.set_request(request, "ScaleSucceeded")
        self.set_job("Running", "", [name for name in self.targets if name not in names])

    def title(self, request: Object) -> str:
        return f"{request['kind']}:{self.cluster.namespace}/{_name(request)}"

    def names(self, first: int, count: int) -> list[str]:
        return [f"{_name(self.job)}-worker-{first + i}" for i in range(count)]

    def create(self, names: list[str]) -> bool:
        """True once they all run."""
        for name in set(names) - set(self.pods):
            _create_pod(self.cluster, self.job, name,
                        self.job["spec"]["etReplicaSpecs"]["worker"]["template"],
                        {"group-name": "kai.alibabacloud.com", "training-job-role": "worker",
                         "training-job-name": _name(self.job), "replica-index": str(_number(name))})
        return all(name in self.pods and self.pods[name]["status"]["phase"] == "Running"
                   for name in names)

    def delete(self, names: list[str]) -> None:
        for name in names:
            self.cluster.delete("Pod", name, gracePeriodSeconds=0)

    def set_job(self, phase: str, scaler: str, targets: list[str]) -> None:
        _set_status(self.cluster, self.job, {**self._REQUIRED, "phase": phase,
                                             "currentScaler": scaler, "targetWorkers": targets})

    def set_request(self, request: Object, phase: str, **more: object) -> None:
        condition = {"type": phase, "status": "True", "lastTransitionTime": timestamp(),
                     "message": "execution timeout" if phase == "ScaleFailed" else phase}
        _set_status(self.cluster, request,
                    {**self._REQUIRED, "phase": phase, "conditions": [condition], **more})


def et(cluster: Cluster, job: Object) -> None:
    _EtJob(cluster, job).reconcile()
