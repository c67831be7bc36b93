# Set POSTGRES_PASSWORD and TUNER_TOKEN, in the environment or in a file named .env.
# More workers: docker compose up --detach --scale worker=4

x-database: &database
  TUNER_DB: postgresql://tuner@postgres/tuner
  # Apart from the URL, so that it may hold any character.
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}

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
      <<: *database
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
    environment: *database
    healthcheck:
      test: ["CMD", "python", "-c", "import os, psycopg; psycopg.connect(os.environ['TUNER_DB']).close()"]
      interval: 30s
      start_period: 30s

volumes:
  data:
