# From the repository's root: docker build -f deploy/docker/Dockerfile -t spikeline .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin spikeline && cp target/release/spikeline /spikeline

FROM debian:bookworm-slim
RUN useradd --uid 10001 spikeline && install -d -o spikeline -m 700 /state
COPY --from=build /spikeline /usr/local/bin/
COPY deploy/docker/spikeline.toml /etc/spikeline.toml
USER 10001
VOLUME /state
EXPOSE 5570 5571 5572
ENTRYPOINT ["spikeline"]
CMD ["serve", "--config", "/etc/spikeline.toml"]
