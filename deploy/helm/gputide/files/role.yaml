# The least that gputide needs for a dry run. It is read-only: print and apply
# it again when you set mode = "enforce".
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "gputide"
  namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "gputide"
rules:
  # to see pools, room and reclaim notices
  - apiGroups: [""]
    resources: ["nodes"]
    verbs: ["list", "watch"]
  # to see where workers run
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list", "watch"]
  # to follow each PyTorchJob
  - apiGroups: ["kubeflow.org"]
    resources: ["pytorchjobs"]
    verbs: ["get", "list", "watch"]
  # to follow each TFJob
  - apiGroups: ["kubeflow.org"]
    resources: ["tfjobs"]
    verbs: ["get", "list", "watch"]
  # to follow each PaddleJob
  - apiGroups: ["kubeflow.org"]
    resources: ["paddlejobs"]
    verbs: ["get", "list", "watch"]
  # to follow each MPIJob
  - apiGroups: ["kubeflow.org"]
    resources: ["mpijobs"]
    verbs: ["get", "list", "watch"]
  # to follow each TrainJob
  - apiGroups: ["trainer.kubeflow.org"]
    resources: ["trainjobs"]
    verbs: ["get", "list", "watch"]
  # to follow each TrainJob, to follow each JobSet
  - apiGroups: ["jobset.x-k8s.io"]
    resources: ["jobsets"]
    verbs: ["get", "list", "watch"]
  # to follow each TrainingJob
  - apiGroups: ["kai.alibabacloud.com"]
    resources: ["trainingjobs"]
    verbs: ["get", "list", "watch"]
  # to follow each TrainingJob
  - apiGroups: ["kai.alibabacloud.com"]
    resources: ["scaleouts"]
    verbs: ["get", "list", "watch"]
  # to follow each TrainingJob
  - apiGroups: ["kai.alibabacloud.com"]
    resources: ["scaleins"]
    verbs: ["get", "list", "watch"]
  # to follow each EDLTrainingJob
  - apiGroups: ["paddlepaddle.org"]
    resources: ["trainingjobs"]
    verbs: ["get", "list", "watch"]
  # to follow each EDLTrainingJob, to follow each Job
  - apiGroups: ["batch"]
    resources: ["jobs"]
    verbs: ["get", "list", "watch"]
  # to follow each VolcanoJob
  - apiGroups: ["batch.volcano.sh"]
    resources: ["jobs"]
    verbs: ["get", "list", "watch"]
  # to follow each ElasticJob
  - apiGroups: ["elastic.iml.github.io"]
    resources: ["elasticjobs"]
    verbs: ["get", "list", "watch"]
  # to follow each ElasticJob
  - apiGroups: ["elastic.iml.github.io"]
    resources: ["scaleplans"]
    verbs: ["get", "list", "watch"]
  # to follow each RayCluster, to follow each RayJob
  - apiGroups: ["ray.io"]
    resources: ["rayclusters"]
    verbs: ["get", "list", "watch"]
  # to follow each RayJob
  - apiGroups: ["ray.io"]
    resources: ["rayjobs"]
    verbs: ["get", "list", "watch"]
  # to follow each StatefulSet
  - apiGroups: ["apps"]
    resources: ["statefulsets"]
    verbs: ["get", "list", "watch"]
  # to follow each Deployment
  - apiGroups: ["apps"]
    resources: ["deployments"]
    verbs: ["get", "list", "watch"]
  # to leave alone the jobs that an HPA resizes
  - apiGroups: ["autoscaling"]
    resources: ["horizontalpodautoscalers"]
    verbs: ["list", "watch"]
  # to leave alone the jobs that KEDA resizes
  - apiGroups: ["keda.sh"]
    resources: ["scaledobjects"]
    verbs: ["list", "watch"]
  # to learn what Kueue has admitted
  - apiGroups: ["kueue.x-k8s.io"]
    resources: ["workloads"]
    verbs: ["list", "watch"]
  # to keep jobs above their gang's minimum
  - apiGroups: ["scheduling.x-k8s.io"]
    resources: ["podgroups"]
    verbs: ["list", "watch"]
  # to keep jobs above their gang's minimum
  - apiGroups: ["scheduling.sigs.k8s.io"]
    resources: ["podgroups"]
    verbs: ["list", "watch"]
  # to keep jobs above their gang's minimum
  - apiGroups: ["scheduling.volcano.sh"]
    resources: ["podgroups"]
    verbs: ["list", "watch"]
  # to notice an operator that is installed later
  - apiGroups: ["apiextensions.k8s.io"]
    resources: ["customresourcedefinitions"]
    verbs: ["list", "watch"]
  # to count GPUs that come by claims
  - apiGroups: ["resource.k8s.io"]
    resources: ["deviceclasses"]
    verbs: ["list", "watch"]
  # to count GPUs that come by claims
  - apiGroups: ["resource.k8s.io"]
    resources: ["resourceslices"]
    verbs: ["list", "watch"]
  # to count GPUs that come by claims
  - apiGroups: ["resource.k8s.io"]
    resources: ["resourceclaimtemplates"]
    verbs: ["list", "watch"]
  # to count GPUs that come by claims
  - apiGroups: ["resource.k8s.io"]
    resources: ["resourceclaims"]
    verbs: ["list", "watch"]
  # to hear reclaim notices that are given as Events on a Node
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["list", "watch"]
  # to grow only within a queue's quota
  - apiGroups: ["kueue.x-k8s.io"]
    resources: ["localqueues"]
    verbs: ["list", "watch"]
  # to grow only within a queue's quota
  - apiGroups: ["kueue.x-k8s.io"]
    resources: ["clusterqueues"]
    verbs: ["list", "watch"]
  # to grow only within a queue's quota
  - apiGroups: ["kueue.x-k8s.io"]
    resources: ["cohorts"]
    verbs: ["list", "watch"]
  # to grow only within a queue's quota
  - apiGroups: ["scheduling.volcano.sh"]
    resources: ["queues"]
    verbs: ["list", "watch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "gputide"
roleRef:
  apiGroup: "rbac.authorization.k8s.io"
  kind: "ClusterRole"
  name: "gputide"
subjects:
  - kind: "ServiceAccount"
    name: "gputide"
    namespace: "kube-system"
