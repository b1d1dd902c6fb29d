global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: portfolio
    static_configs:
      # The daemon's metrics_host and metrics_port.
      - targets: ["daemon:9464"]
