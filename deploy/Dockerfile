# Build from the repository's root: docker build -f deploy/Dockerfile -t bqpolicy .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

# GitLab runs a job's script inside its image, which therefore needs a shell: --target ci
FROM debian:bookworm-slim AS ci
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/bqpolicy /usr/local/bin/
USER 65532:65532

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/bqpolicy /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/bqpolicy"]
