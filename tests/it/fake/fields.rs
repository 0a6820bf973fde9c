//! Partial responses: <https://docs.cloud.google.com/bigquery/docs/api-performance#partial-response>.

use std::collections::HashMap;

use serde_json::Value;

use super::select::split_commas;

/// The `fields` parameter. An empty mask keeps everything.
#[derive(Default)]
pub struct Mask(HashMap<String, Mask>);

impl Mask {
    pub fn parse(text: &str) -> Self {
        let mut mask = Self::default();
        mask.add(text);
        mask
    }

    fn add(&mut self, text: &str) {
        for item in split_commas(text) {
            let (name, rest) = item.split_at(item.find(['/', '(']).unwrap_or(item.len()));
            let inner = rest.strip_prefix('/').or_else(|| rest.strip_prefix('(')?.strip_suffix(')'));
            self.0.entry(name.to_owned()).or_default().add(inner.unwrap_or_default());
        }
    }

    pub fn apply(&self, value: &mut Value) {
        match value {
            _ if self.0.is_empty() => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Value::Object(members) => members
                .retain(|key, member| self.0.get(key).or(self.0.get("*")).inspect(|mask| mask.apply(member)).is_some()),
            _ => {}
        }
    }
}
