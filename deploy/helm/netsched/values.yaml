# No image is published: build deploy/Dockerfile and push it to your own registry.
image:
  repository: localhost/netsched
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The node label that names a node's zone. Where nodes lack it, zones are inferred from the measurements.
zoneLabel: topology.kubernetes.io/zone
# text or json
logFormat: text

# Turn this off if you apply `netsched render crds` yourself. Uninstalling always leaves the CRDs.
installCRDs: true

# How the scorer and the controller reach Prometheus, Thanos, Mimir or VictoriaMetrics.
prometheus:
  # May have a path prefix.
  url: http://prometheus-operated.monitoring.svc:9090
  # Extra headers, such as {X-Scope-OrgID: team-a}.
  headers: {}
  # Labels that pick this cluster in a store that holds many, such as {cluster: prod-eu}.
  matchers: {}
  # aws, google or azure: sign in to that cloud's managed Prometheus. The image needs the extra of that name.
  auth: ""
  # For the ServiceAccounts of the pods that read it, such as {eks.amazonaws.com/role-arn: ...}.
  serviceAccountAnnotations: {}
  username: ""
  # A Secret in the release's namespace, and which of its keys hold what. It may be rotated in place.
  secretName: ""
  tokenKey: ""
  passwordKey: ""
  caKey: ""
  clientCertKey: ""
  clientKeyKey: ""

monitoring:
  # Create PodMonitors, a PrometheusRule and dashboard ConfigMaps. Needs prometheus-operator's CRDs.
  operator: false
  # kube-prometheus-stack ignores objects whose `release` label is not its own Helm release's name.
  labels:
    release: kube-prometheus-stack
  # What Grafana's sidecar looks for on a ConfigMap.
  dashboardLabels:
    grafana_dashboard: "1"
  scrapeInterval: 30s
  # Split larger rule groups: 20 for the rulers of Mimir and Azure. 0 splits none.
  maxRulesPerGroup: 0

exporter:
  # Bytes that a node may spend on bandwidth tests in a day. "0" turns them off.
  bandwidthBudget: 1GiB
  # Measure the nodes' own network. The namespace must then allow the `privileged` Pod Security level.
  hostNetwork: false
  # Loopback, link-local and metadata ranges that an AppGroup's endpoint may be in, as CIDRs.
  allowEndpoints: []
  extraArgs: []
  # No CPU limit: throttling would delay the probes.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 96Mi}
  # On a full node it waits for room. With the chart's other class, netsched-exporter, it preempts a pod that has no priority.
  priorityClassName: netsched-exporter-nonpreempting
  podAnnotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  # Fargate and virtual nodes run no DaemonSets.
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
              - {key: type, operator: NotIn, values: [virtual-kubelet, kwok]}
              - {key: liqo.io/type, operator: NotIn, values: [virtual-node]}
              - {key: virtual-kubelet.io/provider, operator: DoesNotExist}

# An agent on each node that counts who sends how much to whom, from the kernel's connection table.
flows:
  # It needs the host's network and NET_ADMIN, so the namespace must allow the `privileged` Pod Security level.
  enabled: false
  # For its metrics, on the node's address.
  port: 9766
  # The most pairs that one node names. Each has two series.
  maxPairs: 1000
  extraArgs: []
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 192Mi}
  podAnnotations: {}
  # It runs where the exporter does, with the same priority.

controller:
  # All serve peer lists. One leads, by a Lease.
  replicas: 2
  # How many peers each node probes. 0 is a full mesh.
  maxPeers: 16
  # Keep the order of a scale-down current, also for pods that the webhook has not seen. It lets the controller patch every pod.
  deletionCosts: false
  # Move the pods of AppGroups that have `healing: true`. It lets the controller patch and evict every pod.
  heal: false
  # Healing also moves pods whose replacement cannot start first. It lets the controller create any pod, for a dry run.
  evictFirst: false
  # Give sick nodes a PreferNoSchedule taint. It lets the controller patch every node.
  taintSickNodes: false
  extraArgs: []
  resources:
    requests: {cpu: 75m, memory: 160Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  # A replica on a lost node is replaced after 30 s, where Kubernetes would wait five minutes.
  tolerations:
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
  # Keeps replicas apart where nodes have no zone label, and the chart's topology spread has no effect.
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {app.kubernetes.io/name: netsched, app.kubernetes.io/component: controller}

# A second kube-scheduler, for pods with `schedulerName: netsched`. The scorer runs in its pods.
scheduler:
  # Steering by a namespace's label works without it.
  enabled: true
  replicas: 2
  # The network's share of a node's score, in percent. At 100 the default scoring only breaks ties.
  networkShare: 50
  # Enforce the AppGroups' hard limits, through the extender. The webhook then sends it the pods that have limits.
  hardLimits: false
  # Above 100 nodes, score only kube-scheduler's usual sample of them. false scores all, and binds pods far more slowly.
  # With hardLimits all are scored, since no node of a sample may be within the limits.
  sampleNodes: true
  image:
    repository: registry.k8s.io/kube-scheduler
    # Empty means the cluster's own version.
    tag: ""
  # While the control plane runs with --emulated-version, as in GKE's two-step upgrade, the same here: "1.33".
  emulatedVersion: ""
  # The gates that the default scheduler has beyond its version's own, such as {DynamicResourceAllocation: true}.
  featureGates: {}
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  podAnnotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  # These two are as for the controller.
  tolerations:
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {app.kubernetes.io/name: netsched, app.kubernetes.io/component: scheduler}

# Routes the Services of namespaces labelled `scheduling.mygroup.io/route: enabled` to near replicas.
routes:
  # The webhook and the controller may then change every EndpointSlice.
  enabled: false
  # Routes follow the flows of this long. Keep it to four scrapes or more.
  window: 2m

# Steers the new pods of namespaces labelled `scheduling.mygroup.io/steer: enabled`, through their own scheduler.
webhook:
  # It may read what tells where pods fit, and update its own configuration.
  enabled: true
  # One leads, by a Lease. The others pass calls on to it.
  replicas: 2
  # The kubelet's, which firewalls already open to the control plane. On Fargate it is taken: choose another.
  port: 10250
  # For a control plane that reaches no pod, as on EKS with an overlay network. It needs another port, and the `privileged` Pod Security level.
  hostNetwork: false
  resources:
    # On a busy node the request is its share, and a late answer leaves a pod unsteered.
    requests: {cpu: 100m, memory: 160Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  # These two are as for the controller.
  tolerations:
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {app.kubernetes.io/name: netsched, app.kubernetes.io/component: webhook}

scorer:
  # Also run a scorer behind a Service, for a kube-scheduler that you configure yourself.
  standalone: false
  # These two are for the webhook too. Past this age a snapshot is not used, and scheduling goes on as default.
  maxSnapshotAge: 10m
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 160Mi}
    limits: {memory: 1Gi}

# A CronJob that runs `netsched rebalance --apply`. It may patch and evict every pod.
rebalance:
  enabled: false
  schedule: "*/30 * * * *"
  # Also move pods whose replacement cannot start first. It lets the CronJob create any pod, for a dry run.
  evictFirst: false
  # Such as [--max-moves=5, --surge].
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 160Mi}
    limits: {memory: 1Gi}

networkPolicy:
  enabled: true
  # Who may scrape metrics: by default any pod in the cluster.
  metricsFrom:
    - namespaceSelector: {}
  # The control plane's address ranges. A scheduler of your own reaches the standalone scorer from there.
  # While this is empty, that scorer's port is open to all.
  controlPlaneCIDRs: []
  # Where exporters may time handshakes with the AppGroups' outside endpoints. [] is nowhere.
  endpointCIDRs: [0.0.0.0/0, "::/0"]

# Thresholds and windows of the PrometheusRule.
rules:
  # Label matchers added to every metric scraped from netsched.
  selector: ''
  # How often the rules are evaluated.
  interval: 30s
  # The same for bandwidth, the bounds and traffic. Keep it to 4m or less.
  slowInterval: 1m
  # A link's RTT is the mean over this.
  rttWindow: 2m
  # A link's loss is counted over this. Keep it to four scrapes or more.
  lossWindow: 4m
  # Traffic is the mean over this. Keep it to four scrapes or more.
  trafficWindow: 5m
  # A zone pair's normal is its healthy median over this.
  history: 6h
  # How long a zone pair is measured before it has a normal.
  warmUp: 10m
  # Raise it to forget every normal, after an intended change.
  generation: 1
  # Added RTT that is never a fault; twice this on one link.
  latencyFloorSeconds: 0.003
  # Share of the usual RTT allowed on top of the floor; twice on one link.
  latencyRatio: 0.5
  # Added RTT to an outside endpoint that is never a fault.
  endpointFloorSeconds: 0.0005
  # Added loss that is never a fault; twice this on one link.
  lossFloor: 0.01
  # Standard errors between measured loss and its lower bound.
  lossSigmas: 4.0
  # Bandwidth under this share of the usual is a fault.
  bandwidthRatio: 0.3
  # Bandwidth of this many Mbit/s or more is never a fault.
  bandwidthFloorMbps: 1000.0
  # How long a node or zone is cut off before its alert.
  downFor: 90s
  # How long other faults last before their alert. Keep it above both windows.
  degradedFor: 5m
  # How long a part of netsched is ill before its alert.
  healthFor: 5m
  # The scorer's errors and latency are judged over this.
  healthWindow: 5m
  # Age at which probes, snapshots and the mirror are stale.
  staleSeconds: 300.0
  # Age of the scheduler's Lease at which none is running.
  schedulerLeaseSeconds: 60.0
  # Share of extender calls that may fail.
  scorerErrorRatio: 0.05
  # The most that 9 in 10 extender calls may take.
  scorerSlowSeconds: 0.25
  # AppGroups that get an alert of their own beside a network alert: a|b, or .*
  appGroups: ''
  # Where your copy of alerts/runbooks.md is served.
  runbookUrl: alerts/runbooks.md
