# Prometheus rules for nodes scraped as the job "counterfoil". operations.md says what to do about each.
groups:
  - name: counterfoil
    rules:
      - alert: CounterfoilNodeDown
        expr: up{job="counterfoil"} == 0 or absent(up{job="counterfoil"})
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Node {{ $labels.instance }} does not answer"}

      - alert: CounterfoilWritesFailing
        expr: rate(counterfoil_batch_failures_total[1m]) > 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Node {{ $labels.instance }} cannot commit"}

      - alert: CounterfoilServerErrors
        expr: >
          sum(rate(counterfoil_http_request_seconds_count{status=~"5.."}[5m]))
          / sum(rate(counterfoil_http_request_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $value | humanizePercentage }} of requests get a 5xx"}

      - alert: CounterfoilCommitsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(counterfoil_batch_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "One commit in a hundred takes over a second"}

      - alert: CounterfoilMoneyIssuesOpen
        expr: max(counterfoil_open_issues{severity="money"}) > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} open issues say that the books may be wrong"}

      - alert: CounterfoilReconcilerBehind
        expr: max by (kind) (counterfoil_reconciler_oldest_due_seconds) > 300
        for: 5m
        labels: {severity: page}
        annotations: {summary: "A call to {{ $labels.kind }} is {{ $value | humanizeDuration }} overdue"}

      - alert: CounterfoilNoReconciler
        expr: absent(counterfoil_reconciler_backlog)
        for: 5m
        labels: {severity: page}
        annotations: {summary: "No node runs the reconciler"}

      - alert: CounterfoilChannelErrors
        expr: >
          sum by (kind) (rate(counterfoil_channel_errors_total[5m]))
          / sum by (kind) (rate(counterfoil_channel_call_seconds_count[5m])) > 0.2
        for: 10m
        labels: {severity: page}
        annotations: {summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.kind }} get no readable answer"}

      - alert: CounterfoilCallbacksRejected
        expr: sum by (kind) (rate(counterfoil_callbacks_total{result="rejected"}[5m])) > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Callbacks in the name of {{ $labels.kind }} fail verification"}

      - alert: CounterfoilWebhooksFailing
        expr: >
          sum(rate(counterfoil_webhook_attempts_total{outcome="failed"}[15m]))
          / sum(rate(counterfoil_webhook_attempts_total[15m])) > 0.2
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value | humanizePercentage }} of webhook attempts fail"}
