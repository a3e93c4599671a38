//! The JSON that values are stored as. Unlike `serde_json::Value`, it keeps the order of an object's keys.
//!
//! `serde_json` keeps that order only under a feature which would change every program that links this one.

mod audit;
mod decode;
mod digest;
mod encode;
mod key_order;
mod unchanged;

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Number, Value};

pub use audit::MAX_NESTING;
pub(super) use audit::audit;
pub use digest::Digest;
pub(crate) use encode::Sets;
pub(crate) use key_order::KeyOrder;
pub(super) use unchanged::{STAMPED_LIST, Unchanged, offer_stamps};

/// A JSON value whose objects keep the order of their keys. Clones share their contents.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Arc<str>),
    Array(Arc<Vec<Json>>),
    Object(Arc<Vec<(String, Json)>>),
}

/// How the names begin under which `serde_json` passes a `RawValue` or a long number as text.
const PRIVATE: &str = "$serde_json::private::";

impl Json {
    /// The field of this name, if this is an object that has one.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Object(fields) = self else { return None };
        find(fields, name).map(|index| &fields[index].1)
    }

    /// The same as a `Value`, which may sort the keys.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Number(number) => Value::Number(number.clone()),
            Self::String(text) => Value::String(text.to_string()),
            Self::Array(items) => items.iter().map(Self::to_value).collect(),
            Self::Object(fields) => fields.iter().map(|(name, field)| (&**name, field.to_value())).collect(),
        }
    }

    /// The path of the first place where the two differ other than in the order of keys, such as `lines[2].price`.
    /// It is empty if they differ as a whole.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let under = |step: String, rest: String| match rest.chars().next() {
            None | Some('[') => step + &rest,
            Some(_) => format!("{step}.{rest}"),
        };
        match (self, other) {
            (Self::Array(old), Self::Array(new)) if old.len() == new.len() => {
                let mut pairs = old.iter().zip(&**new).enumerate();
                pairs.find_map(|(index, (old, new))| {
                    old.difference(new).map(|rest| under(format!("[{index}]"), rest))
                })
            }
            (Self::Object(old), Self::Object(new)) => {
                let mut unmatched = places(&mut new.iter().map(|(name, _)| &**name));
                let changed = old.iter().find_map(|(name, old)| {
                    let rest = unmatched
                        .remove(&**name)
                        .map_or(Some(String::new()), |place| old.difference(&new[place].1))?;
                    Some(under(name.clone(), rest))
                });
                changed.or_else(|| unmatched.keys().next().map(|name| (*name).to_owned()))
            }
            _ => (self != other).then(String::new),
        }
    }

    /// Whether its text would take more than about so many bytes. It reads no further than that.
    pub(crate) fn is_larger_than(&self, bytes: usize) -> bool {
        fn left(json: &Json, bytes: usize) -> Option<usize> {
            match json {
                Json::String(text) => bytes.checked_sub(text.len() + 3),
                Json::Array(items) => {
                    items.iter().try_fold(bytes.checked_sub(3)?, |bytes, item| left(item, bytes))
                }
                Json::Object(fields) => {
                    fields.iter().try_fold(bytes.checked_sub(3)?, |bytes, (name, field)| {
                        left(field, bytes.checked_sub(name.len() + 3)?)
                    })
                }
                _ => bytes.checked_sub(4),
            }
        }
        left(self, bytes).is_none()
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(_) => 1,
            Self::Number(_) => 2,
            Self::String(_) => 3,
            Self::Array(_) => 4,
            Self::Object(_) => 5,
        }
    }
}

/// The index of a field. Most objects are sorted, so a binary search comes first.
pub(crate) fn find(fields: &[(String, Json)], name: &str) -> Option<usize> {
    let sorted = fields.binary_search_by(|(other, _)| (**other).cmp(name)).ok();
    sorted.or_else(|| fields.iter().position(|(other, _)| other == name))
}

/// Equal values have the same text: the order of keys counts, and so does the sign of a zero.
impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Json {}

impl PartialOrd for Json {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The order in which a set's items are stored.
impl Ord for Json {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::String(left), Self::String(right)) if Arc::ptr_eq(left, right) => Ordering::Equal,
            (Self::Array(left), Self::Array(right)) if Arc::ptr_eq(left, right) => Ordering::Equal,
            (Self::Object(left), Self::Object(right)) if Arc::ptr_eq(left, right) => Ordering::Equal,
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Number(left), Self::Number(right)) => {
                let float = |number: &Number| number.as_f64().unwrap_or_default();
                let by_text =
                    || if left == right { Ordering::Equal } else { left.to_string().cmp(&right.to_string()) };
                float(left).total_cmp(&float(right)).then_with(by_text)
            }
            (Self::String(left), Self::String(right)) => left.cmp(right),
            (Self::Array(left), Self::Array(right)) => left.cmp(right),
            (Self::Object(left), Self::Object(right)) => left.cmp(right),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(flag),
            Value::Number(number) => Self::Number(number),
            Value::String(text) => Self::String(text.into()),
            Value::Array(items) => Self::Array(Arc::new(items.into_iter().map(Self::from).collect())),
            Value::Object(fields) => {
                Self::Object(Arc::new(fields.into_iter().map(|(name, field)| (name, field.into())).collect()))
            }
        }
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(flag) => serializer.serialize_bool(*flag),
            Self::Number(number) => number.serialize(serializer),
            Self::String(text) => serializer.serialize_str(text),
            Self::Array(items) => serializer.collect_seq(&**items),
            Self::Object(fields) => serializer.collect_map(fields.iter().map(|(name, field)| (name, field))),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

macro_rules! scalars {
    ($($method:ident($type:ty))*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Json, E> {
            Json::encode(&value).map_err(E::custom)
        }
    )*};
}

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any valid JSON value")
    }

    scalars! {
        visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_i128(i128) visit_u128(u128) visit_f64(f64) visit_str(&str)
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_none<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        Json::deserialize(deserializer)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Json, A::Error> {
        let items = std::iter::from_fn(|| seq.next_element().transpose()).collect::<Result<_, _>>()?;
        Ok(Json::Array(Arc::new(items)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let fields: Vec<(String, Json)> =
            std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>()?;
        // Under its feature `arbitrary_precision`, which this number needs, `serde_json` passes a float as a map.
        let has_long_numbers = || Number::from_u128(u128::MAX).is_some();
        match &fields[..] {
            [(name, Json::String(text))]
                if name.strip_prefix(PRIVATE) == Some("Number") && has_long_numbers() =>
            {
                text.parse().map(Json::Number).map_err(de::Error::custom)
            }
            _ => Ok(Json::Object(fields.into())),
        }
    }
}

/// The place of each name, or its last if it has several.
pub(crate) fn places<'a>(names: &mut dyn Iterator<Item = &'a str>) -> BTreeMap<&'a str, usize> {
    let mut places = BTreeMap::new();
    places.extend(names.zip(0..));
    places
}
