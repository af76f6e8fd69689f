# A StatefulSet, so that each agent gets its ledger, caps and live runs back after a restart.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agent
spec:
  serviceName: agent
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9477"
    spec:
      automountServiceAccountToken: false
      # One user for both containers: the socket lets in its owner, and the spool is private.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # `restartPolicy: Always` makes it a sidecar, which starts before the agent and stops after.
        - name: skilld
          image: skilld
          restartPolicy: Always
          args: [serve, --skills, /skills, --metrics, "0.0.0.0:9477"]
          env:
            - {name: SKILLD_SOCKET, value: /run/skilld/skilld.sock}
            - {name: SKILLD_STATE, value: /var/lib/skilld}
            - {name: SKILLD_CONFIG, value: /etc/skilld/skilld.toml}
          ports:
            - {name: metrics, containerPort: 9477}
          # No readiness probe, so a daemon that runs but is in trouble leaves the pod Ready.
          # While this container is down the pod is not Ready: see the Service below.
          startupProbe:
            exec: {command: [skilld, health, --alive]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec: {command: [skilld, health, --alive]}
            periodSeconds: 30
            timeoutSeconds: 10
          # No CPU limit: the agent waits on the daemon before every call.
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/skilld}
            - {name: state, mountPath: /var/lib/skilld}
            - {name: skills, mountPath: /skills, readOnly: true}
            - {name: config, mountPath: /etc/skilld, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      containers:
        # Your agent, with `skilld attach` run in its image. It keeps its skills in /skills.
        - name: agent
          image: agent
          env:
            - {name: SKILLD_SOCKET, value: /run/skilld/skilld.sock}
            - {name: SKILLD_STATE, value: /var/lib/skilld}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/skilld}
            # Where the agent spools usage while the daemon restarts.
            - {name: state, mountPath: /var/lib/skilld}
            - {name: skills, mountPath: /skills}
      volumes:
        - {name: socket, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
        - {name: config, configMap: {name: skilld}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
    - metadata: {name: skills}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: agent
  labels: {app.kubernetes.io/name: agent}
spec:
  clusterIP: None
  # The agent goes on without its governor, so it stays in service while the sidecar is down.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: agent}
  ports:
    - {name: metrics, port: 9477, targetPort: 9477}
