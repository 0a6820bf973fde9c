"""The columns of the INFORMATION_SCHEMA views that bqpolicy reads, as REST schemas.

Each is a subset of the page https://docs.cloud.google.com/bigquery/docs/information-schema-NAME.
"""

from .recording import Resource


def _columns(**by_type: str) -> list[Resource]:
    return [{"name": name, "type": kind} for kind, names in by_type.items() for name in names.split()]


def _record(name: str, fields: list[Resource], mode: str = "NULLABLE") -> Resource:
    return {"name": name, "type": "RECORD", "mode": mode, "fields": fields}


_TABLE = "table_catalog table_schema table_name"
_REFERENCE = _columns(STRING="project_id dataset_id table_id")
_INDEX = _columns(STRING="index_catalog index_schema table_name index_name index_status ddl")

VIEWS: dict[str, list[Resource]] = {
    "PARTITIONS": _columns(
        STRING=f"{_TABLE} partition_id storage_tier",
        INT64="total_rows total_logical_bytes total_billable_bytes",
        TIMESTAMP="last_modified_time",
    ),
    "TABLE_STORAGE": _columns(
        STRING=f"{_TABLE} project_id table_type",
        INT64="total_rows total_partitions total_logical_bytes active_logical_bytes long_term_logical_bytes",
        TIMESTAMP="creation_time storage_last_modified_time",
        BOOL="deleted",
    ),
    "TABLES": _columns(
        STRING=f"{_TABLE} table_type is_change_history_enabled is_fine_grained_mutations_enabled ddl "
        "base_table_catalog base_table_schema base_table_name",
        TIMESTAMP="creation_time",
    ),
    "COLUMNS": _columns(
        STRING=f"{_TABLE} column_name data_type is_nullable is_hidden is_partitioning_column collation_name",
        INT64="ordinal_position clustering_ordinal_position",
    ),
    "TABLE_OPTIONS": _columns(STRING=f"{_TABLE} option_name option_type option_value"),
    "MATERIALIZED_VIEWS": _columns(STRING=_TABLE, TIMESTAMP="last_refresh_time refresh_watermark"),
    "SEARCH_INDEXES": _INDEX,
    "VECTOR_INDEXES": _INDEX,
    "JOBS": [
        *_columns(
            STRING="project_id job_id parent_job_id job_type statement_type state priority user_email query "
            "reservation_id edition",
            INT64="total_bytes_billed total_bytes_processed total_modified_partitions total_slot_ms",
            TIMESTAMP="creation_time start_time end_time",
            BOOL="cache_hit",
        ),
        _record("destination_table", _REFERENCE),
        _record("referenced_tables", _REFERENCE, "REPEATED"),
        _record("labels", _columns(STRING="key value"), "REPEATED"),
        _record("error_result", _columns(STRING="reason location message")),
        _record("query_info", [_record("query_hashes", _columns(STRING="normalized_literals"))]),
    ],
}

REGION_ONLY = {"JOBS", "TABLE_STORAGE"}
DATASET_ONLY = {"PARTITIONS"}
