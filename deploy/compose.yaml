# A Prefect server, with its UI at http://127.0.0.1:4200, and liftwatch serving one project:
#
#   PROJECT=/srv/experiments RUN_AS="$(id -u):$(id -g)" docker compose -f deploy/compose.yaml up -d
#
# The variables that the project's channels name go in $PROJECT/secrets.env.
name: liftwatch

x-common: &common
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped

services:
  prefect:
    <<: *common
    command: ["prefect", "server", "start", "--host", "0.0.0.0"]
    environment:
      PREFECT_HOME: /prefect
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED: events,flow_runs
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /prefect/ui
    ports:
      # Whoever reaches this API can run code as liftwatch, and it has no login.
      - 127.0.0.1:4200:4200
    volumes:
      - prefect:/prefect
    healthcheck:
      test: ["CMD", "python", "-c", "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 10s
      start_period: 2m

  liftwatch:
    <<: *common
    user: ${RUN_AS:-1000:1000}
    environment:
      PREFECT_API_URL: http://prefect:4200/api
    env_file:
      - path: ${PROJECT:?name the folder that holds liftwatch.toml}/secrets.env
        required: false
    volumes:
      - ${PROJECT:?name the folder that holds liftwatch.toml}:/project
    depends_on:
      prefect:
        condition: service_healthy
    stop_grace_period: 1m

volumes:
  prefect:
