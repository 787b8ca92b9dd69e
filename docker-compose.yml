# Perdure on one host: PostgreSQL, Temporal, workers and the console. See docs/deployment.md.
name: perdure

x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:1.31.4
  restart: on-failure:5
  volumes:
    - ./deploy:/deploy:ro

x-app: &app
  build: .
  init: true
  restart: unless-stopped
  # Model keys, PERDURE_ENCRYPTION_KEYS and whatever else the app reads.
  env_file:
    - path: .env
      required: false
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    PERDURE_STORAGE: /var/lib/perdure/blobs
    CONSOLE_PASSWORD: ${CONSOLE_PASSWORD:?Set CONSOLE_PASSWORD in .env}
    # The app has no business with the database.
    POSTGRES_PASSWORD: ""
  volumes:
    - blobs:/var/lib/perdure/blobs
  networks: [engine]
  depends_on:
    namespace:
      condition: service_completed_successfully

services:
  postgres:
    image: postgres:16.13-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    networks: [database]
    healthcheck:
      # Over TCP, because on its first start the image runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 3s
      retries: 40

  schema:
    <<: *temporal-tools
    entrypoint: [sh, /deploy/schema.sh]
    environment:
      SQL_PASSWORD: ${POSTGRES_PASSWORD}
    networks: [database]
    depends_on:
      postgres:
        condition: service_healthy

  temporal:
    image: temporalio/server:1.31.4
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${POSTGRES_PASSWORD}
      BIND_ON_IP: 0.0.0.0
      # Fixed for good when the database is created.
      NUM_HISTORY_SHARDS: "128"
      DYNAMIC_CONFIG_FILE_PATH: /deploy/dynamic-config.yaml
      LOG_LEVEL: warn
    volumes:
      - ./deploy:/deploy:ro
    networks: [database, engine]
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 3s
      retries: 60
    depends_on:
      schema:
        condition: service_completed_successfully

  namespace:
    <<: *temporal-tools
    entrypoint: [sh, /deploy/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    networks: [engine]
    depends_on:
      temporal:
        condition: service_healthy

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      # It has no login, and a signal sent from it could cast a vote.
      TEMPORAL_DISABLE_WRITE_ACTIONS: "true"
    networks: [engine]
    ports:
      - 127.0.0.1:8233:8080
    depends_on:
      temporal:
        condition: service_healthy

  worker:
    <<: *app
    command: [worker, "${APP:-deploy/app.ts}", --health, "127.0.0.1:8081", --metrics, "0.0.0.0:9464"]
    deploy:
      replicas: ${WORKERS:-2}
    # A worker finishes its calls before it stops, and a tool may take 5 minutes by default.
    stop_grace_period: 8m
    healthcheck:
      test: [CMD, node, --eval, "fetch('http://127.0.0.1:8081/health').then((r) => process.exit(r.ok ? 0 : 1))"]
      interval: 10s
      start_period: 30s

  console:
    <<: *app
    command: [console, "${APP:-deploy/app.ts}", --host, 0.0.0.0, --port, "8080"]
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      test: [CMD, node, --eval, "fetch('http://127.0.0.1:8080/').then((r) => process.exit(r.status < 500 ? 0 : 1))"]
      interval: 10s
      start_period: 30s

networks:
  database:
    internal: true
  engine:

volumes:
  database:
  blobs:
