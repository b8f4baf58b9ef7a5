"""One row for each way in which a job is resized."""

from dataclasses import dataclass, field
from functools import partial
from typing import Callable, ContextManager

import lab
from lab import Cluster, Object

from . import kueue, manifests, real, stand_ins, trainer
from .crds import define


@dataclass(frozen=True)
class Kind:
    api: str  # the kind as the lab writes it
    build: Callable[..., Object]
    stand_in: dict[str, stand_ins.Reconciler] = field(default_factory=dict)
    crds: tuple[str, ...] = ()  # among the test data
    bare_crd: str = ""  # else the API version under which to define it
    program: str = ""  # the real controller, and its options
    options: Object = field(default_factory=dict)
    removes: str = "highest"  # or "named", or "any"
    sized_by: str = ""  # the kind that is patched, if it is another
    by_request: bool = False
    deleted_in_foreground: bool = False  # it goes only after what it owns
    settings: Object = field(default_factory=dict)

    def install(self, cluster: Cluster) -> None:
        cluster.load_crds(*self.crds)
        if self.bare_crd:
            if self.api == "MPIJob":
                cluster.unload_crds("mpijob")
            define(cluster, self.bare_crd, self.api.partition(".")[0], scale=self.api == "Fleet")


def controller_for(cluster: Cluster, kind: Kind, **options: object) -> ContextManager[None]:
    """The real controller if there is one in GPUTIDE_OPERATORS, else the stand-in."""
    kind.install(cluster)
    program = real.real_controller(kind.program)
    if program:
        return real.running(cluster, program, **kind.options, **options)
    if kind is TRAIN_JOB:
        trainer.install_stand_in(cluster)
    return stand_ins.running(cluster, kind.stand_in)


def _kubeflow(api: str, build: Callable[[str, int], Object], **more: object) -> Kind:
    row = {"crds": (api.lower(),), "program": "training-operator",
           "options": {"scheme": api.lower()}, **more}
    return Kind(api, build, {api: stand_ins.kubeflow}, **row)


def _fleet(**paths: str) -> Kind:
    custom = {"name": "Fleet", "api_version": "example.com/v1", "plural": "fleets",
              "index_label": "example.com/index", **paths}
    return Kind("Fleet", manifests.fleet, {"Fleet": stand_ins.fleet}, bare_crd="example.com/v1",
                settings={"custom_kinds": [custom]})


def _et(**more: object) -> Kind:
    api = "TrainingJob.kai.alibabacloud.com"
    return Kind(api, manifests.et_job, {api: stand_ins.et},
                ("et-trainingjob", "et-scalein", "et-scaleout"), program="et-operator",
                by_request=True, **more)


_EDL, _VOLCANO = "TrainingJob.paddlepaddle.org", "Job.batch.volcano.sh"

KINDS = {
    "job": Kind("Job", lab.indexed_job),
    "statefulset": Kind("StatefulSet", lab.stateful_set),
    "deployment": Kind("Deployment", lab.deployment, removes="any"),
    "pytorchjob": _kubeflow("PyTorchJob", lab.pytorch_job),
    "tfjob": _kubeflow("TFJob", manifests.tf_job),
    "paddlejob": _kubeflow("PaddleJob", manifests.paddle_job),
    "mpijob-v1": _kubeflow("MPIJob", partial(manifests.mpi_job, version="v1"), crds=(),
                           bare_crd="kubeflow.org/v1"),
    "mpijob-v2beta1": _kubeflow("MPIJob", manifests.mpi_job, program="mpi-operator", options={}),
    "et-by-count": _et(),
    "et-by-name": _et(removes="named", settings={"et_name_victims": True}),
    "edl": Kind(_EDL, manifests.edl_job, {_EDL: stand_ins.edl}, bare_crd="paddlepaddle.org/v1",
                removes="any", sized_by="Job"),
    # A job that goes before its pods leaves Volcano a delayed clean-up, which forgets whichever job
    # has the name by then.
    "volcano": Kind(_VOLCANO, manifests.volcano_job, {_VOLCANO: stand_ins.volcano},
                    ("volcano-job",), program="volcano-controller-manager",
                    deleted_in_foreground=True),
    "dlrover": Kind("ElasticJob", manifests.dlrover_job, {"ElasticJob": stand_ins.dlrover},
                    ("dlrover-elasticjob", "dlrover-scaleplan"), by_request=True),
    "jobset": Kind("JobSet", manifests.job_set, {"JobSet": stand_ins.job_set}, ("jobset",),
                   program="jobset-controller-manager"),
    "raycluster": Kind("RayCluster", manifests.ray_cluster, {"RayCluster": stand_ins.ray_cluster},
                       ("raycluster",), program="kuberay-operator", removes="named"),
    "rayjob": Kind("RayJob", manifests.ray_job,
                   {"RayJob": stand_ins.ray_job, "RayCluster": stand_ins.ray_cluster},
                   ("raycluster",), "ray.io/v1", "kuberay-operator", removes="named",
                   sized_by="RayCluster"),
    "custom-by-scale": _fleet(),
    "custom-by-path": _fleet(size="spec.fleet.count", max="spec.fleet.most",
                             job_label="example.com/fleet"),
}
# It is only ever stopped and started.
TRAIN_JOB = Kind("TrainJob", trainer.train_job,
                 {"TrainJob": stand_ins.train_job, "JobSet": stand_ins.job_set},
                 program="trainer-controller-manager")
if real.real_controller("kueue"):
    KINDS["job-under-kueue"] = Kind("Job", kueue.elastic_job, program="kueue",
                                    options={"quota": 16})
