# echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env
# docker compose up --build
# docker compose exec riskband cat /var/lib/riskband/admin.key
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: riskband
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD, for example in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first start runs a short-lived server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, riskband]
      interval: 2s
      retries: 30
    restart: unless-stopped

  riskband:
    build: .
    environment:
      DATABASE_URL: postgres://riskband@postgres/riskband
      PGPASSWORD: ${POSTGRES_PASSWORD}
      RISKBAND_ADMIN_KEY: ${RISKBAND_ADMIN_KEY:-}
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - riskband:/var/lib/riskband
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/readyz"]
      interval: 10s
    stop_grace_period: 35s
    restart: unless-stopped

volumes:
  postgres:
  riskband:
