# From the repository's root: docker build -f services/worker/Dockerfile -t millrace-worker .
FROM node:22-bookworm-slim AS build
COPY . /checkout
RUN bash /checkout/services/assemble.sh /app

FROM node:22-bookworm-slim AS base
WORKDIR /app
COPY --from=build /app .
ENV NODE_ENV=production MILLRACE_HOST=0.0.0.0 MILLRACE_PORT=9464
EXPOSE 9464
# The image's "node" user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:' + process.env.MILLRACE_PORT + '/healthz').then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["node", "services/worker/main.js"]

# With --target gpu. NVIDIA's container runtime mounts the Vulkan driver, which needs these libraries and "graphics".
FROM base AS gpu
USER root
RUN apt-get update && apt-get install -y --no-install-recommends libvulkan1 libegl1 libxext6 && rm -rf /var/lib/apt/lists/*
USER 1000:1000
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics MILLRACE_GPU=0

FROM base AS cpu
