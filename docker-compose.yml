# A cluster on one machine. docs/deployment.md explains it.
name: millrace

x-environment: &environment
  MILLRACE_REDIS: redis://redis:6379
  MILLRACE_ALLOW: s3://millrace
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: millrace
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?set it to a secret of 8 or more characters}

x-service: &service
  init: true
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: [/tmp]
  depends_on:
    redis: { condition: service_healthy }
    s3: { condition: service_healthy }

x-worker: &worker
  <<: *service
  stop_grace_period: 10m # A worker finishes its tasks before it exits.
  environment:
    <<: *environment
    MILLRACE_MEMORY: ${WORKER_MEMORY:-2GiB}
    MILLRACE_THREADS: ${WORKER_THREADS:-2}

x-gpu-worker: &gpu-worker
  <<: *worker
  profiles: [gpu]
  build: { context: ., dockerfile: services/Dockerfile, target: gpu-worker }
  runtime: nvidia # Only this runtime mounts the Vulkan driver; a reserved device alone gets CUDA.

services:
  redis:
    image: redis:7-alpine
    # Jobs recover from an empty Redis, so it keeps nothing on disk.
    command: [redis-server, --save, "", --appendonly, "no", --maxmemory-policy, noeviction]
    restart: unless-stopped
    healthcheck: { test: [CMD, redis-cli, ping], interval: 2s, retries: 15 }

  s3:
    image: ${S3_IMAGE:-quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z} # MinIO has left Docker Hub.
    entrypoint: [sh, -c, "mkdir -p /data/millrace && exec minio server /data"] # The folder is the bucket.
    restart: unless-stopped
    environment:
      MINIO_ROOT_USER: millrace
      MINIO_ROOT_PASSWORD: ${S3_PASSWORD:?set it to a secret of 8 or more characters}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["objects:/data"]
    healthcheck: { test: [CMD, mc, ready, local], interval: 2s, retries: 15 }

  coordinator:
    <<: *service
    build: { context: ., dockerfile: services/Dockerfile, target: coordinator }
    environment:
      <<: *environment
      MILLRACE_SCRATCH: s3://millrace/scratch
      MILLRACE_TOKEN: ${MILLRACE_TOKEN:?set it to a secret of 16 or more characters}
    ports: ["127.0.0.1:8420:8420"]

  worker:
    <<: *worker
    build: { context: ., dockerfile: services/Dockerfile, target: worker }
    deploy: { replicas: 2 }

  # One container for each card, since WebGPU cannot tell identical cards apart. Copy an entry for each further one.
  gpu-worker-0:
    <<: *gpu-worker
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["0"], capabilities: [gpu, compute, utility, graphics] }]

  gpu-worker-1:
    <<: *gpu-worker
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["1"], capabilities: [gpu, compute, utility, graphics] }]

volumes:
  objects:
