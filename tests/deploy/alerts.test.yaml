rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 5m

tests:
  # A healthy operator, with a skipped view and a table in audit mode, raises nothing.
  - interval: 5m
    input_series:
      - {series: bqpolicy_interval_seconds, values: 600x48}
      - {series: bqpolicy_policies_valid, values: 1x48}
      - {series: bqpolicy_last_success_timestamp_seconds, values: 0+300x48}
      - {series: 'bqpolicy_tables{state="in_sync"}', values: 100x48}
      - {series: 'bqpolicy_tables{state="skipped"}', values: 1x48}
      - {series: 'bqpolicy_tables{state="audit"}', values: 1x48}
      - {series: 'bqpolicy_tables{state="update"}', values: 0 1 1 0x45}
      - {series: 'bqpolicy_partition_limit_days{table="p.d.t"}', values: 90x48}
      - {series: bqpolicy_forecast_failures, values: 0x48}
      - {series: bqpolicy_webhook_failures_total, values: 1x48}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[4h])', eval_time: 4h, exp_samples: []}

  - interval: 5m
    input_series:
      - {series: bqpolicy_interval_seconds, values: 600x48}
      - {series: bqpolicy_policies_valid, values: 0x48}
      - {series: bqpolicy_last_success_timestamp_seconds, values: 0x48}
      - {series: 'bqpolicy_tables{state="held"}', values: 2x48}
      - {series: 'bqpolicy_tables{state="braked"}', values: 80x48}
      - {series: 'bqpolicy_tables{state="contested"}', values: 1x48}
      - {series: 'bqpolicy_partition_limit_days{table="p.d.t"}', values: 13x48}
      - {series: bqpolicy_forecast_failures, values: 1x48}
      - {series: bqpolicy_webhook_failures_total, values: 0+1x48}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4h
        exp_samples:
          - {labels: '{alertname="BqpolicyPoliciesInvalid"}', value: 1}
          - {labels: '{alertname="BqpolicyNotSucceeding"}', value: 1}
          - {labels: '{alertname="BqpolicyDrift"}', value: 1}
          - {labels: '{alertname="BqpolicyBraked"}', value: 1}
          - {labels: '{alertname="BqpolicyContested"}', value: 1}
          - {labels: '{alertname="BqpolicyPartitionLimitNear"}', value: 1}
          - {labels: '{alertname="BqpolicyPartitionLimitImminent"}', value: 1}
          - {labels: '{alertname="BqpolicyForecastIncomplete"}', value: 1}
          - {labels: '{alertname="BqpolicyWebhookFailing"}', value: 1}

  - interval: 5m
    input_series: []
    alert_rule_test:
      - alertname: BqpolicyAbsent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: No bqpolicy operator is being scraped.}
