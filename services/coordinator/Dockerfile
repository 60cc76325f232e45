# From the repository's root: docker build -f services/coordinator/Dockerfile -t millrace-coordinator .
FROM node:22-bookworm-slim AS build
COPY . /checkout
RUN bash /checkout/services/assemble.sh /app

FROM node:22-bookworm-slim AS coordinator
WORKDIR /app
COPY --from=build /app .
ENV NODE_ENV=production MILLRACE_HOST=0.0.0.0 MILLRACE_PORT=8420
EXPOSE 8420
# The image's "node" user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:' + process.env.MILLRACE_PORT + '/healthz').then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["node", "services/coordinator/main.js"]
