{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "shm-exporter.metadata" . | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "shm-exporter.selector" . | nindent 6 }}
  {{- $given := .Values.podMonitor.endpoint | default dict }}
  podMetricsEndpoints:
    - relabelings:
        # A service of the node has no pod, and must not get the exporter's.
        - { action: labeldrop, regex: namespace|pod|container }
        - { action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance }
        {{- with $given.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- $endpoint := dict "port" "metrics" "interval" .Values.podMonitor.interval "honorLabels" true }}
      {{- range $key, $value := omit $given "relabelings" }}{{ $_ := set $endpoint $key $value }}{{ end }}
      {{- toYaml $endpoint | nindent 6 }}
{{- end }}
