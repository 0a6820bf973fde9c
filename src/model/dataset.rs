//! A live dataset: a small typed view of the REST resource.

use serde::{Deserialize, de::IgnoredAny};

use super::{Case, DatasetRef, Expiration, number::Int64};

/// Deserializes from a REST dataset resource.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "DatasetResource")]
pub struct Dataset {
    pub name: DatasetRef,
    pub location: Option<String>,
    pub case: Case,
    /// Linked and external datasets take no writes.
    pub read_only: bool,
    pub default_partition_expiration: Expiration,
    pub default_table_expiration: Expiration,
    pub etag: Option<String>,
}

impl Dataset {
    pub fn new(name: DatasetRef) -> Self {
        Self {
            name,
            location: None,
            case: Case::Sensitive,
            read_only: false,
            default_partition_expiration: Expiration::Never,
            default_table_expiration: Expiration::Never,
            etag: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DatasetResource {
    dataset_reference: Reference,
    location: Option<String>,
    is_case_insensitive: Option<bool>,
    #[serde(rename = "type")]
    kind: Option<String>,
    linked_dataset_source: Option<IgnoredAny>,
    external_dataset_reference: Option<IgnoredAny>,
    default_partition_expiration_ms: Option<Int64>,
    default_table_expiration_ms: Option<Int64>,
    etag: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    project_id: String,
    dataset_id: String,
}

impl From<DatasetResource> for Dataset {
    fn from(resource: DatasetResource) -> Self {
        let expiration = |ms: Option<Int64>| Expiration::from_millis(ms.map(|ms| ms.0));
        Self {
            name: DatasetRef::new(&resource.dataset_reference.project_id, &resource.dataset_reference.dataset_id),
            location: resource.location,
            case: if resource.is_case_insensitive == Some(true) { Case::Insensitive } else { Case::Sensitive },
            read_only: matches!(resource.kind.as_deref(), Some("LINKED" | "EXTERNAL"))
                || resource.linked_dataset_source.is_some()
                || resource.external_dataset_reference.is_some(),
            default_partition_expiration: expiration(resource.default_partition_expiration_ms),
            default_table_expiration: expiration(resource.default_table_expiration_ms),
            etag: resource.etag,
        }
    }
}
