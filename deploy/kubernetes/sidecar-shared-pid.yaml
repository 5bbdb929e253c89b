# A sidecar that sees the pod's processes. It passes the restricted Pod Security level.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shm-exporter-shared-pid
data:
  shm_exporter.toml: |
    # Prometheus adds the pod's labels. A sidecar knows a container only by its id.
    [labels]
    identity = ["process_name"]
---
apiVersion: v1
kind: Pod
metadata:
  name: example-shared-pid
  labels:
    shm-exporter: sidecar
spec:
  # Where the node's kernel allows it, the exporter then reads the JVM's memory, which holds its secrets too.
  # discovery.read_memory = false keeps it to files.
  shareProcessNamespace: true
  automountServiceAccountToken: false
  securityContext:
    # One uid and gid for both containers. A JVM also needs its uid in its image's /etc/passwd.
    runAsUser: 65534
    runAsGroup: 65534
    runAsNonRoot: true
    seccompProfile: { type: RuntimeDefault }
  initContainers:
    # It starts before the application and stops after it. Before Kubernetes 1.29, move it to
    # containers and remove restartPolicy.
    - name: shm-exporter
      image: shm-exporter:0.1.0
      restartPolicy: Always
      env:
        - { name: SHM_EXPORTER_CONFIG, value: /etc/shm_exporter/shm_exporter.toml }
      ports:
        - { name: shm-metrics, containerPort: 19810 }
      # No readiness probe: the exporter must never take the pod out of service.
      livenessProbe:
        httpGet: { path: /-/healthy, port: shm-metrics }
      resources:
        requests: { cpu: 5m, memory: 16Mi }
        # The exporter keeps within three quarters of this.
        limits: { memory: 64Mi }
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: config, mountPath: /etc/shm_exporter, readOnly: true }
  containers:
    - name: app
      image: docker.io/library/eclipse-temurin:21-jdk
      command: [jwebserver, --directory, /usr/share/doc]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: tmp, mountPath: /tmp }
  volumes:
    - name: tmp
      emptyDir: {}
    - name: config
      configMap: { name: shm-exporter-shared-pid }
