//! Random changes to JSON that tend to keep its shape. The targets in `fuzz/` include this file too.

use fastrand::Rng;
use serde_json::{Value, json};

/// The JSON pointer of every node.
fn places(json: &Value, here: String, found: &mut Vec<String>) {
    match json {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(n, item)| places(item, format!("{here}/{n}"), found))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| places(field, format!("{here}/{name}"), found))
        }
        _ => {}
    }
    found.push(here);
}

pub fn mutate(json: &mut Value, random: &mut Rng) {
    for _ in 0..random.u8(1..4) {
        let mut all = Vec::new();
        places(json, String::new(), &mut all);
        let place = random.choice(&all).unwrap();
        let Some(kind) = json.pointer(place).map(std::mem::discriminant) else { continue };
        // A value of the same kind from elsewhere is the likeliest to pass for sound.
        let alike: Vec<_> = all
            .iter()
            .filter_map(|place| json.pointer(place))
            .filter(|other| std::mem::discriminant(*other) == kind)
            .collect();
        let other = (*random.choice(&alike).unwrap()).clone();
        match (json.pointer_mut(place).unwrap(), random.u8(..10)) {
            (node, 0) => {
                *node = random.choice([json!(null), json!(-1), json!(""), json!([]), json!({})]).unwrap()
            }
            (node, 1..4) => *node = other,
            (Value::Number(number), _) => {
                let old = number.as_u64().unwrap_or_default();
                let edges = [
                    0,
                    1,
                    old.wrapping_add(1),
                    old.wrapping_sub(1),
                    u32::MAX.into(),
                    u64::MAX >> 1,
                    u64::MAX,
                ];
                *number = random.choice(edges).unwrap().into();
            }
            (Value::Bool(flag), _) => *flag = !*flag,
            (Value::Array(items), choice) if !items.is_empty() => {
                let (a, b) = (random.usize(..items.len()), random.usize(..items.len()));
                match choice % 3 {
                    0 => drop(items.remove(a)),
                    1 => items.insert(a, items[b].clone()),
                    _ => items.swap(a, b),
                }
            }
            (Value::Object(fields), _) if !fields.is_empty() => {
                let name = fields.keys().nth(random.usize(..fields.len())).unwrap().clone();
                fields.remove(&name);
            }
            (node, _) => *node = other,
        }
    }
}
