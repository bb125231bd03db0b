//! A state in PostgreSQL, in the words of Terraform's `pg` backend.

use crate::policy::syntax::{Field, Record, Secret};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PgSource {
    pub conn_str: Secret,
    pub schema: String,
    pub table: String,
    pub workspace: String,
}

impl PgSource {
    pub(super) fn read(record: &mut Record) -> Option<Self> {
        let conn_str = record.required("conn_str", Secret::read);
        let schema = record.optional("schema_name", Field::text);
        let table = record.optional("table_name", Field::text);
        let workspace = super::workspace(record);
        super::pasted::PG.settle(record);
        Some(Self {
            conn_str: conn_str?,
            schema: schema.unwrap_or("terraform_remote_state".into()),
            table: table.unwrap_or("states".into()),
            workspace: workspace.unwrap_or("default".into()),
        })
    }

    /// The server is left out, since only the secret names it.
    pub fn location(&self) -> String {
        format!("pg:{}.{}/{}", self.schema, self.table, self.workspace)
    }
}
