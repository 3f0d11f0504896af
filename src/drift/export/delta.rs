//! This module diffs two sets of attributes, and formats the result as HCL or YAML lines to merge in.

use serde_json::{Value, json};

use super::gather::{Block, Item};
use super::{hcl, manifest};

/// Lists the edits that turn one block into another, by attribute name.
pub struct Delta(pub Vec<(&'static str, Edit)>);

/// Describes the change to one attribute or nested block.
pub enum Edit {
    Set(Item),
    Within(Delta),
    Remove,
}

pub fn find<'a>(block: &'a Block, name: &str) -> Option<&'a Item> {
    block.iter().find(|(own, _)| *own == name).map(|(_, item)| item)
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| if line.is_empty() { line } else { format!("  {line}") })
}

fn yaml(name: &str, value: &Value) -> Vec<String> {
    serde_saphyr::to_string(&json!({name: value})).unwrap_or_default().lines().map(String::from).collect()
}

impl Delta {
    pub fn between(before: &Block, after: &Block) -> Self {
        let set = after.iter().filter_map(|(name, item)| match (find(before, name), item) {
            (Some(earlier), _) if earlier == item => None,
            (Some(Item::Block(earlier)), Item::Block(inner)) => {
                Some((*name, Edit::Within(Self::between(earlier, inner))))
            }
            _ => Some((*name, Edit::Set(item.clone()))),
        });
        let removed = before.iter().filter(|(name, _)| find(after, name).is_none());
        Self(set.chain(removed.map(|(name, _)| (*name, Edit::Remove))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns true if an attribute with this name is set at any depth.
    pub fn sets(&self, attribute: &str) -> bool {
        self.0.iter().any(|(name, edit)| match edit {
            Edit::Set(_) => *name == attribute,
            Edit::Within(inner) => inner.sets(attribute),
            Edit::Remove => false,
        })
    }

    pub fn as_hcl(&self) -> Vec<String> {
        let block = |name: &str, inner: &Block| {
            hcl::block(name, inner, "").lines().map(String::from).collect::<Vec<_>>()
        };
        let lines = |(name, edit): &(&str, Edit)| match edit {
            Edit::Set(Item::Value(value) | Item::Reference(value)) => {
                vec![format!("{name} = {}", hcl::expression(value))]
            }
            Edit::Set(Item::Expression(code)) => vec![format!("{name} = {code}")],
            Edit::Set(Item::Block(inner)) => block(name, inner),
            Edit::Set(Item::Blocks(all)) => {
                let blocks = all.iter().flat_map(|inner| block(name, inner));
                [format!("# remove {name}, and put in its place:")].into_iter().chain(blocks).collect()
            }
            Edit::Within(inner) => [format!("{name} {{")]
                .into_iter()
                .chain(indented(inner.as_hcl()))
                .chain(["}".into()])
                .collect(),
            Edit::Remove => vec![format!("# remove {name}")],
        };
        self.0.iter().flat_map(lines).collect()
    }

    pub fn as_yaml(&self) -> Vec<String> {
        let lines = |(name, edit): &(&str, Edit)| match edit {
            Edit::Set(item) => yaml(name, &manifest::value(item.clone())),
            Edit::Within(inner) => {
                [format!("{name}:")].into_iter().chain(indented(inner.as_yaml())).collect()
            }
            Edit::Remove => vec![format!("# remove {name}")],
        };
        self.0.iter().flat_map(lines).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifests_lines_keep_as_text_what_yaml_would_take_for_something_else() {
        let config =
            |labels, tags| vec![("nodeConfig", Item::Block(vec![("labels", labels), ("tags", tags)]))];
        let mut before = config(Item::Value(json!({})), Item::Value(json!([])));
        before.push(("version", Item::Value(json!("1.35"))));
        let labels = json!({"no": "y", "on": "off", "release": "1.10"});
        let after = config(Item::Value(labels.clone()), Item::Value(json!(["null"])));
        let lines = Delta::between(&before, &after).as_yaml().join("\n");
        let read: Value = serde_saphyr::from_str(&lines).unwrap();
        assert_eq!(read, json!({"nodeConfig": {"labels": labels, "tags": ["null"]}}));
        for quoted in [r#""no": "y""#, r#""on": "off""#, r#""1.10""#, "# remove version"] {
            assert!(lines.contains(quoted), "{lines}");
        }
    }
}
