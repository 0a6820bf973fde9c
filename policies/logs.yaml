version: 1
project: acme-prod

policies:
  - table: "logs_*.*"
    except: ["logs_*.audit_*"]
    labels: {tier: raw}
    partition_expiration_days: 90
    require_partition_filter: true
