version: 1
project: acme-prod

policies:
  - table: analytics.events
    partition_by: {field: event_date, granularity: day}
    partition_expiration_days: 1095
    require_partition_filter: true
    cluster_by: [user_id, event_type]

  # Lookups by user now outnumber reports by country.
  - table: analytics.sessions
    partition_by: {field: session_date}
    partition_expiration_days: 400
    require_partition_filter: true
    cluster_by: [user_id, country]
