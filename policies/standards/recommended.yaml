# Standards that hold in any project: `bqpolicy check`. docs/standards.md explains each rule.
# Only a table that is about to refuse writes is an error; the rest is advice, sized so that acting on it pays.
# Waivers count only in this folder.
version: 1

standards:
  - name: partition-limit
    table: "*.*"
    rule: partition-limit
    with: {within_days: 90}

  - name: partition-headroom
    table: "*.*"
    rule: partition-limit
    with: {within_days: 365}
    severity: warning

  # These two leave date shards to date-sharded, which reports a family once.
  - name: large-table-unpartitioned
    table: "*.*"
    except: "*.*_20??????"
    rule: large-table-unpartitioned
    with: {min_gib: 100}
    severity: warning

  - name: large-table-unclustered
    table: "*.*"
    except: "*.*_20??????"
    rule: large-table-unclustered
    with: {min_gib: 100}
    severity: warning

  # At list price, one full scan of such a table costs over $6.
  - name: filter-required
    table: "*.*"
    rule: filter-required
    with: {min_gib: 1024}
    severity: warning

  # At list price, keeping such a table costs over $100 a month.
  - name: expiration-required
    table: "*.*"
    rule: expiration-required
    with: {min_gib: 10240}
    severity: warning

  - name: small-partitions
    table: "*.*"
    rule: small-partitions
    with: {under_gib: 0.1, min_partitions: 2000, min_gib: 1}
    severity: warning

  - name: weak-cluster-column
    table: "*.*"
    rule: weak-cluster-column
    severity: warning

  - name: rows-outside-range
    table: "*.*"
    rule: rows-outside-range
    with: {max_percent: 5}
    severity: warning

  - name: date-sharded
    table: "*.*"
    rule: date-sharded
    with: {min_shards: 10}
    severity: warning

  - name: stale-backup
    table: "*.*"
    rule: stale-backup
    with: {days: 14}
    severity: warning
