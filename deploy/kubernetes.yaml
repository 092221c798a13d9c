# Three replicas and two workers, on a Postgres of yours. docs/operations.md says how to apply this.
apiVersion: v1
kind: ConfigMap
metadata:
  name: riskband
# A setting in the secret overrides one here.
data:
  RISKBAND_PUBLIC_URL: http://riskband:8080
  # Postgres allows 100 connections by default, for all processes together.
  RISKBAND_DATABASE_CONNECTIONS: "8"
---
apiVersion: v1
kind: Service
metadata:
  name: riskband
spec:
  selector: {app: riskband}
  ports:
    - {name: http, port: 8080}
---
# A StatefulSet, so that a replica finds its spool again after a restart.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: riskband
spec:
  serviceName: riskband
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: riskband}
  template:
    metadata:
      labels: {app: riskband}
    spec:
      # Its RISKBAND_* variables would be unknown settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: riskband
          image: riskband:0.1.0
          args: [serve, --workers, "0"]
          envFrom:
            - configMapRef: {name: riskband}
            - secretRef: {name: riskband}
          ports:
            - {name: http, containerPort: 8080}
          # A migration may hold up the first answer.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          lifecycle:
            preStop:
              exec: {command: [sleep, "3"]}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/riskband}
  volumeClaimTemplates:
    - metadata: {name: spool}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: riskband
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: riskband}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: riskband-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: riskband-worker}
  template:
    metadata:
      labels: {app: riskband-worker}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext: {runAsNonRoot: true}
      containers:
        - name: worker
          image: riskband:0.1.0
          args: [worker]
          envFrom:
            - configMapRef: {name: riskband}
            - secretRef: {name: riskband}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "4", memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false}
