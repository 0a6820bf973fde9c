//! The rows of a finished job.
//!
//! They are read raw: `gcp-bigquery-client` cannot put `formatOptions` in a URL, nor decode a
//! schema with a RANGE column.

use serde::Deserialize;
use serde_json::Value;

use super::{Client, JobRef, endpoint::segment, method, resources::Page, transport::Request};
use crate::warehouse::{Error, ErrorKind, Result, Row};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Results {
    job_complete: Option<bool>,
    total_rows: Option<String>,
    #[serde(default)]
    schema: Value,
    rows: Option<Vec<Cells>>,
    page_token: Option<String>,
}

#[derive(Deserialize)]
struct Cells {
    f: Vec<Cell>,
}

/// Takes any JSON, so that no decoding error can quote a value.
#[derive(Deserialize)]
struct Cell {
    #[serde(default)]
    v: Value,
}

impl Page for Results {
    fn next_token(&self) -> Option<&str> {
        self.page_token.as_deref()
    }
}

impl Client {
    pub async fn rows(&self, job: &JobRef) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.each_row(job, |row| rows.push(row)).await.map(|()| rows)
    }

    /// Hands over every row of a finished job, holding one page at a time. Fewer than BigQuery counts is an error.
    pub(super) async fn each_row(&self, job: &JobRef, mut take: impl FnMut(Row)) -> Result<()> {
        let path = format!("/projects/{}/queries/{}", segment(&job.project), segment(&job.id));
        let request = Request::new(&method::JOBS_RESULTS, &job.id, path)
            .with("location", job.location.as_deref())
            .with("formatOptions.useInt64Timestamp", "true");
        let (mut seen, mut total, mut complete) = (0, None, true);
        let mut timestamps: Vec<bool> = Vec::new();
        self.each_page(&request, |page: Results| {
            complete &= page.job_complete == Some(true);
            total = page.total_rows.and_then(|digits| digits.parse::<usize>().ok()).or(total);
            if let Some(fields) = page.schema["fields"].as_array() {
                timestamps = fields.iter().map(|field| field["type"] == "TIMESTAMP").collect();
            }
            let row = |cells: Cells| -> Row {
                let typed = cells.f.into_iter().enumerate();
                typed.map(|(at, cell)| spell(cell.v, timestamps.get(at) == Some(&true))).collect()
            };
            seen += page.rows.as_ref().map_or(0, Vec::len);
            page.rows.into_iter().flatten().map(row).for_each(&mut take);
        })
        .await?;
        if !complete || total.is_some_and(|total| seen < total) {
            return Err(Error::new(ErrorKind::Unreachable, format!("job {job}: its results came incomplete")));
        }
        Ok(())
    }
}

/// A scalar as it came, an array or a struct as its JSON.
fn spell(value: Value, timestamp: bool) -> Option<String> {
    match value {
        Value::Null => None,
        // A server that ignores `useInt64Timestamp` sends seconds as a float.
        Value::String(text) if timestamp && text.contains(['.', 'E', 'e']) => {
            Some(text.parse::<f64>().map_or(text, |seconds| format!("{:.0}", seconds * 1e6)))
        }
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_is_microseconds_however_it_came() {
        for sent in ["1700000000500000", "1700000000.5", "1.7000000005E9"] {
            assert_eq!(spell(sent.into(), true).as_deref(), Some("1700000000500000"));
        }
        assert_eq!(spell("1.5".into(), false).as_deref(), Some("1.5"));
    }
}
