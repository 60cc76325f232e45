# From the repository's root: docker build -f services/coordinator/Dockerfile -t millrace-coordinator .
FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY . .
RUN npm ci --ignore-scripts
RUN npm run build
RUN npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim AS coordinator
WORKDIR /app
COPY --from=build /app/package.json package.json
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/entry entry
COPY --from=build /app/services/coordinator/main.js services/coordinator/main.js
ENV NODE_ENV=production MILLRACE_HOST=0.0.0.0 MILLRACE_PORT=8420
EXPOSE 8420
# The image's "node" user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:' + process.env.MILLRACE_PORT + '/healthz').then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["node", "services/coordinator/main.js"]
