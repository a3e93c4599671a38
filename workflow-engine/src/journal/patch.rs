//! The difference between two states. Unlike JSON Patch it can say that a string grew.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::alignment::{self, Step, common_ends};
use crate::event::{Json, MAX_NESTING, find_field, places};

/// One change, at a path of field names and indexes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Change(Vec<Json>, Edit);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Edit {
    Set(Json),
    /// Only format 1 has it.
    Remove(String),
    /// Gives an object these fields, in this order.
    Fields(Vec<Part>),
    /// Replaces the items of a list from the first index to before the second.
    Items(usize, usize, Vec<Json>),
    /// Replaces those bytes of a string.
    Text(usize, usize, String),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    /// The fields that it had from the first index to before the second.
    Keep(usize, usize),
    Add(String, Json),
}

/// In an object of more fields, a path names one by its index, which needs no search.
const FEW_FIELDS: usize = 16;

/// Below this, a new string is no longer than a change to the old one.
const SHORT: usize = 32;

pub(super) fn diff(old: &Json, new: &Json) -> Vec<Change> {
    let mut changes = Vec::new();
    walk(old, new, &mut Vec::new(), &mut changes);
    changes
}

fn index_step(index: usize) -> Json {
    Json::Number(index.into())
}

fn walk_inside(step: Json, old: &Json, new: &Json, path: &mut Vec<Json>, changes: &mut Vec<Change>) {
    path.push(step);
    walk(old, new, path, changes);
    path.pop();
}

fn walk_fields(
    old: &[(String, Json)],
    new: &[(String, Json)],
    path: &mut Vec<Json>,
    changes: &mut Vec<Change>,
) {
    let (front, back) = common_ends(old, new, |(old, _), (new, _)| old == new);
    let moved = places(&mut old[front..old.len() - back].iter().map(|(name, _)| &**name));
    let origin = |index: usize| match index {
        _ if index < front => Some(index),
        _ if index >= new.len() - back => Some(old.len() - (new.len() - index)),
        _ => moved.get(&*new[index].0).map(|place| front + place),
    };
    if front < old.len().max(new.len()) {
        let mut parts = Vec::new();
        for (index, (name, field)) in new.iter().enumerate() {
            match (origin(index), parts.last_mut()) {
                (Some(from), Some(Part::Keep(_, end))) if *end == from => *end += 1,
                (Some(from), _) => parts.push(Part::Keep(from, from + 1)),
                (None, _) => parts.push(Part::Add(name.clone(), field.clone())),
            }
        }
        changes.push(Change(path.clone(), Edit::Fields(parts)));
    }
    for (index, (name, field)) in new.iter().enumerate() {
        if let Some(before) = origin(index).map(|from| &old[from].1).filter(|before| *before != field) {
            let step =
                if new.len() > FEW_FIELDS { index_step(index) } else { Json::String(name.as_str().into()) };
            walk_inside(step, before, field, path, changes);
        }
    }
}

fn walk(old: &Json, new: &Json, path: &mut Vec<Json>, changes: &mut Vec<Change>) {
    match (old, new) {
        (Json::Object(old), Json::Object(new)) => walk_fields(old, new, path, changes),
        (Json::Array(old), Json::Array(new)) => alignment::lists(&old[..], &new[..], |step| match step {
            Step::Change(from, to) => walk_inside(index_step(to), &old[from], &new[to], path, changes),
            Step::Splice(removed, added) => changes.push(Change(
                path.clone(),
                Edit::Items(added.start, added.start + removed, new[added].to_vec()),
            )),
        }),
        _ if old == new => {}
        (Json::String(old), Json::String(new)) if new.len() > SHORT => {
            let edit = |(gone, added): (Range<usize>, Range<usize>)| {
                Edit::Text(gone.start, gone.end, new[added].to_owned())
            };
            changes.extend(alignment::texts(old, new).map(|pieces| Change(path.clone(), edit(pieces))));
        }
        _ => changes.push(Change(path.clone(), Edit::Set(new.clone()))),
    }
}

/// `None` if the changes were not made from this value.
pub(super) fn apply(json: &mut Json, changes: Vec<Change>) -> Option<()> {
    for Change(path, edit) in changes {
        // Each change could otherwise build on the last, until walking the state overflows the stack.
        if path.len() > MAX_NESTING {
            return None;
        }
        match (path.iter().try_fold(&mut *json, enter)?, edit) {
            (place, Edit::Set(value)) => *place = value,
            (Json::Object(fields), Edit::Remove(name)) => {
                let index = find_field(fields, &name)?;
                Arc::make_mut(fields).remove(index);
            }
            (Json::Object(fields), Edit::Fields(parts)) => {
                let fields = Arc::make_mut(fields);
                let mut old: Vec<_> = fields.drain(..).map(Some).collect();
                for part in parts {
                    match part {
                        Part::Add(name, field) => fields.push((name, field)),
                        Part::Keep(from, to) => {
                            for field in old.get_mut(from..to)? {
                                fields.push(field.take()?);
                            }
                        }
                    }
                }
            }
            (Json::Array(items), Edit::Items(from, to, new)) if items.get(from..to).is_some() => {
                drop(Arc::make_mut(items).splice(from..to, new))
            }
            (Json::String(text), Edit::Text(from, to, new)) if text.get(from..to).is_some() => {
                *text = [&text[..from], &new, &text[to..]].concat().into()
            }
            _ => return None,
        }
    }
    Some(())
}

fn enter<'a>(place: &'a mut Json, step: &Json) -> Option<&'a mut Json> {
    let index = || if let Json::Number(index) = step { usize::try_from(index.as_u64()?).ok() } else { None };
    match (place, step) {
        (Json::Object(fields), Json::String(name)) => {
            let fields = Arc::make_mut(fields);
            // Format 1 adds a field by setting it, and its objects are sorted.
            let index = find_field(fields, name).unwrap_or_else(|| {
                let index = fields.partition_point(|(other, _)| **other < **name);
                fields.insert(index, (name.to_string(), Json::Null));
                index
            });
            Some(&mut fields[index].1)
        }
        (Json::Object(fields), _) => Some(&mut Arc::make_mut(fields).get_mut(index()?)?.1),
        (Json::Array(items), _) => Arc::make_mut(items).get_mut(index()?),
        _ => None,
    }
}
