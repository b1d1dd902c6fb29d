bind: tcp://0.0.0.0:5555
metrics_port: 9464
# For Prometheus, on the Compose network. The port is not published.
metrics_host: 0.0.0.0
