apiVersion: apps/v1
kind: Deployment
metadata: { name: coordinator }
spec:
  replicas: 1 # Its jobs are recorded in scratch, and its successor picks them up.
  strategy: { type: Recreate }
  selector: { matchLabels: { app: coordinator } }
  template:
    metadata: { labels: { app: coordinator } }
    spec:
      # Kubernetes would otherwise set variables, such as MILLRACE_PORT, from the names of Services.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      volumes: [{ name: tmp, emptyDir: {} }]
      containers:
        - name: coordinator
          image: millrace-coordinator
          securityContext:
            { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
          # After a crash it waits up to a minute for its predecessor's lease before it listens.
          startupProbe: { httpGet: { path: /livez, port: 8420 }, failureThreshold: 18 }
          livenessProbe: { httpGet: { path: /livez, port: 8420 }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /healthz, port: 8420 } }
          envFrom: [{ configMapRef: { name: millrace } }, { secretRef: { name: millrace } }]
          env:
            - { name: MILLRACE_REDIS, value: "redis://:$(REDIS_PASSWORD)@redis:6379" }
            - { name: MILLRACE_WAIT_FOR_WORKERS, value: "600" } # Long enough for a new node to start.
          resources: { requests: { cpu: "1", memory: 1Gi } }
---
apiVersion: v1
kind: Service
metadata: { name: coordinator }
spec:
  selector: { app: coordinator }
  ports: [{ port: 8420 }]
