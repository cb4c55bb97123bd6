# Prefect, Dask and MinIO on one host. Choose the keys in your shell, then start it:
#   export AWS_ACCESS_KEY_ID=… AWS_SECRET_ACCESS_KEY=…
#   docker compose -f deploy/compose.yaml up --build --scale dask-worker=4
# Photos go to s3://geomtasks/images. Ports are published on loopback only: none of the dashboards has a login.
name: geomtasks

x-geomtasks: &geomtasks
  image: geomtasks:cpu
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  environment:
    AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a key}
    AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a secret of 8 or more characters}
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_EC2_METADATA_DISABLED: "true"
    OPENCV_FOR_THREADS_NUM: "1"
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_UI_API_URL: http://127.0.0.1:4200/api
    GEOMTASKS_IMAGES: s3://geomtasks/images
    GEOMTASKS_STORE: s3://geomtasks/store.zarr
    GEOMTASKS_CLUSTER: tcp://dask-scheduler:8786

services:
  minio:
    image: minio/minio
    entrypoint: [sh, -c, "mkdir -p /data/geomtasks && exec minio server /data"]
    restart: unless-stopped
    environment:
      MINIO_ROOT_USER: ${AWS_ACCESS_KEY_ID:?choose a key}
      MINIO_ROOT_PASSWORD: ${AWS_SECRET_ACCESS_KEY:?choose a secret of 8 or more characters}
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["minio:/data"]

  prefect:
    <<: *geomtasks
    command: [prefect, server, start, --host, 0.0.0.0]
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/geomtasks"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 60

  prefect-worker:
    <<: *geomtasks
    command:
      - sh
      - -c
      - >-
        prefect work-pool create geomtasks --type process --overwrite &&
        prefect --no-prompt deploy --all &&
        exec prefect worker start --pool geomtasks
    depends_on:
      prefect:
        condition: service_healthy

  dask-scheduler:
    <<: *geomtasks
    command: [dask, scheduler]
    ports: ["127.0.0.1:8787:8787"]

  dask-worker:
    <<: *geomtasks
    command: [dask, worker, "tcp://dask-scheduler:8786", --nthreads, "1", --memory-limit, "0"]
    depends_on: [dask-scheduler, minio]

volumes:
  minio:
  prefect:
