"""Has ZetaSQL, the analyzer inside BigQuery, resolve a statement's names and types."""

from collections.abc import Iterable
from typing import Any

from zetasql import types as z
from zetasql.api import TypeFactory
from zetasql.core.exceptions import ZetaSQLError
from zetasql.core.local_service import ZetaSqlLocalService

from .information_schema import DATASET_ONLY, REGION_ONLY, VIEWS
from .recording import Resource

RENAMED_TYPES = {"INTEGER": "INT64", "FLOAT": "DOUBLE", "FLOAT64": "DOUBLE", "BOOLEAN": "BOOL"}
# https://docs.cloud.google.com/bigquery/docs/reference/standard-sql/data-definition-language#table_option_list
OPTIONS = {
    "partition_expiration_days": "FLOAT64",
    "default_partition_expiration_days": "FLOAT64",
    "require_partition_filter": "BOOL",
    "expiration_timestamp": "TIMESTAMP",
    "description": "STRING",
}


class Analyzer:
    """Takes about 15 s to start, and some 50 ms a statement."""

    def __init__(self) -> None:
        self.service = ZetaSqlLocalService.get_instance()
        self.language = z.LanguageOptions.maximum_features()
        self.language.product_mode = z.ProductMode.PRODUCT_EXTERNAL
        self.language.reserved_keywords = ["QUALIFY"]
        options = [z.AllowedHintsAndOptions.Option(name=name, type=_type({"type": t})) for name, t in OPTIONS.items()]
        allowed = z.AllowedHintsAndOptions(disallow_unknown_options=True, option=options)
        self.options = z.AnalyzerOptions(language_options=self.language, allowed_hints_and_options=allowed)

    def fault(self, sql: str, tables: Iterable[Resource] = ()) -> str | None:
        """Why the statement is not valid against these REST table resources, or None if it is."""
        builtin = z.ZetaSQLBuiltinFunctionOptions(language_options=self.language)
        catalog = z.SimpleCatalog(name="root", builtin_function_options=builtin)
        by_name = {"{projectId}.{datasetId}.{tableId}".format(**table["tableReference"]): table for table in tables}
        # To ZetaSQL, a path in one pair of backticks is one identifier.
        catalog.table = [_table(name, _fields(table), _pseudo_columns(table)) for name, table in by_name.items()]
        try:
            named = self.service.extract_table_names_from_statement(sql_statement=sql, options=self.language)
            for path in named.table_name:
                _add_view(catalog, list(path.table_name_segment))
            self.service.analyze(sql_statement=sql, options=self.options, simple_catalog=catalog)
        except ZetaSQLError as error:
            return f"{error}\nin: {sql[:3000]}"
        return None


def _fields(table: Resource) -> list[Resource]:
    return list(table.get("schema", {}).get("fields", []))


def _pseudo_columns(table: Resource) -> list[Resource]:
    timed = table.get("timePartitioning")
    if timed is None or timed.get("field"):
        return []
    daily = [{"name": "_PARTITIONDATE", "type": "DATE"}] if timed.get("type", "DAY") == "DAY" else []
    return [{"name": "_PARTITIONTIME", "type": "TIMESTAMP"}, *daily]


def _add_view(catalog: Any, path: list[str]) -> None:
    """Adds the view at this path, if BigQuery has one there."""
    if len(path) < 3 or path[-2] != "INFORMATION_SCHEMA" or path[-1] not in VIEWS:
        return
    regional = path[-3].rpartition(".")[2].startswith("region-")
    if path[-1] in (DATASET_ONLY if regional else REGION_ONLY):
        return
    for name in path[:-1]:
        if not any(inner.name == name for inner in catalog.catalog):
            catalog.catalog.append(z.SimpleCatalog(name=name))
        catalog = next(inner for inner in catalog.catalog if inner.name == name)
    catalog.table.append(_table(path[-1], VIEWS[path[-1]], []))


def _table(name: str, fields: list[Resource], pseudo: list[Resource]) -> Any:
    columns = [
        z.SimpleColumn(name=field["name"], type=_type(field), is_writable_column=True, is_pseudo_column=field in pseudo)
        for field in fields + pseudo
    ]
    return z.SimpleTable(name=name, column=columns)


def _type(field: Resource) -> Any:
    kind = RENAMED_TYPES.get(field["type"], field["type"])
    if field.get("mode") == "REPEATED":
        return TypeFactory.create_array_type(_type({**field, "mode": "NULLABLE"}))
    if kind in ("RECORD", "STRUCT"):
        return TypeFactory.create_struct_type([(inner["name"], _type(inner)) for inner in field.get("fields", [])])
    if kind == "RANGE":
        element = _type(field.get("rangeElementType", {"type": "DATE"}))
        return z.Type(type_kind=z.TypeKind.TYPE_RANGE, range_type=z.RangeType(element_type=element))
    return TypeFactory.create_simple_type(z.TypeKind[f"TYPE_{kind}"])
