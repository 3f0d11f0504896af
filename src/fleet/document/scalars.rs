//! This module normalises scalars from any of the forms that the API's JSON allows to the form that Google's SDK writes.

use std::borrow::Cow;

use google_cloud_wkt as wkt;

use super::node::Node;
use crate::schema::{ValueType, enum_name};

/// Holds a JSON scalar while it is being decoded.
pub enum Scalar<'a> {
    Text(Cow<'a, str>),
    /// Null, a boolean or a number.
    Inline(Node),
}

impl Scalar<'_> {
    /// Converts an enum's number to its name, and leaves any other value unchanged.
    pub fn with_enum_name(self, value_type: ValueType) -> Self {
        match (value_type, self) {
            (ValueType::Enum(names), Self::Inline(Node::Int(number))) => Self::Text(
                names.get(&number).map_or_else(|| enum_name(names, number).into(), |&name| name.into()),
            ),
            (_, other) => other,
        }
    }

    /// Converts the value to the SDK's representation of `value_type`, or returns `None` if it is not valid for that type.
    pub fn normalise(self, value_type: ValueType) -> Option<Self> {
        let text = |text: String| Self::Text(text.into());
        match (value_type, &self) {
            (ValueType::Unknown, _)
            | (ValueType::String | ValueType::Enum(_), Self::Text(_))
            | (ValueType::Bool, Self::Inline(Node::Bool(_))) => Some(self),
            (ValueType::Enum(_), Self::Inline(Node::Int(number))) => {
                i32::try_from(*number).ok().map(|_| self.with_enum_name(value_type))
            }
            (ValueType::Int32, _) => {
                Some(Self::Inline(Node::Int(i32::try_from(self.to_integer()?).ok()?.into())))
            }
            (ValueType::Int64, _) => Some(text(self.to_integer()?.to_string())),
            (ValueType::Float32 | ValueType::Float64, _) => {
                let number = self.to_float()?;
                let number =
                    if matches!(value_type, ValueType::Float32) { f64::from(number as f32) } else { number };
                Some(if number.is_finite() { Self::Inline(Node::Float(number)) } else { self })
            }
            (ValueType::Duration, Self::Text(own)) => {
                Some(text(wkt::Duration::try_from(&**own).ok()?.into()))
            }
            (ValueType::Timestamp, Self::Text(own)) => {
                Some(text(wkt::Timestamp::try_from(&**own).ok()?.into()))
            }
            _ => None,
        }
    }

    /// Returns whether a normalised value is its type's default, which the API omits.
    pub fn is_zero(&self, value_type: ValueType) -> bool {
        match (value_type, self) {
            (ValueType::Enum(names), Self::Text(name)) => names.get(&0).is_some_and(|zero| zero == name),
            (ValueType::Int64, Self::Text(digits)) => digits == "0",
            (_, Self::Text(text)) => text.is_empty(),
            (_, Self::Inline(node)) => *node == Node::Bool(false) || node.as_f64() == Some(0.0),
        }
    }

    fn to_float(&self) -> Option<f64> {
        match self {
            Self::Text(text) => text.parse().ok(),
            Self::Inline(node) => node.as_f64(),
        }
    }

    fn to_integer(&self) -> Option<i64> {
        let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < i64::MAX as f64;
        match self {
            Self::Inline(Node::Int(number)) => Some(*number),
            Self::Text(text) if let Ok(number) = text.parse() => Some(number),
            _ => self.to_float().filter(is_whole).map(|number| number as i64),
        }
    }
}
