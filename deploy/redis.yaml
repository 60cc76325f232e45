apiVersion: apps/v1
kind: Deployment
metadata: { name: redis }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector: { matchLabels: { app: redis } }
  template:
    metadata: { labels: { app: redis } }
    spec:
      securityContext: { runAsNonRoot: true, runAsUser: 999 }
      containers:
        - name: redis
          image: redis:7-alpine
          # Jobs recover from an empty Redis, so it needs no volume.
          args: [--save, "", --appendonly, "no", --maxmemory-policy, noeviction, --requirepass, $(REDIS_PASSWORD)]
          env:
            - { name: REDIS_PASSWORD, valueFrom: { secretKeyRef: { name: millrace, key: REDIS_PASSWORD } } }
          livenessProbe: { tcpSocket: { port: 6379 } }
          readinessProbe: { tcpSocket: { port: 6379 } }
          resources: { requests: { cpu: 250m, memory: 256Mi } }
---
apiVersion: v1
kind: Service
metadata: { name: redis }
spec:
  selector: { app: redis }
  ports: [{ port: 6379 }]
