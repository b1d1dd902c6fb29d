apiVersion: apps/v1
kind: Deployment
metadata:
  name: portfolio-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: portfolio-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: portfolio-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A pod that is scaled away finishes its jobs first, for up to this long.
      terminationGracePeriodSeconds: 3600
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: solver-portfolio
          args:
            - worker
            - --connect=tcp://portfolio:5555
            - --key=/keys/worker.key
            - --config=/etc/portfolio/config.yaml
            - --cores=$(CORES)
            - --pulse=/tmp/pulse
          env:
            - name: CORES
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          resources:
            # scaling.yaml has the number of cores too.
            requests: {cpu: "8", memory: 16Gi}
            limits: {memory: 16Gi}
          lifecycle:
            # SIGUSR1 drains with no limit of its own, and the hook ends with the container.
            preStop:
              exec:
                command: [sh, -c, "kill -USR1 1 && sleep 3600"]
          # The worker touches the file each second in which it hears from the daemon.
          readinessProbe:
            exec:
              command: [sh, -c, "find /tmp/pulse -mmin -0.5 | grep -q ."]
          # One with no daemon exits by itself after ten minutes, so this finds one that hangs.
          livenessProbe:
            exec:
              command: [sh, -c, "find /tmp/pulse -mmin -1 | grep -q ."]
            periodSeconds: 60
            failureThreshold: 15
            terminationGracePeriodSeconds: 30
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/portfolio}
            - {name: key, mountPath: /keys}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: portfolio}}
        # 288 is the mode 0440.
        - {name: key, secret: {secretName: portfolio-worker-key, defaultMode: 288}}
        - {name: tmp, emptyDir: {}}
