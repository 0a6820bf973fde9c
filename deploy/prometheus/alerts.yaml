# Alerts on the metrics of `bqpolicy watch`.
groups:
  - name: bqpolicy
    rules:
      - alert: BqpolicyAbsent
        expr: absent(bqpolicy_interval_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No bqpolicy operator is being scraped.

      - alert: BqpolicyPoliciesInvalid
        expr: bqpolicy_policies_valid == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The policies are invalid, so nothing is checked or healed. Run bqpolicy validate.

      - alert: BqpolicyNotSucceeding
        expr: time() - bqpolicy_last_success_timestamp_seconds > 3 * bqpolicy_interval_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No round has been free of errors for three intervals. See the operator's log.

      - alert: BqpolicyDrift
        expr: sum without (state) (bqpolicy_tables{state=~"update|held|migrate|missing|blocked"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Tables that differ from their policies: {{ $value }}. Run bqpolicy plan."

      - alert: BqpolicyBraked
        expr: bqpolicy_tables{state="braked"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} changes wait behind --max-changes. Review them with bqpolicy plan, then apply them."

      - alert: BqpolicyContested
        expr: bqpolicy_tables{state="contested"} > 0
        labels: {severity: warning}
        annotations:
          summary: "Tables that another tool keeps reverting: {{ $value }}. The operator's log names them."

      - alert: BqpolicyPartitionLimitNear
        expr: bqpolicy_partition_limit_days < 90
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} meets the 10,000-partition limit in {{ $value }} days."

      - alert: BqpolicyPartitionLimitImminent
        expr: bqpolicy_partition_limit_days < 14
        labels: {severity: critical}
        annotations:
          summary: "Writes to {{ $labels.table }} will fail in {{ $value }} days, at the 10,000-partition limit."

      - alert: BqpolicyForecastIncomplete
        expr: bqpolicy_forecast_failures > 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: Some tables could not be forecast, so the partition limit can come unannounced.

      - alert: BqpolicyWebhookFailing
        expr: increase(bqpolicy_webhook_failures_total[1h]) > 2
        labels: {severity: warning}
        annotations:
          summary: The webhook is not taking messages.
