# docker compose up --build, then open http://localhost:3000
#
# One exporter shows both ways in: it shares the JVM's pid namespace, and only a volume with Mono.
name: shm-exporter-example

x-confined: &confined
  # The exporter reads what has its own uid and gid. That includes the JVM's memory, where the host allows it,
  # unless discovery.read_memory = false. A JVM also needs a name for its uid.
  user: "65534:65534"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  jvm:
    <<: *confined
    image: docker.io/library/eclipse-temurin:21-jdk
    command: [java, -Xmx128m, -XX:+UseG1GC, /apps/Shop.java]
    tmpfs: ["/tmp:mode=1777"]
    volumes: ["./apps:/apps:ro"]

  mono:
    <<: *confined
    image: docker.io/library/mono:6.12
    command: [sh, -c, "mcs -out:/tmp/Billing.exe /apps/Billing.cs && exec mono /tmp/Billing.exe"]
    tmpfs: ["/tmp:mode=1777"]
    volumes: ["./apps:/apps:ro", "mono-shm:/dev/shm"]

  exporter:
    <<: *confined
    build: ../..
    image: shm-exporter:0.1.0
    pull_policy: build
    pid: service:jvm
    depends_on: [jvm]
    environment: { SHM_EXPORTER_CONFIG: /etc/shm_exporter.toml }
    volumes: ["./shm_exporter.toml:/etc/shm_exporter.toml:ro", "mono-shm:/shared/shm:ro"]
    ports: ["127.0.0.1:19810:19810"]

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: docker.io/grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/dashboard.json
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/shm_exporter.yml:ro
      - ../grafana:/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  mono-shm:
    driver_opts: { type: tmpfs, device: tmpfs, o: "size=16m,mode=1777" }
