//! Every dataset and table that the fake holds.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use super::{
    Refusal, Table, merge, rules,
    table::{int, now_ms, touch},
};

/// The project of a name that gives none.
pub const PROJECT: &str = "acme-prod";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub project: String,
    pub dataset: String,
    /// Empty in the name of a dataset.
    pub table: String,
}

impl Name {
    /// `[project.]dataset.table`.
    pub fn table(path: &str) -> Self {
        let (dataset, table) = path.rsplit_once('.').unwrap_or(("", path));
        Self::dataset(dataset).with_table(table)
    }

    /// `[project.]dataset`.
    pub fn dataset(path: &str) -> Self {
        let (project, dataset) = path.rsplit_once('.').unwrap_or((PROJECT, path));
        Self { project: project.to_owned(), dataset: dataset.to_owned(), table: String::new() }
    }

    pub fn with_table(&self, table: &str) -> Self {
        Self { table: table.to_owned(), ..self.clone() }
    }

    fn identity(&self) -> Value {
        let reference = json!({"projectId": self.project, "datasetId": self.dataset, "tableId": self.table});
        json!({"kind": "bigquery#table", "id": self.to_string(), "tableReference": reference})
    }
}

/// As BigQuery's IDs and messages spell it: `project:dataset.table`.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}{}{}", self.project, self.dataset, if self.table.is_empty() { "" } else { "." }, self.table)
    }
}

#[derive(Clone, Debug)]
pub struct Dataset {
    pub resource: Value,
    pub tables: BTreeMap<String, Table>,
    /// The caller may not see it: listings omit it, and any call about it is denied.
    pub denied: bool,
}

impl Dataset {
    pub fn location(&self) -> &str {
        self.resource["location"].as_str().unwrap_or_default()
    }

    pub fn edit(&mut self, patch: &Value) {
        merge(&mut self.resource, patch);
        touch(&mut self.resource);
    }

    fn ignores_case(&self) -> bool {
        self.resource["isCaseInsensitive"] == true
    }

    /// The stored spelling of a table's name.
    fn key(&self, table: &str) -> Option<String> {
        if self.tables.contains_key(table) {
            return Some(table.to_owned());
        }
        let mut keys = self.ignores_case().then(|| self.tables.keys())?;
        keys.find(|key| key.to_lowercase() == table.to_lowercase()).cloned()
    }

    fn name_of(&self, table: &str) -> Name {
        let part = |key: &str| self.resource["datasetReference"][key].as_str().unwrap().to_owned();
        Name { project: part("projectId"), dataset: part("datasetId"), table: table.to_owned() }
    }
}

#[derive(Debug, Default)]
pub struct Catalog {
    /// By project and dataset.
    pub datasets: BTreeMap<(String, String), Dataset>,
    /// Locations that do not answer.
    pub unreachable: Vec<String>,
}

impl Catalog {
    /// The dataset of this name, made in the US if it is new.
    pub fn add_dataset(&mut self, name: &Name) -> &mut Dataset {
        self.datasets.entry((name.project.clone(), name.dataset.clone())).or_insert_with(|| {
            let mut resource = json!({
                "kind": "bigquery#dataset",
                "id": name.with_table("").to_string(),
                "datasetReference": {"projectId": name.project, "datasetId": name.dataset},
                "location": "US",
                "type": "DEFAULT",
                "creationTime": now_ms().to_string(),
            });
            touch(&mut resource);
            Dataset { resource, tables: BTreeMap::new(), denied: false }
        })
    }

    /// Puts a new table under this name with no check and no inherited default, making its dataset if need be.
    pub fn add_table(&mut self, name: &Name, definition: &Value) -> &mut Table {
        let dataset = self.add_dataset(name);
        let mut table = Table { resource: name.identity(), ..Table::default() };
        let born = json!({"type": "TABLE", "location": dataset.location(), "creationTime": now_ms().to_string()});
        table.edit(&born);
        table.edit(definition);
        dataset.tables.entry(name.table.clone()).insert_entry(table).into_mut()
    }

    /// The table `[project.]dataset.table`, which must exist.
    pub fn table(&mut self, path: &str) -> &mut Table {
        let name = Name::table(path);
        let dataset = self.datasets.get_mut(&(name.project, name.dataset));
        dataset.and_then(|dataset| dataset.tables.get_mut(&name.table)).unwrap_or_else(|| panic!("no table {path}"))
    }

    /// The dataset as a caller finds it.
    pub fn find_dataset(&mut self, name: &Name) -> Result<&mut Dataset, Refusal> {
        let mut key = (name.project.clone(), name.dataset.clone());
        if !self.datasets.contains_key(&key) {
            let alike = self.datasets.iter().find(|((project, id), dataset)| {
                *project == name.project && dataset.ignores_case() && id.eq_ignore_ascii_case(&name.dataset)
            });
            key = alike.ok_or_else(|| Refusal::not_found(format!("Dataset {}", name.with_table(""))))?.0.clone();
        }
        match self.datasets.get_mut(&key).unwrap() {
            dataset if dataset.denied => Err(Refusal::denied()),
            dataset if self.unreachable.iter().any(|down| down == dataset.location()) => Err(Refusal::backend()),
            dataset => Ok(dataset),
        }
    }

    /// The table as a caller finds it.
    pub fn find_table(&mut self, name: &Name) -> Result<&mut Table, Refusal> {
        let dataset = self.find_dataset(name)?;
        let key = dataset.key(&name.table).ok_or_else(|| Refusal::not_found(format!("Table {name}")))?;
        Ok(dataset.tables.get_mut(&key).unwrap())
    }

    /// The dataset, unless it is linked or external, which are read-only.
    pub fn writable(&mut self, name: &Name) -> Result<&mut Dataset, Refusal> {
        let dataset = self.find_dataset(name)?;
        match dataset.resource["type"].as_str() {
            Some("LINKED" | "EXTERNAL") => Err(Refusal::denied()),
            _ => Ok(dataset),
        }
    }

    /// What `tables.insert` does, the dataset's defaults included.
    pub fn create(&mut self, name: &Name, definition: &Value) -> Result<&mut Table, Refusal> {
        let dataset = self.writable(name)?;
        if dataset.key(&name.table).is_some() {
            return Err(Refusal::duplicate(format!("Table {name}")));
        }
        if name.table.is_empty() || name.table.len() > 1024 {
            return Err(Refusal::invalid("Invalid table ID."));
        }
        let mut definition = definition.clone();
        rules::drop_read_only(&mut definition)?;
        rules::check_table(&definition)?;

        let defaults = &dataset.resource;
        if definition["timePartitioning"].is_object() && defaults["defaultPartitionExpirationMs"].is_string() {
            if definition["timePartitioning"]["expirationMs"].is_null() {
                definition["timePartitioning"]["expirationMs"] = defaults["defaultPartitionExpirationMs"].clone();
            }
        } else if let (Some(life), Value::Null) =
            (int(&defaults["defaultTableExpirationMs"]), &definition["expirationTime"])
        {
            definition["expirationTime"] = (now_ms() + life).to_string().into();
        }
        let name = dataset.name_of(&name.table);
        Ok(self.add_table(&name, &definition))
    }

    pub fn delete(&mut self, name: &Name) -> Result<Table, Refusal> {
        self.find_table(name)?;
        let dataset = self.writable(name)?;
        Ok(dataset.tables.remove(&dataset.key(&name.table).unwrap()).unwrap())
    }

    /// What `ALTER TABLE … RENAME TO` does. The table keeps its creation time, grants and row policies.
    pub fn rename(&mut self, name: &Name, to: &str) -> Result<(), Refusal> {
        let resource = &self.find_table(name)?.resource;
        if resource["streamingBuffer"].is_object() || resource["tableConstraints"]["primaryKey"].is_object() {
            return Err(Refusal::invalid_query(format!(
                "Cannot rename {name}: it has streaming data or a primary key"
            )));
        }
        if self.writable(name)?.key(to).is_some() {
            return Err(Refusal::duplicate(format!("Table {}", name.with_table(to))));
        }
        let mut table = self.delete(name)?;
        let dataset = self.writable(name)?;
        table.edit(&dataset.name_of(to).identity());
        dataset.tables.insert(to.to_owned(), table);
        Ok(())
    }
}
