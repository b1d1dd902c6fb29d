# The daemon over TCP, with Prometheus and Grafana. Make a key before the first start:
#
#   docker compose run --name keys daemon keys --state-dir /state --client ci --out /keys
#   docker cp keys:/keys/ci.key . && docker rm keys
#   docker compose up -d
services:
  daemon:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve, --state-dir, /state, --config, /etc/portfolio.yaml]
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      - "5555:5555"
    volumes:
      - state:/state
      - ./compose-config.yaml:/etc/portfolio.yaml:ro

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - metrics:/prometheus

  grafana:
    image: grafana/grafana:11.1.0
    restart: unless-stopped
    ports:
      - "127.0.0.1:3000:3000"
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/portfolio.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/portfolio.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/portfolio.json:ro

volumes:
  state:
  metrics:
