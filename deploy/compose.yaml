# liftwatch serving one project, with Prefect's UI at http://127.0.0.1:4200:
#
#   PROJECT=/srv/experiments RUN_AS="$(id -u):$(id -g)" docker compose -f deploy/compose.yaml up -d
#
# The first start writes the UI's login to $PROJECT/.liftwatch/login, which only RUN_AS can read.
# The variables that the project's channels name go in $PROJECT/secrets.env.
name: liftwatch

services:
  liftwatch:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: ["liftwatch", "serve", "--host", "0.0.0.0", "--port", "4200"]
    user: ${RUN_AS:-1000:1000}
    env_file:
      - path: ${PROJECT:?name the folder that holds liftwatch.toml}/secrets.env
        required: false
    volumes:
      - ${PROJECT:?name the folder that holds liftwatch.toml}:/project
    ports:
      - 127.0.0.1:4200:4200
    init: true
    restart: unless-stopped
    stop_grace_period: 1m
