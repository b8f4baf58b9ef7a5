image:
  # Build it from the Containerfile, and push it to a registry of yours.
  repository: gputide
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of gputide.conf: --set-file config=gputide.conf
# A change is reloaded within about a minute, with no restart.
config: |
  version = 2;

# More files to put beside it, such as a price file: --set-file 'files.prices\.csv=prices.csv'
files: {}

# Secrets whose keys become files beside it, for keys such as url_file = "slack.url";
secrets: []

rbac:
  # false if you apply the output of `gputide rbac` yourself.
  create: true
  # What `gputide rbac` prints for that configuration: --set-file rbac.role=role.yaml
  # By default, the read-only role of a dry run.
  role: ""

serviceAccount:
  # Such as a cloud role's.
  annotations: {}

# A second pod on another node, which takes over when the first fails. The configuration needs `lease`.
standby: false

# These repeat what `listen` says in the configuration. Without that key the chart opens the port itself.
web:
  port: 9842
  tls: false

serviceMonitor:
  enabled: false
  labels: {}
  # Further fields of its endpoint, such as `authorization` and `tlsConfig`.
  endpoint: {}

# The journal. Without a volume, the history is lost with the pod.
persistence:
  enabled: true
  size: 2Gi
  storageClass: ""

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}

# The pod stays off nodes that have one of these labels with one of its values, or with any if none is listed.
spotLabels:
  karpenter.sh/capacity-type: [spot]
  eks.amazonaws.com/capacityType: [SPOT]
  node.kubernetes.io/lifecycle: [spot]
  node-role.kubernetes.io/spot-worker: ["true"]
  node-lifecycle: [spot]
  lifecycle: [Ec2Spot]
  cloud.google.com/gke-spot: ["true"]
  cloud.google.com/gke-preemptible: ["true"]
  cloud.google.com/gke-provisioning: [spot, preemptible]
  kubernetes.azure.com/scalesetpriority: [spot]
  kubernetes.azure.com/priority: [spot]
  node.alibabacloud.com/spot-strategy: [SpotAsPriceGo, SpotWithPriceLimit]
  oci.oraclecloud.com/oke-is-preemptible: ["true"]
  spotinst.io/node-lifecycle: [spot]
  scheduling.cast.ai/spot: ["true"]
  machine.openshift.io/interruptible-instance: []

nodeSelector: {}
tolerations: []
priorityClassName: ""
podLabels: {}
podAnnotations: {}
env: []
