# Airflow with CeleryExecutor and this provider. docs/guides/deployment.md is the manual.
#
#   docker/make-env.sh
#   docker compose -f docker/compose.yaml --profile gpu up --build    # or --profile cpu
#
# `make test-fleet` runs the commands and the settings of this file without containers.
name: airflow-rocprof

x-settings: &settings
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__DAGS_FOLDER: /opt/airflow/dags
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run docker/make-env.sh}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?run docker/make-env.sh}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run docker/make-env.sh}
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?}@postgres:5432/airflow
  AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?}@postgres:5432/airflow
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?}@redis:6379/0
  # Redis hands a task out again after this long, so it must exceed the longest shard.
  AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT: "86400"
  # A shard that waits for a busy GPU worker is queued anew every ten minutes. By default it then fails
  # after half an hour; this makes it a day.
  AIRFLOW__SCHEDULER__NUM_STUCK_IN_QUEUED_RETRIES: "144"
  AIRFLOW_CONN_STORE: >-
    {"conn_type": "aws", "login": "${STORE_ACCESS_KEY:?}", "password": "${STORE_SECRET_KEY:?}",
    "extra": {"endpoint_url": "http://store:8333", "region_name": "us-east-1"}}
  AWS_EC2_METADATA_DISABLED: "true"
  # Logs outlive their workers in the store.
  AIRFLOW__LOGGING__REMOTE_LOGGING: "true"
  AIRFLOW__LOGGING__REMOTE_LOG_CONN_ID: store
  AIRFLOW__LOGGING__REMOTE_BASE_LOG_FOLDER: s3://rocprof/logs
  AIRFLOW__ROCPROF__RESULTS_ROOT: s3://store@rocprof/results
  AIRFLOW__ROCPROF__BENCHMARK_ROOTS: s3://store@rocprof/benchmarks
  AIRFLOW__ROCPROF__GPU_QUEUE: gpu
  AIRFLOW__ROCPROF__DEVICE_COUNT: ${DEVICE_COUNT:-8}

x-dags: &dags
  type: bind
  source: ${DAGS_DIR:-../dags}
  target: /opt/airflow/dags
  read_only: true

# The host's own folder, so that jobs outside the containers see the same locks.
x-leases: &leases
  type: bind
  source: /tmp/airflow-rocprof-leases
  target: /tmp/airflow-rocprof-leases
  bind: {create_host_path: false}  # Docker would make it writable for root alone

x-airflow: &airflow
  build: {context: .., dockerfile: docker/Dockerfile}
  environment: *settings
  volumes: [*dags]
  init: true
  restart: unless-stopped
  depends_on:
    init: {condition: service_completed_successfully}

x-worker: &worker
  <<: *airflow
  depends_on:
    api-server: {condition: service_healthy}

x-checks: &checks
  interval: 5s
  timeout: 10s
  retries: 30

services:
  postgres:
    image: postgres:18.6-alpine
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env.sh}
    volumes: [postgres:/var/lib/postgresql]
    restart: unless-stopped
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]

  redis:
    image: redis:8.8.0-alpine
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run docker/make-env.sh}", --appendonly, "yes"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes: [redis:/data]
    restart: unless-stopped
    healthcheck:
      <<: *checks
      test: [CMD, redis-cli, -e, ping]

  store:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 gateway asks for keys, so the other parts stay on the container's loopback.
    command:
      - server
      - -ip=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.telemetry=false
      - -master.volumePreallocate=false
    environment:
      AWS_ACCESS_KEY_ID: ${STORE_ACCESS_KEY:?run docker/make-env.sh}
      AWS_SECRET_ACCESS_KEY: ${STORE_SECRET_KEY:?run docker/make-env.sh}
    ports: ["127.0.0.1:8333:8333"]
    volumes: [store:/data]
    restart: unless-stopped
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  init:
    <<: *airflow
    command:
      - sh
      - -ec
      - |
        airflow db migrate
        python -c 'from airflow.sdk import ObjectStoragePath
        ObjectStoragePath("s3://store@rocprof/").fs.makedirs("rocprof", exist_ok=True)'
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
      store: {condition: service_healthy}

  api-server:
    <<: *airflow
    command:
      - sh
      - -ec
      - |
        printf '{"admin": "%s"}' "$$ADMIN_PASSWORD" >"$$AIRFLOW_HOME/simple_auth_manager_passwords.json.generated"
        exec airflow api-server
    environment:
      <<: *settings
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run docker/make-env.sh}
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8080/api/v2/version').raise_for_status()"]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]

  triggerer:
    <<: *airflow
    command: [airflow, triggerer]

  # Splits, merges, compares and packages.
  worker:
    <<: *worker
    command: [airflow, celery, worker, --queues, default, --concurrency, "4"]

  # One slot per GPU, so that a busy host leaves the next shard to another.
  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {context: .., dockerfile: docker/Dockerfile.rocm}
    command: [airflow, celery, worker, --queues, "${GPU_QUEUES:-gpu}", --concurrency, "${GPU_COUNT:-8}"]
    hostname: ${GPU_HOST:-gpu-worker}
    devices: [/dev/kfd, /dev/dri]
    group_add: ["${GPU_GROUP:-video}"]
    volumes: [*dags, *leases]

  # Takes the GPU worker's place on a host without one, for DAGs that run on the device "cpu".
  cpu-worker:
    <<: *worker
    profiles: [cpu]
    command: [airflow, celery, worker, --queues, gpu, --concurrency, "2"]

volumes:
  postgres:
  redis:
  store:
