# docker buildx build --platform linux/amd64,linux/arm64 -t shm-exporter:0.1.0 .
ARG BUILDER=docker.io/library/rust:1.95-bookworm
FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
# Naming the target keeps the flag away from build scripts and macros.
RUN RUSTFLAGS="-C target-feature=+crt-static" \
    cargo install --locked --no-track --path . --root /out --target "$(rustc --print host-tuple)"

FROM scratch
ARG REVISION=unknown
LABEL org.opencontainers.image.title="shm_exporter" \
      org.opencontainers.image.description="Prometheus and OpenTelemetry metrics from the memory of JVMs, .NET, Mono, Python and web servers" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="0.1.0" \
      org.opencontainers.image.revision="${REVISION}"
# Mozilla's CA roots are built into the binary.
COPY --from=build /out /
COPY LICENSE /LICENSE
ENV SHM_EXPORTER_DEFAULT_ADDRESS=:19810
USER 65532:65532
EXPOSE 19810
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s CMD ["/bin/shm_exporter", "health"]
ENTRYPOINT ["/bin/shm_exporter"]
