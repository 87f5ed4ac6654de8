//! Lists what can be asked about the bindings in both languages.

use std::collections::HashMap;

use syn::{Field, ForeignItem, ImplItem, Item, Type};

use crate::header::Header;

/// An integer expression in both languages.
pub struct Fact {
    pub c: String,
    pub rust: String,
    /// The C names that it uses.
    names: Vec<String>,
}

impl Fact {
    /// Later minors raise version numbers and end markers, use up reserved fields, and drop names.
    pub fn holds_in_later_minor(&self, header: &Header) -> bool {
        let moves = |name: &str| {
            let name = name.to_lowercase();
            ["_version", "max", "_end", "_count", "_num_options"]
                .iter()
                .any(|end| name.ends_with(end))
                || ["reserved", "cublas_ver_", "_internal_padding"]
                    .iter()
                    .any(|s| name.starts_with(s))
        };
        self.names.iter().all(|name| header.mentions(name) && !moves(name))
    }
}

type Records<'a> = HashMap<String, Vec<&'a Field>>;

/// Every constant, enum value, size, alignment and field offset in `items`, of the crate `krate`.
pub fn list(krate: &str, items: &[Item], header: &Header) -> Vec<Fact> {
    let records: Records = items.iter().filter_map(record).collect();
    let is_enum =
        |name: &str| records.get(name).is_some_and(|f| f.iter().all(|f| f.ident.is_none()));
    let constant = |name: String, rust| Fact { c: name.clone(), rust, names: vec![name] };
    let mut facts = Vec::new();
    for item in items {
        match item {
            Item::Const(item) if item.ident != "_" => {
                let value = if is_enum(&type_name(&item.ty)) { ".0" } else { "" };
                let name = &item.ident;
                facts.push(constant(name.to_string(), format!("{krate}::{name}{value}")));
            }
            Item::Impl(block) => {
                let ty = type_name(&block.self_ty);
                for item in &block.items {
                    let ImplItem::Const(item) = item else { continue };
                    let name = &item.ident;
                    facts.push(constant(name.to_string(), format!("{krate}::{ty}::{name}.0")));
                }
            }
            Item::Type(item) if item.ident != "FILE" => {
                facts.extend(layout(krate, &item.ident.to_string(), header));
            }
            _ => {}
        }
        let Some((name, fields)) = record(item) else { continue };
        let opaque =
            fields.iter().any(|field| field.ident.as_ref().is_some_and(|i| i == "_unused"));
        // The 16-bit floats exist only in C++, and bindgen's own names in neither language.
        if opaque || name.starts_with("__") || name.contains("_bindgen_ty") {
            continue;
        }
        facts.extend(layout(krate, &name, header));
        for (rust, c) in paths(&fields, &records) {
            facts.push(Fact {
                c: format!("offsetof({}, {})", header.spelling(&name), c.join(".")),
                rust: format!("::core::mem::offset_of!({krate}::{name}, {rust})"),
                names: c.into_iter().chain([name.clone()]).collect(),
            });
        }
    }
    facts
}

pub fn functions(items: &[Item]) -> impl Iterator<Item = &syn::Ident> {
    let blocks = items.iter().filter_map(|item| match item {
        Item::ForeignMod(block) => Some(&block.items),
        _ => None,
    });
    blocks.flatten().filter_map(|item| match item {
        ForeignItem::Fn(function) => Some(&function.sig.ident),
        _ => None,
    })
}

fn layout(krate: &str, name: &str, header: &Header) -> [Fact; 2] {
    [("sizeof", "size_of"), ("_Alignof", "align_of")].map(|(c, rust)| Fact {
        c: format!("{c}({})", header.spelling(name)),
        rust: format!("{rust}::<{krate}::{name}>()"),
        names: vec![name.to_owned()],
    })
}

/// The Rust and C paths of the fields, and of those in the nameless records among them.
fn paths(fields: &[&Field], records: &Records) -> Vec<(String, Vec<String>)> {
    let mut found = Vec::new();
    for field in fields {
        let Some(rust) = field.ident.as_ref().map(ToString::to_string) else { continue };
        let made_up = rust.starts_with("__bindgen") || rust.starts_with("_bi");
        let keyword =
            rust.strip_suffix('_').filter(|word| syn::parse_str::<syn::Ident>(word).is_err());
        let c = if made_up { Vec::new() } else { vec![keyword.unwrap_or(&rust).to_owned()] };
        let ty = type_name(&field.ty);
        if let Some(inner) = records.get(&ty).filter(|_| ty.contains("_bindgen_ty")) {
            let nest = |(r, tail)| (format!("{rust}.{r}"), [c.clone(), tail].concat());
            found.extend(paths(inner, records).into_iter().map(nest));
        }
        if !made_up {
            found.push((rust, c));
        }
    }
    found
}

fn record(item: &Item) -> Option<(String, Vec<&Field>)> {
    match item {
        Item::Struct(item) => Some((item.ident.to_string(), item.fields.iter().collect())),
        Item::Union(item) => Some((item.ident.to_string(), item.fields.named.iter().collect())),
        _ => None,
    }
}

fn type_name(ty: &Type) -> String {
    let Type::Path(ty) = ty else { return String::new() };
    ty.path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}
