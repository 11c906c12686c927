# Build from the repository's root: docker build --file infra/Dockerfile --tag morfast .
FROM python:3.14-slim

# The CPU build of torch is 3 GB smaller. For a GPU, pass the index of a CUDA build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu

COPY infra/constraints.txt /opt/morfast/constraints.txt
ENV PIP_CONSTRAINT=/opt/morfast/constraints.txt PIP_NO_CACHE_DIR=1
# hadolint ignore=DL3013
RUN pip install --index-url "$TORCH_INDEX" torch

COPY pyproject.toml README.md LICENSE /opt/morfast/
COPY morfast /opt/morfast/morfast
COPY flows /opt/morfast/flows
COPY schemas /opt/morfast/schemas
# hadolint ignore=DL3013
RUN pip install "/opt/morfast[all]" && useradd --create-home --uid 1000 morfast

# Prefect's own commands run in this image too, and report usage unless told not to.
ENV DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false
# By default the server copies its UI into Prefect's package, which only root can write to.
ENV PREFECT_SERVER_UI_STATIC_DIRECTORY=/home/morfast/prefect-ui
USER 1000
WORKDIR /home/morfast
CMD ["morfast", "--help"]
