# Prefect on PostgreSQL, a Prefect worker, Dask, S3 and the dashboard. docs/operations.md gives the steps.
name: morfast

x-morfast: &morfast
  image: morfast
  build: { context: .., dockerfile: infra/Dockerfile }
  restart: unless-stopped
  init: true

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: morfast
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?set S3_PASSWORD}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ALLOW_HTTP: "true"
  AWS_REGION: us-east-1

x-fleet-user: &fleet-user
  <<: *morfast
  volumes: ["${FLEET_FOLDER:?set FLEET_FOLDER to the folder that holds fleet.yaml}:/fleet"]
  environment:
    <<: *s3-client
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: morfast:${PREFECT_PASSWORD:?set PREFECT_PASSWORD}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 30

  prefect:
    <<: *morfast
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: morfast:${PREFECT_PASSWORD:?}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    volumes: [prefect:/home/morfast]
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 5s
      retries: 60

  worker:
    <<: *fleet-user
    command: prefect worker start --pool morfast --type process
    depends_on:
      prefect: { condition: service_healthy }

  # Without DASHBOARD_PASSWORD the dashboard refuses to start, and the other services run as usual.
  dashboard:
    <<: *fleet-user
    command: morfast dashboard /fleet/fleet.yaml --host 0.0.0.0 --port 8050
    environment:
      <<: *s3-client
      MORFAST_DASHBOARD_PASSWORD: ${DASHBOARD_PASSWORD:-}
    ports: ["127.0.0.1:8050:8050"]
    depends_on: [s3]

  # The scheduler runs any code that it is sent, so its port is never published. It imports morfast's tasks.
  dask-scheduler:
    <<: *morfast
    command: dask scheduler --host 0.0.0.0 --port 8786 --dashboard-address 127.0.0.1:0

  dask-worker:
    <<: *fleet-user
    # Dask's automatic limit gives each worker one core's share of the memory, however few workers there are.
    command: >-
      dask worker tcp://dask-scheduler:8786 --nworkers ${DASK_WORKERS:-2} --nthreads 1
      --memory-limit ${DASK_WORKER_MEMORY:-8GiB} --dashboard-address 127.0.0.1:0
    depends_on: [dask-scheduler, s3]

  # Only the S3 gateway asks for keys, so the rest of SeaweedFS stays on the container's own loopback.
  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *s3-keys
    volumes: [s3:/data]
    ports: ["127.0.0.1:8333:8333"]

volumes:
  postgres:
  prefect:
  s3:
