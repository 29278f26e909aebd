//! An extracted value taken apart, so that C needs no JSON parser.

use std::collections::HashMap;
use std::ffi::{c_char, c_int};

use bigdecimal::{BigDecimal, ToPrimitive};
use indexmap::IndexMap;
use serde_json::value::RawValue;

use self::ocelli_value_kind::*;
use super::arguments::Lent;
use crate::Field;
use crate::error::{Result, bail};
use crate::sampler::below;

/// What a field holds.
#[repr(u32)]
#[derive(Clone, Copy, Default)]
pub enum ocelli_value_kind {
    /// The value has nothing there: an optional field that the document does not show, say.
    #[default]
    OCELLI_VALUE_ABSENT = 0,
    OCELLI_VALUE_NULL = 1,
    OCELLI_VALUE_BOOLEAN = 2,
    OCELLI_VALUE_NUMBER = 3,
    OCELLI_VALUE_STRING = 4,
    OCELLI_VALUE_ARRAY = 5,
    OCELLI_VALUE_OBJECT = 6,
}

/// One place in an extraction's value. What does not apply to it is null or 0.
#[repr(C)]
pub struct ocelli_field {
    /// Set by the caller to sizeof(ocelli_field).
    pub size: usize,
    /// Its JSON Pointer; null if it is neither in the value nor among the fields.
    pub pointer: *const c_char,
    pub pointer_length: usize,
    pub kind: ocelli_value_kind,
    /// 1 for true.
    pub boolean: c_int,
    /// A string itself, or the JSON of a boolean or a number, with all its digits.
    pub text: *const c_char,
    pub text_length: usize,
    /// The nearest double to a number.
    pub number: f64,
    /// A number exactly, if `is_integer`.
    pub integer: i64,
    /// 1 for a whole number within the range of int64_t.
    pub is_integer: c_int,
    /// From 0 to 1, to rank values from doubtful to sure. For an array or an object, that of its
    /// least sure field. It is 0 where nothing was read.
    pub confidence: f32,
    /// How many items an array has, or members an object.
    pub length: usize,
    /// What the model read, before it was converted. Choices and absent values have none.
    pub printed: *const c_char,
    pub printed_length: usize,
    /// For an enum or a boolean, how many choices ocelli_extraction_choice has.
    pub choice_count: usize,
}

/// One of the values that an enum or a boolean could have had.
#[repr(C)]
pub struct ocelli_choice {
    /// Set by the caller to sizeof(ocelli_choice).
    pub size: usize,
    /// A string itself, or the JSON of any other value, such as true or null.
    pub name: *const c_char,
    pub name_length: usize,
    /// Those of a field sum to 1.
    pub probability: f32,
}

pub(super) struct Fields {
    /// By their pointers: the fields, and the arrays and objects around them.
    places: HashMap<String, Place>,
    /// The fields' pointers.
    listed: Vec<String>,
}

#[derive(Default)]
struct Place {
    pointer: Option<Lent>,
    kind: ocelli_value_kind,
    text: Option<Lent>,
    boolean: bool,
    number: f64,
    integer: Option<i64>,
    length: usize,
    confidence: Option<f32>,
    printed: Option<Lent>,
    choices: Vec<(Lent, f32)>,
}

impl Fields {
    pub(super) fn new(value: &RawValue, fields: &[(String, Field)]) -> Self {
        // Without recursion, as the caller's stack may be small.
        let (mut places, mut open) = (HashMap::new(), vec![(String::new(), value)]);
        while let Some((pointer, value)) = open.pop() {
            let (place, parts) = Place::of(value.get());
            open.extend(parts.into_iter().map(|(step, part)| (below(&pointer, step), part)));
            places.insert(pointer, place);
        }
        for (pointer, field) in fields {
            let place = places.entry(pointer.clone()).or_default();
            place.printed = field.printed.clone().map(Lent::new);
            let choices = field.probabilities.iter().cloned();
            place.choices = choices.map(|(name, share)| (Lent::new(name), share)).collect();
            for end in pointer.match_indices('/').map(|(at, _)| at).chain([pointer.len()]) {
                let least = &mut places.entry(pointer[..end].into()).or_default().confidence;
                *least = Some(least.map_or(field.confidence, |least| least.min(field.confidence)));
            }
        }
        for (pointer, place) in &mut places {
            place.pointer = Some(Lent::new(pointer.clone()));
        }
        Self { places, listed: fields.iter().map(|(pointer, _)| pointer.clone()).collect() }
    }

    pub(super) fn count(&self) -> usize {
        self.listed.len()
    }

    pub(super) fn at(&self, index: usize) -> Result<ocelli_field> {
        let Some(pointer) = self.listed.get(index) else {
            let count = self.count();
            bail!(InvalidArgument, "`index` is {index}, and the extraction has {count} fields");
        };
        self.find(pointer)
    }

    pub(super) fn find(&self, pointer: &str) -> Result<ocelli_field> {
        Ok(self.place(pointer)?.unwrap_or(&Place::default()).view())
    }

    pub(super) fn choice(&self, pointer: &str, index: usize) -> Result<ocelli_choice> {
        let all = self.place(pointer)?.map_or(&[][..], |place| &place.choices);
        let Some(&(ref name, probability)) = all.get(index) else {
            let count = all.len();
            bail!(InvalidArgument, "`index` is {index}, and {pointer:?} has {count} choices");
        };
        Ok(ocelli_choice { size: 0, name: name.as_ptr(), name_length: name.len(), probability })
    }

    fn place(&self, pointer: &str) -> Result<Option<&Place>> {
        if !pointer.is_empty() && !pointer.starts_with('/') {
            bail!(InvalidArgument, "`pointer` is {pointer:?}; a JSON Pointer starts with \"/\"");
        }
        Ok(self.places.get(pointer))
    }
}

impl Place {
    /// With its items or members, each under its index or name.
    fn of(json: &str) -> (Self, Vec<(String, &RawValue)>) {
        const VALID: &str = "it has been judged by the schema";
        let of_kind = |kind| Self { kind, ..Self::default() };
        let with_text = |kind, text| Self { text: Some(Lent::new(text)), ..of_kind(kind) };
        let mut parts = Vec::new();
        let place = match json.as_bytes()[0] {
            b'n' => of_kind(OCELLI_VALUE_NULL),
            b't' | b'f' => {
                Self { boolean: json == "true", ..with_text(OCELLI_VALUE_BOOLEAN, json.into()) }
            }
            b'"' => with_text(OCELLI_VALUE_STRING, serde_json::from_str(json).expect(VALID)),
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(json).expect(VALID);
                parts.extend(items.into_iter().enumerate().map(|(at, own)| (at.to_string(), own)));
                of_kind(OCELLI_VALUE_ARRAY)
            }
            b'{' => {
                parts.extend(serde_json::from_str::<IndexMap<String, _>>(json).expect(VALID));
                of_kind(OCELLI_VALUE_OBJECT)
            }
            _ => Self {
                number: json.parse().expect(VALID),
                integer: (json.parse().ok())
                    .filter(BigDecimal::is_integer)
                    .and_then(|whole| whole.to_i64()),
                ..with_text(OCELLI_VALUE_NUMBER, json.into())
            },
        };
        (Self { length: parts.len(), ..place }, parts)
    }

    fn view(&self) -> ocelli_field {
        let [(pointer, pointer_length), (text, text_length), (printed, printed_length)] =
            [&self.pointer, &self.text, &self.printed].map(|text| Lent::or_null(text.as_ref()));
        ocelli_field {
            size: 0,
            pointer,
            pointer_length,
            kind: self.kind,
            boolean: self.boolean.into(),
            text,
            text_length,
            number: self.number,
            integer: self.integer.unwrap_or(0),
            is_integer: self.integer.is_some().into(),
            confidence: self.confidence.unwrap_or(0.0),
            length: self.length,
            printed,
            printed_length,
            choice_count: self.choices.len(),
        }
    }
}
