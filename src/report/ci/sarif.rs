//! This module writes SARIF 2.1.0, the format that GitHub code scanning accepts.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{CiReport, CiResult};
use crate::checks::Severity;

/// Converts a path to a URI reference with no scheme. Code scanning rejects the whole report if one URI has an unknown scheme.
fn uri(path: &str) -> String {
    let part = |part: &str| {
        url::form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>().replace('+', "%20")
    };
    let path = path.trim_start_matches("gs://").trim_start_matches("./");
    crate::text::join(path.split(['/', '\\']).map(part), "/")
}

/// Builds a SARIF message. It escapes brackets, which would make a link, and braces, which would make a placeholder.
fn message(text: &str) -> Value {
    let text = crate::text::printable(text).replace('[', "\\[").replace(']', "\\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

impl CiResult {
    fn sarif(&self, rule_index: usize) -> Value {
        let (kind, level) = match self.severity {
            Severity::Critical => ("fail", "error"),
            Severity::Warning => ("fail", "warning"),
            Severity::Info => ("fail", "note"),
            Severity::Unknown => ("open", "none"),
        };
        // Code scanning drops a result that has no file, so the resource id is the fallback.
        let file = json!({"artifactLocation": {"uri": uri(self.file.as_ref().unwrap_or(&self.resource))}, "region": {"startLine": 1}});
        let identity = Sha256::digest(format!("{} {}", self.resource, self.name()));
        let suppressions =
            self.suppression_reason.iter().map(|why| json!({"kind": "external", "justification": why}));
        json!({
            "ruleId": self.rule, "ruleIndex": rule_index, "kind": kind, "level": level,
            "message": message(&format!("{}: {}", self.resource, self.message)),
            "locations": [{"physicalLocation": file, "logicalLocations": [{"fullyQualifiedName": self.resource, "kind": "resource"}]}],
            "partialFingerprints": {"fleetglass/v1": format!("{identity:x}")},
            "suppressions": suppressions.collect::<Vec<_>>(),
            "properties": {"field": self.field, "owner": self.amendment},
        })
    }
}

impl CiReport {
    pub fn sarif(&self) -> Value {
        let mut rules = indexmap::IndexMap::new();
        let result = |ci_result: &CiResult| {
            let rule = json!({"id": ci_result.rule, "shortDescription": message(ci_result.description), "help": message(ci_result.fix)});
            ci_result.sarif(rules.insert_full(ci_result.rule.clone(), rule).0)
        };
        let results: Vec<Value> = self.cases.iter().map(result).collect();
        let gaps: Vec<Value> =
            self.gaps.iter().map(|gap| json!({"level": "error", "message": message(gap)})).collect();
        let is_inconclusive = self
            .cases
            .iter()
            .any(|ci_result| ci_result.affects_exit_code && ci_result.severity == Severity::Unknown);
        let driver = json!({"name": "fleetglass", "version": env!("CARGO_PKG_VERSION"), "rules": rules.into_values().collect::<Vec<_>>()});
        json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": driver},
                "automationDetails": {"id": format!("fleetglass-{}/", self.command)},
                "invocations": [{"executionSuccessful": gaps.is_empty() && !is_inconclusive, "toolExecutionNotifications": gaps}],
                "results": results,
            }],
        })
    }
}
