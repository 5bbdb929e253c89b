image:
  # Build the repository's Dockerfile, push it, and name it here.
  repository: shm-exporter
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The exporter's TOML. A change restarts the pods. Put secrets in `env`, such as
# OTEL_EXPORTER_OTLP_HEADERS from a Secret.
config: |
  [discovery]
  interval = "2s"
  # Thread states, deadlocks and buffer pools come from each JVM's memory. With false, only files are read.
  read_memory = true

port: 19810
# HTTP; HTTPS if `config` sets server.tls; TCP if it asks for client certificates.
probeScheme: HTTP
env: []
extraVolumes: []
extraVolumeMounts: []

# Only the names of their entries are read. Without them, `container` is an id.
kubelet:
  podLogs: /var/log/pods
  containerLogs: /var/log/containers

securityContext:
  # Kubernetes gives added capabilities to no other uid.
  runAsUser: 0
  runAsGroup: 0
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  seccompProfile: { type: RuntimeDefault }
  capabilities:
    drop: [ALL]
    # These let it read every process of the node, its memory and the secrets in it included.
    add: [SYS_PTRACE, DAC_READ_SEARCH]
  # The runtime's default AppArmor profile lets it read containers, but not the node's own
  # services. For those, add: appArmorProfile: { type: Unconfined }

# The exporter keeps within three quarters of the memory limit, which is enough for about 500 JVMs.
resources:
  requests: { cpu: 10m, memory: 32Mi }
  limits: { memory: 256Mi }

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
priorityClassName: ""
podAnnotations: {}

# These two need the Prometheus operator. Its selectors often want a label such as `release`.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # Further keys of the endpoint, such as scheme, tlsConfig and basicAuth. Its relabelings follow ours.
  endpoint: {}
prometheusRule:
  enabled: false
  labels: {}
