//! This module writes SARIF 2.1.0, the format that GitHub code scanning accepts.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Case, Evidence};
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

impl Case {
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
        let suppressions = self.excuse.iter().map(|why| json!({"kind": "external", "justification": why}));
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

impl Evidence {
    pub fn sarif(&self) -> Value {
        let mut rules = indexmap::IndexMap::new();
        let result = |case: &Case| {
            let rule =
                json!({"id": case.rule, "shortDescription": message(case.about), "help": message(case.fix)});
            case.sarif(rules.insert_full(case.rule.clone(), rule).0)
        };
        let results: Vec<Value> = self.cases.iter().map(result).collect();
        let gaps: Vec<Value> =
            self.gaps.iter().map(|gap| json!({"level": "error", "message": message(gap)})).collect();
        let is_undecided = self.cases.iter().any(|case| case.counts && case.severity == Severity::Unknown);
        let driver = json!({"name": "fleetglass", "version": env!("CARGO_PKG_VERSION"), "rules": rules.into_values().collect::<Vec<_>>()});
        json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": driver},
                "automationDetails": {"id": format!("fleetglass-{}/", self.command)},
                "invocations": [{"executionSuccessful": gaps.is_empty() && !is_undecided, "toolExecutionNotifications": gaps}],
                "results": results,
            }],
        })
    }
}
