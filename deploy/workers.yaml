apiVersion: apps/v1
kind: Deployment
metadata: { name: worker }
spec:
  selector: { matchLabels: { app: worker } }
  template:
    metadata:
      labels: { app: worker }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      terminationGracePeriodSeconds: 600 # A worker finishes its tasks before it exits.
      # Kubernetes would otherwise set variables, such as MILLRACE_PORT, from the names of Services.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      volumes: [{ name: tmp, emptyDir: {} }]
      containers:
        - name: worker
          image: millrace-worker
          securityContext:
            { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
          startupProbe: { httpGet: { path: /livez, port: 9464 }, failureThreshold: 18 }
          livenessProbe: { httpGet: { path: /livez, port: 9464 }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /healthz, port: 9464 } }
          envFrom: [{ configMapRef: { name: millrace } }, { secretRef: { name: millrace } }]
          env:
            - { name: MILLRACE_REDIS, value: "redis://:$(REDIS_PASSWORD)@redis:6379" }
            - { name: MILLRACE_MEMORY, value: 7GiB }
            - { name: MILLRACE_THREADS, value: "4" }
          resources:
            requests: { cpu: "4", memory: 8Gi }
            limits: { memory: 8Gi }
---
# KEDA keeps a worker for every four tasks in the longest of these lists. Their names hold Millrace's version.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: worker }
spec:
  scaleTargetRef: { name: worker }
  minReplicaCount: 0
  maxReplicaCount: 64
  pollingInterval: 5
  cooldownPeriod: 300
  triggers:
    - type: redis
      metadata: { address: "redis.millrace:6379", listName: "millrace:0.1.0-auto:wait", listLength: "4" }
      authenticationRef: { name: redis }
    - type: redis
      metadata: { address: "redis.millrace:6379", listName: "millrace:0.1.0-auto:active", listLength: "4" }
      authenticationRef: { name: redis }
    - type: redis
      metadata: { address: "redis.millrace:6379", listName: "millrace:0.1.0-cpu:wait", listLength: "4" }
      authenticationRef: { name: redis }
    - type: redis
      metadata: { address: "redis.millrace:6379", listName: "millrace:0.1.0-cpu:active", listLength: "4" }
      authenticationRef: { name: redis }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: { name: redis }
spec:
  secretTargetRef: [{ parameter: password, name: millrace, key: REDIS_PASSWORD }]
