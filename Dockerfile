FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 riskband \
    && install -d -o riskband -m 700 /var/lib/riskband
COPY --from=build /source/target/release/riskband /usr/local/bin/riskband
USER 10001
# The image has no Postgres of its own: set DATABASE_URL.
ENV RISKBAND_LISTEN=0.0.0.0:8080 RISKBAND_DATA_DIR=/var/lib/riskband
EXPOSE 8080
ENTRYPOINT ["riskband"]
CMD ["serve"]
