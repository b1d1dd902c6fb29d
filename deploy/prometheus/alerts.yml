groups:
  - name: portfolio
    rules:
      - alert: PortfolioDown
        expr: up{job="portfolio"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer Prometheus.

      - alert: PortfolioUnhealthy
        expr: portfolio_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The daemon has no worker, or its store is unwritable or damaged. `portfolio health` says which.

      - alert: PortfolioEnginesDisagree
        expr: increase(portfolio_disagreements_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: Two engines contradicted each other. The log names them; disable the one that said unsat.

      - alert: PortfolioAnswerRejected
        expr: increase(portfolio_rejected_answers_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: An answer from {{ $labels.engine }} failed its check.

      - alert: PortfolioEngineCrashing
        expr: increase(portfolio_attempts_total{outcome="crashed"}[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: The engine {{ $labels.engine }} keeps crashing.

      - alert: PortfolioQueueNearlyFull
        expr: portfolio_jobs_unfinished / portfolio_queue_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: New jobs will soon be turned away.

      - alert: PortfolioJobsWaitLong
        expr: histogram_quantile(0.9, rate(portfolio_queue_wait_seconds_bucket[15m])) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the jobs wait over five minutes for a core. Add workers.

      - alert: PortfolioLosingWorkers
        expr: increase(portfolio_workers_lost_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: Workers keep leaving or falling silent.
