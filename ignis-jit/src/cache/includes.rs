//! Finds the headers that a text may include, since NVRTC does not list them.
//!
//! This is no preprocessor. It reports includes in comments and inactive branches too, which costs
//! at most a needless recompile, and it says when it cannot tell.

use std::borrow::Cow;

use memchr::memmem;

const MAX_NAME: usize = 4096;
const COMPUTED: &str = "a header is named through a macro";
const ODD_SPLICE: &str = "a line ends in a backslash and spaces, or in a trigraph";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Include {
    pub(crate) name: Vec<u8>,
    /// In quotes, so also looked for beside the file that includes it.
    pub(crate) quoted: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Scan {
    pub(crate) includes: Vec<Include>,
    /// Why the text's meaning may depend on more than those.
    pub(crate) doubt: Option<&'static str>,
}

pub(crate) fn scan(text: &[u8]) -> Scan {
    let mut scan = Scan::default();
    let text = &*splice(text, &mut scan.doubt);
    for keyword in ["include", "import", "embed"] {
        for at in memmem::find_iter(text, keyword) {
            let (before, after) = (&text[..at], &text[at + keyword.len()..]);
            let after = after.strip_prefix(b"_next").unwrap_or(after);
            if after.first().is_some_and(|&byte| is_word(byte)) {
                continue;
            }
            let (operand, counts) = match before.strip_suffix(b"__has_") {
                Some(before) => (skip(after).strip_prefix(b"("), !only_tests_support(before)),
                None => (Some(after), may_be_directive(before)),
            };
            match operand.and_then(literal) {
                Some(include) if counts => scan.includes.push(include),
                None if counts => scan.doubt = Some(COMPUTED),
                _ => {}
            }
        }
    }
    if ["__DATE__", "__TIME__", "__TIMESTAMP__"]
        .iter()
        .any(|x| memmem::find(text, x.as_bytes()).is_some())
    {
        scan.doubt = Some("the source uses the date or time");
    }
    scan.includes.sort();
    scan.includes.dedup();
    scan
}

/// Joins the lines that end in a backslash.
fn splice<'a>(text: &'a [u8], doubt: &mut Option<&'static str>) -> Cow<'a, [u8]> {
    if memmem::find_iter(text, "??/").any(|at| matches!(text.get(at + 3), Some(b'\r' | b'\n'))) {
        *doubt = Some(ODD_SPLICE);
    }
    let (mut joined, mut copied) = (Vec::new(), 0);
    for at in memchr::memchr_iter(b'\\', text) {
        let rest = &text[at + 1..];
        if let Some(end) = [&b"\r\n"[..], b"\n", b"\r"].iter().find(|end| rest.starts_with(end)) {
            joined.extend_from_slice(&text[copied..at]);
            copied = at + 1 + end.len();
        } else if matches!(skip(rest).first(), Some(b'\r' | b'\n')) {
            // Compilers differ on whether this joins.
            *doubt = Some(ODD_SPLICE);
        }
    }
    if copied == 0 {
        return text.into();
    }
    joined.extend_from_slice(&text[copied..]);
    joined.into()
}

fn may_be_directive(before: &[u8]) -> bool {
    let before = skip_back(before);
    let hash = [&b"#"[..], b"%:", b"??="].iter().find_map(|hash| before.strip_suffix(*hash));
    // A comment can hide the `#`, or the start of the line.
    match hash.map(skip_back) {
        Some(line) => matches!(line, [] | [.., b'\n' | b'\r'] | [.., b'*', b'/']),
        None => before.ends_with(b"*/"),
    }
}

/// `#ifdef __has_include` names no header.
fn only_tests_support(before: &[u8]) -> bool {
    let before = skip_back(before);
    let before = before.strip_suffix(b"(").map_or(before, skip_back);
    ["defined", "ifdef", "ifndef"].iter().any(|word| {
        let rest = before.strip_suffix(word.as_bytes());
        rest.is_some_and(|rest| !rest.last().is_some_and(|&byte| is_word(byte)))
    })
}

fn literal(text: &[u8]) -> Option<Include> {
    let (close, rest) = match skip(text) {
        [b'"', rest @ ..] => (b'"', rest),
        [b'<', rest @ ..] => (b'>', rest),
        _ => return None,
    };
    let end = memchr::memchr3(close, b'\n', b'\r', &rest[..rest.len().min(MAX_NAME)])?;
    (rest[end] == close).then(|| Include { name: rest[..end].to_vec(), quoted: close == b'"' })
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn is_blank(byte: &&u8) -> bool {
    matches!(byte, b' ' | b'\t' | 0x0b | 0x0c)
}

fn skip(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(is_blank).count()..]
}

fn skip_back(text: &[u8]) -> &[u8] {
    &text[..text.len() - text.iter().rev().take_while(is_blank).count()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_header_however_the_directive_is_written() {
        for text in [
            "#include \"a.h\"",
            "x;\r\n \t#  include<a.h> // why\r\n",
            "#inc\\\nlude \\\r\n<a.h>",
            "/* one\n two */ # /* three */ include <a.h>",
            "%:include_next <a.h>",
            "#if defined(__has_include) && __has_include ( <a.h> )",
        ] {
            let scan = scan(text.as_bytes());
            let names: Vec<_> = scan.includes.iter().map(|include| &include.name[..]).collect();
            assert_eq!((names, scan.doubt), (vec![&b"a.h"[..]], None), "{text}");
        }
    }

    #[test]
    fn prose_and_identifiers_are_no_includes() {
        let scan = scan(b"// #include the bias\nint included, include_bias; // we include it\n");
        assert_eq!((scan.includes, scan.doubt), (vec![], None));
    }

    #[test]
    fn what_cannot_be_followed_is_a_doubt() {
        for text in [
            "#include HEADER",
            "#include /* which */ <a.h>",
            "#if __has_include(HEADER)",
            "#define HAS __has_include",
            "// art \\ \n#include <a.h>",
            "auto when = __TIME__;",
        ] {
            assert!(scan(text.as_bytes()).doubt.is_some(), "{text}");
        }
    }
}
