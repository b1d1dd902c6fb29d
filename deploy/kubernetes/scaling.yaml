# Needs an adapter that offers the daemon's Prometheus metrics as external metrics.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: portfolio-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: portfolio-worker}
  minReplicas: 1
  maxReplicas: 50
  metrics:
    # The queue's depth, plus the cores that running jobs could use: an empty queue alone would
    # scale busy workers away.
    - type: External
      external:
        metric: {name: portfolio_cores_wanted}
        target: {type: AverageValue, averageValue: "8"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 300}
