# From the repository's root: docker build -f services/Dockerfile --target worker -t millrace-worker .
# The targets are worker, gpu-worker and coordinator.
ARG BASE=node:22-bookworm-slim

FROM $BASE AS build
COPY . /checkout
RUN bash /checkout/services/assemble.sh /assembled

FROM $BASE AS service
WORKDIR /app
COPY --from=build /assembled/app .
ENV NODE_ENV=production MILLRACE_HOST=0.0.0.0
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:' + process.env.MILLRACE_PORT + '/healthz').then((r) => process.exit(r.ok ? 0 : 1))"]
# The image's "node" user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000

FROM service AS coordinator
ENV MILLRACE_PORT=8420
EXPOSE 8420
ENTRYPOINT ["node", "services/coordinator/main.js"]

FROM service AS worker
ENV MILLRACE_PORT=9464
EXPOSE 9464
ENTRYPOINT ["node", "services/worker/main.js"]

# NVIDIA's container runtime mounts the Vulkan driver, which needs these libraries and "graphics".
FROM worker AS gpu-worker
USER root
RUN apt-get update && apt-get install -y --no-install-recommends libvulkan1 libegl1 libxext6 && rm -rf /var/lib/apt/lists/*
COPY --from=build /assembled/webgpu node_modules/webgpu
USER 1000:1000
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics MILLRACE_GPU=0
