//! Why something could not be read or written, and what to do about it.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    ApiOff,
    Permission,
    QuotaProject,
    Billing,
    ServicePerimeter,
    RateLimit,
    Login,
    NotFound,
    /// Another operation holds the cluster or pool.
    Conflict,
    StaleEtag,
    /// Any other refusal of the request itself.
    Refused,
    /// A route in the config leads to another cluster, or can't be shown to lead to this one.
    WrongCluster,
    /// No connection was made.
    Unreachable,
    /// The request may have arrived, but no usable answer came back.
    NoAnswer,
    /// A whole answer that can't be understood.
    Undecodable,
    /// An answer with parts left out.
    Incomplete,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", format!("{message} {remedy}").trim_end())]
pub struct Problem {
    pub cause: Cause,
    pub message: String,
    pub remedy: String,
}

impl Problem {
    pub fn new(cause: Cause, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause, message: message.into(), remedy: remedy.into() }
    }

    /// A list that GKE answered without hearing from some zones.
    pub fn missing_zones(what: &str, zones: &[String]) -> Option<Self> {
        let message = format!("The list of {what} leaves out {}, which did not answer.", zones.join(", "));
        (!zones.is_empty()).then(|| Self::new(Cause::Incomplete, message, "What is there may still exist."))
    }

    /// For a sentence that supplies its own full stop.
    pub fn as_clause(&self) -> String {
        self.to_string().trim_end_matches('.').into()
    }

    pub fn is_passing(&self) -> bool {
        self.cause.is_passing()
    }
}

impl Cause {
    /// Whether asking again later could work without anyone doing anything.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::RateLimit | Self::Unreachable | Self::NoAnswer | Self::Incomplete)
    }
}
