//! Keys that a JSON object has twice, of which a parser would keep the last without a word.

use std::collections::HashSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// The first such key at any depth. It is not for this to say that `json` is not JSON.
pub fn repeated_key(json: &str) -> Option<String> {
    let mut found = None;
    let _ = Search(&mut found).deserialize(&mut serde_json::Deserializer::from_str(json));
    found
}

struct Search<'a>(&'a mut Option<String>);

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        value.deserialize_any(self)
    }
}

macro_rules! pass_over {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E: Error>(self $(, _: $kind)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    pass_over!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Search(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut keys = HashSet::<String>::new();
        while let Some(key) = members.next_key()? {
            if let Some(key) = keys.replace(key) {
                self.0.get_or_insert(key);
            }
            members.next_value_seed(Search(self.0))?;
        }
        Ok(())
    }
}

#[test]
fn only_a_key_of_one_object_counts() {
    assert_eq!(repeated_key(r#"{"a": {"a": 1.5}, "b": [{"a": null}, {"a": "a"}]}"#), None);
    let json = r#"{"a": [true, -1, 1, 1.5, null, "", {"b": 1, "\u0062": 2}]}"#;
    assert_eq!(repeated_key(json).as_deref(), Some("b"));
}
