# Two replicas behind nginx, and two workers. docs/operations.md says how to start them.
x-riskband: &riskband
  build: .
  environment:
    DATABASE_URL: postgres://riskband@postgres/riskband
    PGPASSWORD: ${POSTGRES_PASSWORD}
    RISKBAND_ADMIN_KEY: ${RISKBAND_ADMIN_KEY:-}
    RISKBAND_PUBLIC_URL: ${RISKBAND_PUBLIC_URL:-http://127.0.0.1:8080}
  depends_on:
    postgres:
      condition: service_healthy
  stop_grace_period: 35s
  restart: unless-stopped

x-replica: &replica
  <<: *riskband
  command: [serve, --workers, "0"]
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/readyz"]
    interval: 3s
    start_period: 60s

services:
  postgres:
    image: postgres:17
    command: [postgres, --max_wal_size=4GB, --wal_init_zero=off]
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

  # Each replica has a volume of its own, for its spool. The alias gives the proxy one name for all.
  riskband:
    <<: *replica
    volumes:
      - riskband:/var/lib/riskband
    networks:
      default:
        aliases: [replicas]

  riskband-2:
    <<: *replica
    volumes:
      - riskband-2:/var/lib/riskband
    networks:
      default:
        aliases: [replicas]
    # Whichever starts first writes admin.key.
    depends_on:
      riskband:
        condition: service_healthy

  worker:
    <<: *riskband
    command: [worker]
    deploy:
      replicas: 2

  proxy:
    image: nginx:1.28
    volumes:
      - ./deploy/proxy.conf:/etc/nginx/conf.d/default.conf:ro
    ports:
      - 127.0.0.1:8080:8080
    depends_on:
      riskband-2:
        condition: service_healthy
    restart: unless-stopped

volumes:
  postgres:
  riskband:
  riskband-2:
