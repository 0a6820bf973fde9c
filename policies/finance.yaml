version: 1
project: acme-prod

policies:
  # The books are kept for good, whatever a pattern says.
  - table: [finance.invoices, finance.payments]
    partition_expiration_days: never
    cluster_by: customer_id
