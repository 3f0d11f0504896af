//! This module lists the cluster and pool attributes that each tool supports. `.ci/tool-attributes.py` derives the table
//! from the provider's schema and Config Connector's CRDs.

use std::sync::LazyLock;

use serde::Deserialize;

use super::ExportFormat;
use crate::drift::{connector, terraform};
use crate::schema::Type;

/// Classifies the value that an attribute takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AttributeKind {
    Flag,
    Number,
    Text,
    List,
    Map,
    /// A manifest's reference to another resource.
    Reference,
    Block,
    Blocks,
}

/// Describes one attribute of a Terraform resource or a Config Connector kind.
#[derive(Debug, Deserialize)]
pub struct Attribute {
    resource: String,
    /// The dotted path, including the enclosing blocks.
    #[serde(rename = "attribute")]
    pub path: String,
    pub kind: AttributeKind,
    pub required: bool,
}

#[expect(clippy::expect_used, reason = "the asset is compiled in, and every export's test loads it")]
static TABLE: LazyLock<Vec<Attribute>> = LazyLock::new(|| {
    let table = include_bytes!("../../../assets/tool-attributes.tsv");
    let mut reader = csv::ReaderBuilder::new().delimiter(b'\t').from_reader(&table[..]);
    reader.deserialize().collect::<Result<_, _>>().expect("the table of attributes is valid")
});

/// Returns the Terraform resource type or the Config Connector kind.
pub fn resource_type(format: ExportFormat, root: Type) -> &'static str {
    match (format, root == Type::POOL) {
        (ExportFormat::Terraform, false) => terraform::CLUSTER,
        (ExportFormat::Terraform, true) => terraform::POOL,
        (ExportFormat::ConfigConnector, false) => connector::CLUSTER,
        (ExportFormat::ConfigConnector, true) => connector::POOL,
    }
}

/// Returns the attributes directly inside `block`, or the top-level ones if `block` is empty.
pub fn attributes_in(resource_type: &str, block: &str) -> Vec<&'static Attribute> {
    TABLE.iter().filter(|one| one.resource == resource_type && one.split().0 == block).collect()
}

impl Attribute {
    fn split(&self) -> (&str, &str) {
        self.path.rsplit_once('.').unwrap_or(("", &self.path))
    }

    pub fn name(&self) -> &str {
        self.split().1
    }
}
