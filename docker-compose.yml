# Set POSTGRES_PASSWORD and TUNER_TOKEN, in the environment or in a file named .env.
# More workers: docker compose up --detach --scale worker=4

x-environment: &environment
  TUNER_DB: postgresql://tuner@postgres/tuner
  # Apart from the URL, so that it may hold any character.
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
  # Each limit is passed on if it is set.
  TUNER_MAX_UPLOAD_MB:
  TUNER_MAX_ROWS:
  TUNER_MAX_COLUMNS:
  TUNER_MAX_CELLS:
  TUNER_MAX_EXPLAINED_CELLS:
  TUNER_MAX_UNPACKED_MB:
  TUNER_MAX_READ_SECONDS:
  TUNER_MAX_UNPACK_SECONDS:
  TUNER_MAX_PARAMETERS:
  TUNER_MAX_CHOICES:
  TUNER_MAX_TRIALS:
  TUNER_MAX_PAGE_SIZE:
  TUNER_MAX_QUEUED_JOBS:
  TUNER_MAX_FIT_SECONDS:
  TUNER_MAX_FIT_MB:
  TUNER_MAX_LOADED_MB:

x-tuner: &tuner
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    postgres:
      condition: service_healthy

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: tuner
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "tuner"]
      interval: 5s
      retries: 12

  api:
    <<: *tuner
    command: ["tuner", "serve", "--host", "0.0.0.0", "--port", "8000", "--workers", "0"]
    environment:
      <<: *environment
      TUNER_TOKEN: ${TUNER_TOKEN:?Set TUNER_TOKEN}
    ports:
      - "${TUNER_LISTEN:-127.0.0.1:8000}:8000"
    healthcheck:
      test: ["CMD", "python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/healthz').raise_for_status()"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *tuner
    command: ["tuner", "worker"]
    environment: *environment
    healthcheck:
      test: ["CMD", "python", "-c", "import os, psycopg; psycopg.connect(os.environ['TUNER_DB']).close()"]
      interval: 30s
      start_period: 30s

volumes:
  data:
