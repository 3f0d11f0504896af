//! This module normalises scalars from any of the forms that the API's JSON allows to the form that Google's SDK writes.

use std::borrow::Cow;

use google_cloud_wkt as wkt;

use super::node::Node;
use crate::schema::{Form, name_of};

/// Holds a JSON scalar while it is being decoded.
pub enum Scalar<'a> {
    Text(Cow<'a, str>),
    /// Null, a boolean or a number.
    Small(Node),
}

impl Scalar<'_> {
    /// Converts an enum's number to its name, and leaves any other value unchanged.
    pub fn named(self, form: Form) -> Self {
        match (form, self) {
            (Form::Enum(names), Self::Small(Node::Int(number))) => Self::Text(
                names.get(&number).map_or_else(|| name_of(names, number).into(), |&name| name.into()),
            ),
            (_, other) => other,
        }
    }

    /// Converts the value to the SDK's representation of `form`, or returns `None` if it is not valid for that type.
    pub fn normal(self, form: Form) -> Option<Self> {
        let text = |text: String| Self::Text(text.into());
        match (form, &self) {
            (Form::Unknown, _)
            | (Form::Text | Form::Enum(_), Self::Text(_))
            | (Form::Flag, Self::Small(Node::Bool(_))) => Some(self),
            (Form::Enum(_), Self::Small(Node::Int(number))) => {
                i32::try_from(*number).ok().map(|_| self.named(form))
            }
            (Form::Int32, _) => Some(Self::Small(Node::Int(i32::try_from(self.whole()?).ok()?.into()))),
            (Form::Int64, _) => Some(text(self.whole()?.to_string())),
            (Form::Single | Form::Double, _) => {
                let number = self.real()?;
                let number = if matches!(form, Form::Single) { f64::from(number as f32) } else { number };
                Some(if number.is_finite() { Self::Small(Node::Float(number)) } else { self })
            }
            (Form::Duration, Self::Text(own)) => Some(text(wkt::Duration::try_from(&**own).ok()?.into())),
            (Form::Timestamp, Self::Text(own)) => Some(text(wkt::Timestamp::try_from(&**own).ok()?.into())),
            _ => None,
        }
    }

    /// Returns whether a normalised value is its type's default, which the API omits.
    pub fn is_zero(&self, form: Form) -> bool {
        match (form, self) {
            (Form::Enum(names), Self::Text(name)) => names.get(&0).is_some_and(|zero| zero == name),
            (Form::Int64, Self::Text(digits)) => digits == "0",
            (_, Self::Text(text)) => text.is_empty(),
            (_, Self::Small(node)) => *node == Node::Bool(false) || node.as_f64() == Some(0.0),
        }
    }

    fn real(&self) -> Option<f64> {
        match self {
            Self::Text(text) => text.parse().ok(),
            Self::Small(node) => node.as_f64(),
        }
    }

    fn whole(&self) -> Option<i64> {
        let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < i64::MAX as f64;
        match self {
            Self::Small(Node::Int(number)) => Some(*number),
            Self::Text(text) if let Ok(number) = text.parse() => Some(number),
            _ => self.real().filter(is_whole).map(|number| number as i64),
        }
    }
}
