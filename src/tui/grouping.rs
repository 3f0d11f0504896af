//! This module groups a table's rows and the map's tiles.

use std::ops::Range;

use indexmap::IndexMap;

use crate::fleet::Resource;

/// A `Grouping` is the property that resources are grouped by.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Grouping {
    #[default]
    None,
    Environment,
    Project,
    Region,
    Cluster,
    Label(String),
}

/// A `Group` is a named range of consecutive items.
pub struct Group {
    pub name: String,
    pub members: Range<usize>,
}

impl Grouping {
    pub fn next(&self) -> Self {
        match self {
            Self::None => Self::Environment,
            Self::Environment => Self::Project,
            Self::Project => Self::Region,
            Self::Region => Self::Cluster,
            Self::Cluster | Self::Label(_) => Self::None,
        }
    }

    /// Returns the name of a resource's group. `resource` is `None` for a row that has no resource, or whose resource is gone.
    pub fn group_name(&self, resource: Option<&Resource>) -> String {
        let Some(resource) = resource else { return "other".into() };
        let id = &resource.cluster.id;
        match self {
            Self::None => String::new(),
            Self::Environment => resource.environment().to_string(),
            Self::Project => id.project.to_string(),
            Self::Region => id.location.region().to_string(),
            Self::Cluster => format!("{} in {}, {}", id.name, id.project, id.location),
            Self::Label(key) => resource.label(key).map_or(format!("no {key}"), String::from),
        }
    }

    pub fn describe(&self) -> Option<String> {
        Some(match self {
            Self::None => return None,
            Self::Label(key) => format!("by label.{key}"),
            other => format!("by {other:?}").to_lowercase(),
        })
    }
}

/// Reorders the items so that each group's are consecutive. The groups come in the order of their first items.
pub fn group_by<T>(items: Vec<T>, name_of: impl Fn(&T) -> String) -> (Vec<T>, Vec<Group>) {
    let mut by_name = IndexMap::<String, Vec<T>>::new();
    for item in items {
        by_name.entry(name_of(&item)).or_default().push(item);
    }
    let (mut items, mut groups) = (Vec::new(), Vec::new());
    for (name, members) in by_name {
        groups.push(Group { name, members: items.len()..items.len() + members.len() });
        items.extend(members);
    }
    (items, groups)
}
