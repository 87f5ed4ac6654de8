//! The names in preprocessed C.

use std::collections::{HashMap, HashSet};

pub struct Header {
    names: HashSet<String>,
    /// Each tag's keyword. Rust has one name for `struct x` and for a typedef `x`; C does not.
    tags: HashMap<String, String>,
}

impl Header {
    pub fn scan(source: &str) -> Self {
        let mut header = Self { names: HashSet::new(), tags: HashMap::new() };
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let (mut keyword, mut depth) = (None, 0);
        for piece in source.split_inclusive(|c| !is_name(c)) {
            let word = piece.trim_end_matches(|c| !is_name(c));
            header.names.insert(word.to_owned());
            match (word, keyword) {
                ("struct" | "union" | "enum", _) => (keyword, depth) = (Some(word), 0),
                ("" | "__attribute__", _) => {}
                (_, Some(kind)) if depth == 0 => {
                    header.tags.insert(word.to_owned(), kind.to_owned());
                    keyword = None;
                }
                _ => {}
            }
            match &piece[word.len()..] {
                "(" => depth += 1,
                ")" => depth -= 1,
                "{" => keyword = None,
                _ => {}
            }
        }
        header
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// How C spells the type that bindgen calls `name`, which for a nested tag is `Outer_tag`.
    pub fn spelling(&self, name: &str) -> String {
        let nested = name.match_indices('_').map(|(at, _)| &name[at + 1..]);
        let mut tags = [name].into_iter().chain(nested.filter(|_| !self.mentions(name)));
        tags.find_map(|tag| Some(format!("{} {tag}", self.tags.get(tag)?)))
            .unwrap_or_else(|| name.to_owned())
    }
}
