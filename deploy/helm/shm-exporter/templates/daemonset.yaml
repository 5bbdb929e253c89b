apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "shm-exporter.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "shm-exporter.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "shm-exporter.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ .Values.config | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: shm-exporter
          {{- if kindIs "float64" .Values.image.tag }}
          {{- fail "image.tag was read as a number; put it in quotes" }}
          {{- end }}
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: ["--web.listen-address=:{{ .Values.port }}"]
          {{- /* Kubernetes allows each name once, so a variable in `env` replaces ours, or adds to its attributes. */}}
          {{- $given := dict }}
          {{- range .Values.env }}{{ $_ := set $given .name . }}{{ end }}
          {{- $attributes := "host.name=$(NODE_NAME),k8s.node.name=$(NODE_NAME)" }}
          env:
            {{- if not (hasKey $given "SHM_EXPORTER_CONFIG") }}
            - { name: SHM_EXPORTER_CONFIG, value: /etc/shm_exporter/shm_exporter.toml }
            {{- end }}
            {{- if not (hasKey $given "NODE_NAME") }}
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            {{- end }}
            {{- range .Values.env }}
            {{- if eq .name "OTEL_RESOURCE_ATTRIBUTES" }}
            {{- $attributes = printf "%s,$(GIVEN_RESOURCE_ATTRIBUTES)" $attributes }}
            - {{ merge (dict "name" "GIVEN_RESOURCE_ATTRIBUTES") . | toJson }}
            {{- else }}
            - {{ toJson . }}
            {{- end }}
            {{- end }}
            - { name: OTEL_RESOURCE_ATTRIBUTES, value: {{ quote $attributes }} }
          ports:
            - { name: metrics, containerPort: {{ .Values.port }} }
          {{- range $probe, $path := dict "livenessProbe" "/-/healthy" "readinessProbe" "/-/ready" }}
          {{ $probe }}:
            {{- if eq $.Values.probeScheme "TCP" }}
            tcpSocket: { port: metrics }
            {{- else }}
            httpGet: { path: {{ $path }}, port: metrics, scheme: {{ $.Values.probeScheme }} }
            {{- end }}
            timeoutSeconds: 3
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/shm_exporter, readOnly: true }
            {{- if .Values.kubelet.podLogs }}
            - { name: pod-logs, mountPath: /var/log/pods, readOnly: true }
            {{- end }}
            {{- if .Values.kubelet.containerLogs }}
            - { name: container-logs, mountPath: /var/log/containers, readOnly: true }
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ include "shm-exporter.name" . }} }
        {{- with .Values.kubelet.podLogs }}
        - name: pod-logs
          hostPath: { path: {{ quote . }} }
        {{- end }}
        {{- with .Values.kubelet.containerLogs }}
        - name: container-logs
          hostPath: { path: {{ quote . }} }
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
