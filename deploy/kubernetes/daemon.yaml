apiVersion: v1
kind: Service
metadata:
  name: portfolio
spec:
  selector: {app.kubernetes.io/name: portfolio-daemon}
  ports:
    - {name: zeromq, port: 5555}
    - {name: metrics, port: 9464}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: portfolio-daemon
spec:
  # The store has one writer.
  replicas: 1
  serviceName: portfolio
  selector:
    matchLabels: {app.kubernetes.io/name: portfolio-daemon}
  template:
    metadata:
      labels: {app.kubernetes.io/name: portfolio-daemon}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      # The Service's variables would start with PORTFOLIO_, as ours do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: daemon
          image: solver-portfolio
          args: [serve, --config, /etc/portfolio/config.yaml]
          ports:
            - {name: zeromq, containerPort: 5555}
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          # Not /healthz, which fails while there is no worker: then none could reach the daemon.
          startupProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            tcpSocket: {port: zeromq}
          # This needs an answer from the event loop.
          livenessProbe:
            exec:
              command: [portfolio, jobs, --connect, "ipc:///state/daemon/daemon.sock"]
            periodSeconds: 30
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: config, mountPath: /etc/portfolio}
            - {name: key, mountPath: /keys/daemon.key, subPath: daemon.key}
            - {name: clients, mountPath: /keys/clients}
            - {name: workers, mountPath: /keys/workers}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: portfolio}}
        # 288 is the mode 0440.
        - {name: key, secret: {secretName: portfolio-daemon-key, defaultMode: 288}}
        - {name: clients, configMap: {name: portfolio-clients}}
        - {name: workers, configMap: {name: portfolio-workers}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
