# From the root of the repository: docker build -f deploy/Dockerfile -t liftwatch .
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /src/
COPY analysis /src/analysis
COPY flows /src/flows
COPY liftwatch /src/liftwatch
COPY storage /src/storage
RUN pip install --no-cache-dir "/src[buckets,dask,delta,postgres,sql]" \
    && rm -r /src \
    && useradd --uid 1000 --create-home liftwatch \
    && install -d -o liftwatch /project

# These also cover `prefect` commands run in this image, which report home by default.
ENV DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_HOME=/tmp/prefect \
    PYTHONUNBUFFERED=1

USER liftwatch
WORKDIR /project
CMD ["liftwatch", "serve"]
