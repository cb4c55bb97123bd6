# From the repository's root:
#   docker build -f deploy/Dockerfile -t geomtasks:cpu .
#   docker build -f deploy/Dockerfile -t geomtasks:gpu --build-arg TORCH=cu128 .
# torch's CUDA build brings its own libraries, so the GPU image needs only the host's driver (`docker run --gpus all`).
FROM python:3.11-slim

ARG TORCH=cpu
ENV PIP_NO_CACHE_DIR=1 \
    NUMBA_CACHE_DIR=/home/geomtasks/numba \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DO_NOT_TRACK=1

WORKDIR /src
COPY constraints.txt ./
RUN pip install --requirement constraints.txt --index-url "https://download.pytorch.org/whl/${TORCH}"
COPY pyproject.toml README.md LICENSE ./
COPY geomtasks geomtasks
COPY flows flows
RUN pip install --constraint constraints.txt . && useradd --create-home --uid 1000 geomtasks

USER 1000
WORKDIR /home/geomtasks
COPY deploy/prefect.yaml ./
CMD ["geomtasks", "--help"]
