# A change that would break a report and a dbt model:
#   bqpolicy plan --policies examples/impact.yaml --snapshot examples/estate.jsonl
version: 1
project: acme-prod

policies:
  - table: finance.refunds
    require_partition_filter: true
