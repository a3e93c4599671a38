//! Carries the order of keys through a `serde_json::Value`, a `jsonb` column, or anything else that loses it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Json;

/// The keys of each object that is not sorted, by the object's JSON pointer.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct KeyOrder(BTreeMap<String, Vec<String>>);

type Fields = Vec<(String, Json)>;

impl KeyOrder {
    pub(crate) fn of(json: &mut Json) -> Self {
        let mut order = Self::default();
        visit_objects(json, &mut String::new(), &mut |pointer, fields| {
            if !fields.is_sorted_by(|(left, _), (right, _)| left <= right) {
                order.0.insert(pointer.to_owned(), fields.iter().map(|(name, _)| name.clone()).collect());
            }
        });
        order
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts the keys that it lists in their order, and sorts all others after them.
    pub(crate) fn restore(&self, json: &mut Json) {
        visit_objects(json, &mut String::new(), &mut |pointer, fields| {
            fields.sort_by(|(left, _), (right, _)| left.cmp(right));
            if let Some(names) = self.0.get(pointer) {
                let places = super::places(&mut names.iter().map(String::as_str));
                fields.sort_by_cached_key(|(name, _)| places.get(&**name).copied().unwrap_or(usize::MAX));
            }
        });
    }
}

fn visit_objects(json: &mut Json, pointer: &mut String, visit: &mut dyn FnMut(&str, &mut Fields)) {
    let (length, nests) = (pointer.len(), |json: &Json| matches!(json, Json::Array(_) | Json::Object(_)));
    match json {
        Json::Array(items) => {
            for (index, item) in Arc::make_mut(items).iter_mut().enumerate().filter(|(_, item)| nests(item)) {
                let _ = write!(pointer, "/{index}");
                visit_objects(item, pointer, visit);
                pointer.truncate(length);
            }
        }
        Json::Object(fields) => {
            let fields = Arc::make_mut(fields);
            visit(pointer, fields);
            for (name, field) in fields.iter_mut().filter(|(_, field)| nests(field)) {
                let _ = write!(pointer, "/{}", name.replace('~', "~0").replace('/', "~1"));
                visit_objects(field, pointer, visit);
                pointer.truncate(length);
            }
        }
        _ => {}
    }
}
