//! The filter language: words, flags and comparisons, all of which must hold.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use serde_json::Value;
use wildmatch::WildMatch;

use super::catalogue::{self, Setting};
use super::{Kind, NotAVersion, Project, Resource, ResourceId, Snapshot, Version, VersionPrefix, plain};
use crate::schema::Type;
use crate::text::{self, Suggestion};

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Filter {
    source: String,
    /// The source with each saved filter in it spelt out.
    full: String,
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq)]
struct Term {
    negated: bool,
    test: Test,
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    Word(String),
    /// With `=`, any of the values will do.
    Compare {
        field: Field,
        accepts: &'static [Ordering],
        values: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
enum Field {
    Fact(&'static str),
    Label(String),
    Setting { setting: &'static Setting, of_pool: bool },
    Path(String),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FilterError {
    #[error("a quote is not closed")]
    OpenQuote,
    #[error("{word:?} is not a term: expected FIELD=VALUE, with =, !=, <, <=, > or >=")]
    NotATerm { word: String },
    #[error(transparent)]
    Version(#[from] NotAVersion),
    #[error("{field} can't be ordered by {value:?}: expected a number, a size, a duration or a version")]
    NoOrder { field: String, value: String },
    #[error("No cluster or pool has a field {path}.{}", field_hint(.path, .suggestion))]
    NoSuchField { path: String, suggestion: Suggestion },
    #[error(
        "{} is never {value:?}: it is {} or {}.",
        .setting.alias, .setting.kind.show(&true.into()), .setting.kind.show(&false.into())
    )]
    NeitherOnNorOff { setting: &'static Setting, value: String },
    #[error("These rows have no field {name}. They have: {}.", .known.join(", "))]
    NoSuchColumn { name: String, known: Vec<String> },
    #[error(
        "{field} is known only with --workloads, to the dashboard, `get pools`, `get clusters` and `check`."
    )]
    NeedsWorkloads { field: &'static str },
    #[error("A saved filter can't be negated: !{word}.")]
    SavedNegated { word: String },
    #[error("No saved filter {word} can be used here.")]
    NoneSaved { word: String },
    #[error("There is no saved filter {word}. There are: @{}.", .saved.join(", @"))]
    NotSaved { word: String, saved: Vec<String> },
}

fn field_hint(path: &str, suggestion: &Suggestion) -> String {
    if suggestion.is_empty() && !path.contains('.') {
        format!(" For a label, write label.{path}.")
    } else {
        suggestion.to_string()
    }
}

const EQUAL: &[Ordering] = &[Ordering::Equal];

/// Words that stand for a comparison.
const FLAGS: [(&str, &str); 7] = [
    ("autopilot", "mode=autopilot"),
    ("standard", "mode=standard"),
    ("stale", "stale=true"),
    ("sandboxed", "sandbox=*"),
    ("autoscaled", "autoscaling=true"),
    ("skewed", "skew>0"),
    ("broken", "status=error,degraded,running_with_error"),
];

impl FromStr for Filter {
    type Err = FilterError;

    fn from_str(source: &str) -> Result<Self, FilterError> {
        let words = shlex::split(source).ok_or(FilterError::OpenQuote)?;
        // `nodes > 3` is one term, however it is spaced.
        let mut joined: Vec<String> = Vec::new();
        let mut wants_value = false;
        for word in words {
            let is_operator = ["=", "==", "!=", "<", "<=", ">", ">="].contains(&&*word);
            match joined.last_mut() {
                Some(last) if wants_value || is_operator => last.push_str(&word),
                _ => joined.push(word),
            }
            wants_value = is_operator;
        }
        let terms = joined.iter().map(|word| Term::parse(word)).collect::<Result<_, _>>()?;
        Ok(Self { source: source.trim().into(), full: source.trim().into(), terms })
    }
}

impl TryFrom<String> for Filter {
    type Error = FilterError;

    fn try_from(source: String) -> Result<Self, FilterError> {
        source.parse()
    }
}

/// A comparison that does not hold for a resource.
pub struct Unmet {
    pub path: String,
    /// Such as `closed` or `>=4096`.
    pub wanted: String,
    /// `None` when it is unknown.
    pub actual: Option<String>,
    /// A value that would satisfy it.
    pub would_do: Option<String>,
}

impl Filter {
    pub fn only_compares(&self) -> bool {
        !self.is_empty() && self.terms.iter().all(|term| matches!(term.test, Test::Compare { .. }))
    }

    pub fn unmet(&self, resource: &Resource) -> Vec<Unmet> {
        let unmet = |term: &Term| {
            let Test::Compare { field, accepts, values } = &term.test else { return None };
            let signs = accepts.iter().map(|order| {
                ["<", if accepts.len() > 1 { "=" } else { "" }, ">"][(*order as i8 + 1) as usize]
            });
            let is_plain = !term.negated && accepts.contains(&Ordering::Equal) && !values[0].contains('*');
            Some(Unmet {
                path: field.path(resource),
                wanted: format!(
                    "{}{}{}",
                    if term.negated { "not " } else { "" },
                    text::join(signs, ""),
                    values.join(",")
                ),
                actual: field.read(resource).map(|mut actual| {
                    actual.truncate(if matches!(field, Field::Setting { .. }) { 1 } else { actual.len() });
                    actual.join(",")
                }),
                would_do: is_plain.then(|| values[0].clone()),
            })
        };
        self.terms
            .iter()
            .filter(|term| term.test.holds(resource) != Some(!term.negated))
            .filter_map(unmet)
            .collect()
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    pub fn and(self, other: Self) -> Self {
        let source = format!("{} {}", self.source, other.source).trim().to_owned();
        Self {
            source,
            full: format!("{} {}", self.full, other.full).trim().into(),
            terms: [self.terms, other.terms].concat(),
        }
    }

    /// Puts the terms of a saved filter in the place of each `@name`.
    pub fn expand(self, saved: &BTreeMap<String, Self>) -> Result<Self, FilterError> {
        let find = |word: &str| saved.get(&word.strip_prefix('@')?.to_lowercase());
        let full =
            text::join(self.full.split(' ').map(|word| find(word).map_or(word, |filter| &filter.full)), " ");
        let mut terms = Vec::new();
        for term in self.terms {
            let word = match &term.test {
                Test::Word(word) if word.starts_with('@') => word.clone(),
                _ => {
                    terms.push(term);
                    continue;
                }
            };
            match find(&word) {
                Some(_) if term.negated => return Err(FilterError::SavedNegated { word }),
                Some(filter) => terms.extend(filter.terms.iter().cloned()),
                None if saved.is_empty() => return Err(FilterError::NoneSaved { word }),
                None => return Err(FilterError::NotSaved { word, saved: saved.keys().cloned().collect() }),
            }
        }
        Ok(Self { full, terms, ..self })
    }

    /// The same filter, written without any saved one.
    pub fn spelt_out(&self) -> Self {
        Self { source: self.full.clone(), ..self.clone() }
    }

    /// Whether it has more than words.
    pub fn compares(&self) -> bool {
        self.terms.iter().any(|term| matches!(term.test, Test::Compare { .. }))
    }

    /// The first of its fields that only a look inside clusters gives.
    pub fn workload_field(&self) -> Option<&'static str> {
        self.terms.iter().find_map(Term::workload_field)
    }

    /// Only its comparisons. A word may be about a row, and not about its resource.
    pub fn without_words(&self) -> Self {
        let mut rest = self.clone();
        rest.terms.retain(|term| !matches!(term.test, Test::Word(_)));
        rest
    }

    pub fn uses(&self, name: &str) -> bool {
        self.terms
            .iter()
            .any(|term| matches!(&term.test, Test::Compare { field, .. } if field.name() == name))
    }

    /// Whether a resource could match, once its cluster has been looked into.
    pub fn may_match(&self, resource: &Resource) -> bool {
        let may_change = |term: &&Term| {
            matches!(
                &term.test,
                Test::Compare { field: Field::Fact("readonly_port" | "config_connector" | "nodes"), .. }
            ) || term.workload_field().is_some()
        };
        self.terms.iter().filter(|term| !may_change(term)).all(|term| term.passes(resource))
    }

    /// For a row that is no cluster or pool, such as a Pod. A word is looked for in all its fields.
    pub fn matches_fields(&self, fields: &[(&str, Value)]) -> bool {
        let holds = |test: &Test| match test {
            Test::Word(word) => {
                let texts = fields.iter().filter(|(_, value)| value.is_string() || value.is_array());
                Some(texts.into_iter().any(|(_, value)| plain(value).to_lowercase().contains(word)))
            }
            Test::Compare { field, .. } => {
                let (_, value) =
                    fields.iter().find(|(key, value)| *key == field.name() && !value.is_null())?;
                let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                Some(values.iter().any(|value| test.accepts(&plain(value))))
            }
        };
        self.terms.iter().all(|term| holds(&term.test) == Some(!term.negated))
    }

    pub fn check_fields(&self, known: Vec<String>) -> Result<(), FilterError> {
        let mut names = self.terms.iter().filter_map(|term| match &term.test {
            Test::Compare { field, .. } => Some(field.name()),
            Test::Word(_) => None,
        });
        match names.find(|name| !known.iter().any(|key| key == name)) {
            Some(name) => Err(FilterError::NoSuchColumn { name: name.into(), known }),
            None => Ok(()),
        }
    }

    /// Whether nothing in a project can match, whatever it holds.
    pub fn rules_out_project(&self, project: &super::ProjectId) -> bool {
        self.terms.iter().any(|term| match &term.test {
            Test::Compare { field: Field::Fact("project"), accepts, values } if *accepts == EQUAL => {
                values.iter().any(|wanted| compare(Kind::Text, project.as_str(), wanted).is_some())
                    == term.negated
            }
            _ => false,
        })
    }

    /// The values of which a label must have one.
    pub fn required_label(&self, key: &str) -> Option<&[String]> {
        self.terms.iter().filter(|term| !term.negated).find_map(|term| match &term.test {
            Test::Compare { field: Field::Label(own), accepts, values }
                if own == key && *accepts == EQUAL =>
            {
                Some(&values[..])
            }
            _ => None,
        })
    }

    /// By its id and state, or by anything in it.
    pub fn matches_project(&self, project: &Arc<Project>) -> bool {
        self.matches_target(&Snapshot::default(), None, &format!("{} {}", project.id, project.state()))
            || project.resources().any(|resource| self.matches(&resource))
    }

    /// A pool answers for its cluster's fields too, and a cluster passes a test that any of its pools passes.
    pub fn matches(&self, resource: &Resource) -> bool {
        self.terms.iter().all(|term| term.passes(resource))
    }

    /// For a row that is about a resource, which may be gone, and has `words` of its own.
    pub fn matches_target(&self, snapshot: &Snapshot, target: Option<&ResourceId>, words: &str) -> bool {
        if self.is_empty() {
            return true;
        }
        let resource = target.and_then(|id| snapshot.get(id));
        let words = format!("{words} {}", text::join(target, "")).to_lowercase();
        self.terms.iter().all(|term| {
            let on_resource = resource.as_ref().and_then(|resource| term.test.holds(resource));
            match &term.test {
                Test::Word(word) => (words.contains(word) || on_resource == Some(true)) != term.negated,
                Test::Compare { .. } => on_resource.is_some_and(|holds| holds != term.negated),
            }
        })
    }

    /// Refuses a field that neither the API's schema nor any resource has, since it is surely a typo.
    pub fn check(&self, snapshot: &Snapshot) -> Result<(), FilterError> {
        for term in &self.terms {
            term.test.check_values()?;
            let Test::Compare { field: Field::Path(path), .. } = &term.test else { continue };
            let in_schema = [Type::POOL, Type::CLUSTER].iter().any(|root| root.at(path).is_some());
            if !in_schema && !snapshot.resources().any(|resource| !resource.document().all(path).is_empty()) {
                let settings =
                    catalogue::POOL.iter().chain(catalogue::CLUSTER).flat_map(|s| [s.alias, s.path]);
                let suggestion = Suggestion::new(path, Resource::fact_names().chain(settings));
                return Err(FilterError::NoSuchField { path: path.clone(), suggestion });
            }
        }
        Ok(())
    }
}

impl Term {
    /// What is unknown passes neither a test nor its negation.
    fn passes(&self, resource: &Resource) -> bool {
        self.test.holds(resource) == Some(!self.negated)
    }

    fn workload_field(&self) -> Option<&'static str> {
        match self.test {
            Test::Compare { field: Field::Fact(name), .. } if Resource::is_workload_fact(name) => Some(name),
            _ => None,
        }
    }

    fn parse(word: &str) -> Result<Self, FilterError> {
        let (negated, word) = word.strip_prefix('!').map_or((false, word), |rest| (true, rest));
        let word = FLAGS
            .iter()
            .find(|(flag, _)| word.eq_ignore_ascii_case(flag))
            .map_or(word, |(_, meaning)| meaning);
        let Some(at) = word.find(['=', '<', '>', '!']) else {
            // A lone `!` is half typed, and excludes nothing yet.
            return Ok(Self { negated: negated && !word.is_empty(), test: Test::Word(word.to_lowercase()) });
        };
        let (name, rest) = word.split_at(at);
        let operators: [(&str, &[Ordering], bool); 7] = [
            ("!=", EQUAL, true),
            ("==", EQUAL, false),
            ("<=", &[Ordering::Less, Ordering::Equal], false),
            (">=", &[Ordering::Greater, Ordering::Equal], false),
            ("=", EQUAL, false),
            ("<", &[Ordering::Less], false),
            (">", &[Ordering::Greater], false),
        ];
        let found = operators
            .iter()
            .find_map(|(sign, accepts, flips)| Some((rest.strip_prefix(sign)?, *accepts, *flips)));
        let Some((value, accepts, flips)) = found.filter(|(value, ..)| !name.is_empty() && !value.is_empty())
        else {
            return Err(FilterError::NotATerm { word: word.into() });
        };
        let field = Field::named(name);
        let values: Vec<String> = value.split(',').map(str::to_owned).collect();
        for value in &values {
            if field == Field::Fact("version") && !value.contains('*') {
                value.parse::<VersionPrefix>()?;
            } else if accepts != EQUAL
                && field.kind().magnitude(value).is_none()
                && value.parse::<VersionPrefix>().is_err()
            {
                return Err(FilterError::NoOrder { field: name.into(), value: value.clone() });
            }
        }
        Ok(Self { negated: negated != flips, test: Test::Compare { field, accepts, values } })
    }
}

impl Field {
    fn named(name: &str) -> Self {
        let setting = |settings, of_pool| {
            catalogue::find(settings, name).map(|setting| Self::Setting { setting, of_pool })
        };
        if let Some(key) = name.strip_prefix("label.").or(name.strip_prefix("labels.")) {
            Self::Label(key.into())
        } else if let Some(fact) =
            Resource::fact_names().find(|fact| *fact == name.to_lowercase().replace('-', "_"))
        {
            Self::Fact(fact)
        } else {
            setting(catalogue::POOL, true)
                .or(setting(catalogue::CLUSTER, false))
                .unwrap_or(Self::Path(name.into()))
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Fact(name) => name,
            Self::Label(name) | Self::Path(name) => name,
            Self::Setting { setting, .. } => setting.alias,
        }
    }

    /// Its API path, where it has one.
    fn path(&self, resource: &Resource) -> String {
        match self {
            Self::Fact(name) => {
                catalogue::find(resource.settings(), name).map_or(*name, |setting| setting.path).into()
            }
            Self::Label(key) => {
                format!("{}.{key}", if resource.pool.is_some() { "config.labels" } else { "resourceLabels" })
            }
            Self::Setting { setting, .. } => setting.path.into(),
            Self::Path(path) => path.clone(),
        }
    }

    fn kind(&self) -> Kind {
        match self {
            Self::Setting { setting, .. } => setting.kind,
            _ => Kind::Text,
        }
    }

    /// The field's values on a resource, with `""` for absent. `None` when they can't be known.
    fn read(&self, resource: &Resource) -> Option<Vec<String>> {
        let from_pools = || Some(resource.pools().filter_map(|pool| self.read(&pool)).flatten().collect());
        let is_cluster = resource.pool.is_none();
        let values = match self {
            Self::Fact(name) if is_cluster && Resource::is_pool_fact(name) => return from_pools(),
            Self::Setting { of_pool: true, .. } if is_cluster => return from_pools(),
            Self::Fact(name) => match resource.fact(name) {
                Value::Null if ["nodes", "version", "status", "skew"].contains(name) => return None,
                Value::Null if Resource::is_workload_fact(name) => return None,
                Value::Array(items) => items.iter().map(plain).collect(),
                value => vec![plain(&value)],
            },
            Self::Label(key) => vec![resource.label(key).unwrap_or_default().to_owned()],
            Self::Setting { setting, of_pool } => {
                let document = if *of_pool { resource.document() } else { &resource.cluster.document };
                let shown = setting.read(document);
                // The API's own spelling counts too: the port is `true` as well as `open`.
                shown
                    .split(',')
                    .map(str::to_owned)
                    .chain(document.get(setting.path).as_ref().map(plain))
                    .collect()
            }
            Self::Path(path) => {
                let mut found = resource.document().all(path);
                match &resource.pool {
                    _ if !found.is_empty() => {}
                    Some(_) if Type::POOL.at(path).is_some() => {}
                    Some(_) => found = resource.cluster.document.all(path),
                    None if Type::CLUSTER.at(path).is_some() => {}
                    None => {
                        found =
                            resource.cluster.pools.iter().flat_map(|pool| pool.document.all(path)).collect()
                    }
                }
                let zero = match Type::POOL.at(path).or(Type::CLUSTER.at(path)) {
                    Some(Type("bool")) => "false",
                    Some(Type("int32" | "int64" | "float")) => "0",
                    _ => "",
                };
                if found.is_empty() { vec![zero.into()] } else { found.iter().map(plain).collect() }
            }
        };
        Some(values)
    }
}

impl Test {
    /// Refuses a value that a two-way setting can't have: with `!=`, it would hold for everything.
    fn check_values(&self) -> Result<(), FilterError> {
        let Self::Compare { field, values, .. } = self else { return Ok(()) };
        let setting = match field {
            Field::Setting { setting, .. } => Some(*setting),
            Field::Fact(name) => catalogue::find(catalogue::POOL, name),
            _ => None,
        };
        let is_switch =
            |setting: &&Setting| setting.kind.parse("true").is_ok() && setting.kind.parse("x").is_err();
        let Some(setting) = setting.filter(is_switch) else { return Ok(()) };
        let is_special = |value: &str| {
            value.contains('*') || ["unset", "none", "default"].contains(&&*value.to_lowercase())
        };
        match values.iter().find(|value| !is_special(value) && setting.kind.parse(value).is_err()) {
            Some(value) => Err(FilterError::NeitherOnNorOff { setting, value: value.clone() }),
            None => Ok(()),
        }
    }

    fn holds(&self, resource: &Resource) -> Option<bool> {
        match self {
            Self::Word(word) => {
                let id = resource.id();
                let names = [&*id.cluster.name, id.name()];
                Some(
                    id.to_string().to_lowercase().contains(word)
                        || names.iter().any(|name| is_abbreviation(word, name)),
                )
            }
            Self::Compare { field, .. } => {
                Some(field.read(resource)?.iter().any(|actual| self.accepts(actual)))
            }
        }
    }

    fn accepts(&self, actual: &str) -> bool {
        let Self::Compare { field, accepts, values } = self else { return false };
        values
            .iter()
            .any(|wanted| compare(field.kind(), actual, wanted).is_some_and(|o| accepts.contains(&o)))
    }
}

/// Whether the letters of `word` occur in order in `name`, from the start of one of its words.
fn is_abbreviation(word: &str, name: &str) -> bool {
    let starts = [0].into_iter().chain(name.match_indices('-').map(|(at, _)| at + 1));
    starts.map(|at| &name[at..]).filter(|tail| tail.chars().next() == word.chars().next()).any(|tail| {
        let mut letters = tail.chars();
        word.chars().all(|wanted| letters.any(|letter| letter == wanted))
    })
}

fn compare(kind: Kind, actual: &str, wanted: &str) -> Option<Ordering> {
    if actual.is_empty() {
        return ["none", "null", "unset"].contains(&&*wanted.to_lowercase()).then_some(Ordering::Equal);
    }
    if let (Ok(version), Ok(prefix)) = (actual.parse::<Version>(), wanted.parse::<VersionPrefix>()) {
        return Some(prefix.locate(version));
    }
    if let Some((actual, wanted)) = kind.magnitude(actual).zip(kind.magnitude(wanted)) {
        return actual.partial_cmp(&wanted);
    }
    WildMatch::new_case_insensitive(wanted).matches(actual).then_some(Ordering::Equal)
}

#[cfg(test)]
mod tests {
    use crate::testing::demo_snapshot;

    use super::*;

    fn select(resources: impl Iterator<Item = Resource>, filter: &str) -> Vec<String> {
        let filter: Filter = filter.parse().unwrap();
        resources.filter(|resource| filter.matches(resource)).map(|resource| resource.id().short()).collect()
    }

    #[tokio::test]
    async fn terms_select_pools_by_fact_label_setting_and_path() {
        let fleet = demo_snapshot().await;
        for (filter, expected) in [
            ("sandbox=gvisor label.env=prod", &["checkout-eu/untrusted"][..]),
            ("version<1.34 label.env=prod !autopilot", &["checkout-eu/untrusted"]),
            ("chkeu web", &["checkout-eu/web"]),
            ("checkout-eu !web !untrusted nodes > 3", &["checkout-eu/payments"]),
            ("checkout-eu pids-limit>=4096", &["checkout-eu/web", "checkout-eu/payments"]),
            ("checkout-eu config.taints.key=sandbox.*", &["checkout-eu/untrusted"]),
            ("checkout-eu readonly_port=open,unset", &["checkout-eu/untrusted"]),
            ("checkout-eu sandbox!=none", &["checkout-eu/untrusted"]),
            ("checkout-eu cpu-quota-period=0.1s system", &["checkout-eu/system"]),
            ("checkout-eu addonsConfig.configConnectorConfig.enabled=true web", &["checkout-eu/web"]),
        ] {
            assert_eq!(select(fleet.pools(), filter), expected, "{filter}");
        }
    }

    #[tokio::test]
    async fn a_cluster_passes_when_any_of_its_pools_does() {
        let fleet = demo_snapshot().await;
        assert_eq!(select(fleet.clusters(), "sandbox=gvisor label.env=prod"), ["checkout-eu"]);
    }

    #[tokio::test]
    async fn an_unknown_size_is_neither_small_nor_not_small() {
        let fleet = demo_snapshot().await;
        assert!(!select(fleet.pools(), "autopilot").is_empty());
        assert!(select(fleet.pools(), "autopilot nodes<1").is_empty());
        assert!(select(fleet.pools(), "autopilot !nodes<1").is_empty());
    }

    #[tokio::test]
    async fn mistakes_are_named() {
        let fleet = demo_snapshot().await;
        let error = |text: &str| {
            text.parse::<Filter>().and_then(|filter| filter.check(&fleet)).unwrap_err().to_string()
        };
        assert_eq!(error("verison<1.35"), "No cluster or pool has a field verison. Did you mean version?");
        assert!(error("version<new").contains("is not a version"));
        assert!(error("nodes>many").contains("can't be ordered"));
        assert!(error("nodes=").contains("expected FIELD=VALUE"));
    }
}
