apiVersion: 1
providers:
  - name: portfolio
    type: file
    options:
      path: /etc/grafana/dashboards
