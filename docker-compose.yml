# Put POSTGRES_PASSWORD and FIELDWISE_ADMIN_KEY in .env, each from `openssl rand -hex 24`. See docs/operations.md.
x-fieldwise: &fieldwise
  build: .
  restart: unless-stopped
  stop_grace_period: 90s  # calls to a model that are in flight are finished and stored
  env_file:
    - path: .env  # models' keys and other settings
      required: false
  environment:
    FIELDWISE_DATABASE_URL: postgresql://fieldwise:${POSTGRES_PASSWORD:?set it in .env}@postgres/fieldwise
    FIELDWISE_REDIS_URL: redis://redis:6379/0
    FIELDWISE_ADMIN_KEY: ${FIELDWISE_ADMIN_KEY:?set it in .env}
  volumes:
    - settings:/data  # fieldwise.toml and routers/
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  api:
    <<: *fieldwise
    command: [serve, --no-worker, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *fieldwise
    command: [worker]
    healthcheck:
      test: [CMD, fieldwise, ready]
      interval: 60s

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: fieldwise
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, fieldwise]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]  # it holds nothing that the database cannot rebuild
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  database:
  settings:
