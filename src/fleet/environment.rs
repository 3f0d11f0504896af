//! This module infers a cluster's environment from common labels and from words in its name.

use super::Cluster;

/// Names a deployment environment. The variants are in the order in which a change should be rolled out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Environment {
    Development,
    Staging,
    /// No label or name gives an environment. The cluster may be production, so it sorts after development and staging.
    Unlabelled,
    Production,
}

impl Environment {
    pub const LABELS: [&str; 4] = ["env", "environment", "stage", "tier"];

    /// Infers the environment from `label`, then from the common `LABELS`, then from the cluster and project names.
    /// If labels or names disagree, the environment closest to production wins.
    pub fn infer(cluster: &Cluster, label: &str) -> Self {
        let by_label = |key: &str| Self::from_name(cluster.label(key)?);
        let by_labels = || Self::LABELS.into_iter().filter_map(by_label).max();
        let by_names = || Self::from_name(&cluster.id.name).max(Self::from_name(cluster.id.project.as_str()));
        by_label(label).or_else(by_labels).or_else(by_names).unwrap_or(Self::Unlabelled)
    }

    /// Returns the environment that a name mentions. If it mentions two, as `prod-test` does, the one closer to production wins.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphabetic()).collect();
        let before = [""].into_iter().chain(words.iter().copied());
        before.zip(&words).filter_map(|(before, word)| Self::from_word(before, word)).max()
    }

    fn from_word(before: &str, word: &str) -> Option<Self> {
        Some(match word {
            "dev" | "devel" | "develop" | "development" | "sandbox" | "sbx" | "playground" | "test"
            | "testing" | "tst" => Self::Development,
            "staging" | "stage" | "stg" | "qa" | "uat" | "preprod" | "preproduction" | "nonprod" => {
                Self::Staging
            }
            "prod" | "prd" | "production" if matches!(before, "pre" | "non") => Self::Staging,
            "prod" | "prd" | "production" | "live" => Self::Production,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Environment::{self, *};

    #[test]
    fn only_whole_words_count_and_the_later_environment_wins() {
        let cases = [
            ("shop-dev2", Some(Development)),
            ("Staging_EU", Some(Staging)),
            ("pre-prod", Some(Staging)),
            ("acme-non-prod-1", Some(Staging)),
            ("prod-test", Some(Production)),
            ("product-devices", None),
            ("latest", None),
        ];
        for (name, expected) in cases {
            assert_eq!(Environment::from_name(name), expected, "{name}");
        }
    }
}
