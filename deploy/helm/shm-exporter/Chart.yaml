apiVersion: v2
name: shm-exporter
description: Metrics for the JVMs, .NET, Mono, Python and web servers on each node, with no agent
type: application
version: 0.1.0
appVersion: "0.1.0"
