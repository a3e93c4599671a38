//! Turns a value into [`Json`], in the shapes that `serde_json` gives it.
//!
//! A struct's fields are sorted, and so is a hash table, whose order means nothing. Equal values then have the same
//! text, and the only unsorted objects are maps whose order may matter.

use std::any::type_name;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::{Serialize, ser};
use serde_json::{Number, Value};

use super::{Json, PRIVATE};
use crate::event::PayloadError;

type Result<T = Json> = std::result::Result<T, PayloadError>;

/// Which sets have their items sorted.
///
/// serde writes a set as it writes a list. But a collection that calls `collect_seq` passes itself, and so its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sets {
    /// None, as in the digests of format 1.
    AsIterated,
    /// Hash sets, which have no order to keep. This is what is stored.
    Unordered,
    /// Those that remember their order too, since that does not make them unequal. This is what is compared.
    All,
}

impl Json {
    /// The JSON of a value, unchecked.
    ///
    /// # Errors
    /// If `serde_json` would refuse it too.
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result {
        Self::encode_with(value, Sets::Unordered)
    }

    pub(crate) fn encode_with<T: Serialize + ?Sized>(value: &T, sets: Sets) -> Result {
        value.serialize(Encoder { sets, is_key: false })
    }
}

/// A type's name without its path and its arguments.
pub(super) fn bare_name(full: &str) -> &str {
    let path = full.split_once('<').map_or(full, |(path, _)| path);
    path.rsplit_once(':').map_or(path, |(_, name)| name)
}

#[derive(Clone, Copy)]
struct Encoder {
    sets: Sets,
    /// Whether the value is a map's key, where a number of any size becomes text.
    is_key: bool,
}

impl Encoder {
    fn list(self, length: Option<usize>, variant: Option<&'static str>) -> List {
        List { sets: self.sets, items: Vec::with_capacity(length.unwrap_or(0)), variant }
    }

    fn fields(self, length: Option<usize>, variant: Option<&'static str>) -> Fields {
        let fields = Vec::with_capacity(length.unwrap_or(0));
        Fields { sets: self.sets, fields, variant, holds_text: false }
    }

    fn long(self, number: Option<Number>, text: impl ToString) -> Result {
        match number {
            _ if self.is_key => Ok(Json::String(text.to_string().into())),
            Some(number) => Ok(Json::Number(number)),
            None => Err(PayloadError::new("number out of range")),
        }
    }
}

fn tagged(variant: Option<&str>, json: Json) -> Json {
    match variant {
        Some(variant) => Json::Object(vec![(variant.to_owned(), json)].into()),
        None => json,
    }
}

macro_rules! integers {
    ($($method:ident($type:ty))*) => {$(
        fn $method(self, number: $type) -> Result {
            Ok(Json::Number(number.into()))
        }
    )*};
}

impl ser::Serializer for Encoder {
    type Ok = Json;
    type Error = PayloadError;
    type SerializeSeq = List;
    type SerializeTuple = List;
    type SerializeTupleStruct = List;
    type SerializeTupleVariant = List;
    type SerializeMap = Fields;
    type SerializeStruct = Fields;
    type SerializeStructVariant = Fields;

    integers! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
    }

    fn serialize_i128(self, number: i128) -> Result {
        self.long(Number::from_i128(number), number)
    }

    fn serialize_u128(self, number: u128) -> Result {
        self.long(Number::from_u128(number), number)
    }

    fn serialize_f32(self, number: f32) -> Result {
        if self.is_key {
            return serde_json::to_string(&number)
                .map(|text| Json::String(text.into()))
                .map_err(PayloadError::new);
        }
        Ok(Value::from(number).into())
    }

    fn serialize_f64(self, number: f64) -> Result {
        Ok(Number::from_f64(number).map_or(Json::Null, Json::Number))
    }

    fn serialize_bool(self, flag: bool) -> Result {
        Ok(Json::Bool(flag))
    }

    fn serialize_char(self, letter: char) -> Result {
        self.serialize_str(letter.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, text: &str) -> Result {
        Ok(Json::String(text.into()))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        self.collect_seq(bytes)
    }

    fn serialize_none(self) -> Result {
        Ok(Json::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result {
        Ok(Json::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result {
        Ok(Json::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result {
        Ok(tagged(Some(variant), value.serialize(self)?))
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<List> {
        Ok(self.list(length, None))
    }

    fn serialize_tuple(self, length: usize) -> Result<List> {
        Ok(self.list(Some(length), None))
    }

    fn serialize_tuple_struct(self, _: &'static str, length: usize) -> Result<List> {
        Ok(self.list(Some(length), None))
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<List> {
        Ok(self.list(Some(length), Some(variant)))
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Fields> {
        Ok(self.fields(length, None))
    }

    fn serialize_struct(self, name: &'static str, length: usize) -> Result<Fields> {
        Ok(Fields { holds_text: name.starts_with(PRIVATE), ..self.fields(Some(length), None) })
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Fields> {
        Ok(self.fields(Some(length), Some(variant)))
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result {
        let items = items.into_iter();
        let mut list = self.list(Some(items.size_hint().0), None);
        for item in items {
            list.push(&item)?;
        }
        Ok(list.finish_collection(type_name::<I>()))
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(self, entries: I) -> Result {
        let entries = entries.into_iter();
        let mut map = self.fields(Some(entries.size_hint().0), None);
        for (key, value) in entries {
            ser::SerializeMap::serialize_entry(&mut map, &key, &value)?;
        }
        let is_unordered = map.fields.len() > 1 && bare_name(type_name::<I>()) == "HashMap";
        map.finish(is_unordered)
    }
}

struct List {
    sets: Sets,
    items: Vec<Json>,
    variant: Option<&'static str>,
}

impl List {
    fn push<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
        self.items.push(Json::encode_with(item, self.sets)?);
        Ok(())
    }

    fn finish_collection(mut self, type_name: &str) -> Json {
        let is_set = || match bare_name(type_name) {
            "HashSet" => self.sets != Sets::AsIterated,
            "BTreeSet" | "IndexSet" => self.sets == Sets::All,
            _ => false,
        };
        if self.items.len() > 1 && is_set() {
            self.items.sort_unstable();
        }
        Json::Array(self.items.into())
    }
}

macro_rules! lists {
    ($($kind:ident::$method:ident)*) => {$(
        impl ser::$kind for List {
            type Ok = Json;
            type Error = PayloadError;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
                self.push(item)
            }

            fn end(self) -> Result {
                Ok(tagged(self.variant, Json::Array(self.items.into())))
            }
        }
    )*};
}

lists! {
    SerializeSeq::serialize_element SerializeTuple::serialize_element
    SerializeTupleStruct::serialize_field SerializeTupleVariant::serialize_field
}

struct Fields {
    sets: Sets,
    fields: Vec<(String, Json)>,
    variant: Option<&'static str>,
    /// Whether its one field is the JSON text that it stands for.
    holds_text: bool,
}

impl Fields {
    fn push_key(&mut self, key: Json) -> Result<()> {
        let name = match key {
            Json::String(name) => name.to_string(),
            Json::Number(number) => number.to_string(),
            Json::Bool(flag) => flag.to_string(),
            _ => return Err(PayloadError::new("key must be a string")),
        };
        self.fields.push((name, Json::Null));
        Ok(())
    }

    fn finish(mut self, sort: bool) -> Result {
        if let (true, [(_, Json::String(text))]) = (self.holds_text, &self.fields[..]) {
            return serde_json::from_str(text).map_err(PayloadError::new);
        }
        if sort {
            self.fields.sort_by(|(left, _), (right, _)| left.cmp(right));
        }
        if !self.fields.is_sorted_by(|(left, _), (right, _)| left < right) {
            keep_last_of_each_key(&mut self.fields);
        }
        Ok(tagged(self.variant, Json::Object(self.fields.into())))
    }
}

/// Flattening can repeat a key. Whether that loses anything shows when the value is read back.
fn keep_last_of_each_key(fields: &mut Vec<(String, Json)>) {
    let (mut firsts, mut repeats) = (BTreeMap::new(), Vec::new());
    for (index, (name, _)) in fields.iter().enumerate() {
        match firsts.entry(name.as_str()) {
            Entry::Vacant(place) => drop(place.insert(index)),
            Entry::Occupied(first) => repeats.push((*first.get(), index)),
        }
    }
    repeats.iter().for_each(|(first, repeat)| fields.swap(*first, *repeat));
    repeats.iter().rev().for_each(|(_, repeat)| drop(fields.remove(*repeat)));
}

impl ser::SerializeMap for Fields {
    type Ok = Json;
    type Error = PayloadError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.push_key(key.serialize(Encoder { sets: self.sets, is_key: true })?)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let (_, place) = self.fields.last_mut().ok_or_else(|| PayloadError::new("a value has no key"))?;
        *place = Json::encode_with(value, self.sets)?;
        Ok(())
    }

    fn end(self) -> Result {
        self.finish(false)
    }
}

macro_rules! structs {
    ($($kind:ident)*) => {$(
        impl ser::$kind for Fields {
            type Ok = Json;
            type Error = PayloadError;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<()> {
                self.fields.push((name.to_owned(), Json::encode_with(value, self.sets)?));
                Ok(())
            }

            fn end(self) -> Result {
                self.finish(true)
            }
        }
    )*};
}

structs! { SerializeStruct SerializeStructVariant }
