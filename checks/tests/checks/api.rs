//! The public API against its listing in `checks/api`. Set `IGNIS_BLESS=1` to rewrite the listing.
//!
//! A line that goes or changes breaks somebody's program. `cargo xtask bindgen --check` does the same
//! job for the `-sys` crates.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::workspace::{cargo, libraries, name, output, root, target};

/// Each feature, and each of the package's others that it turns on.
fn features(package: &Value) -> String {
    let (all, mut lines) = (package["features"].as_object().unwrap(), String::new());
    for (feature, enables) in all {
        lines += &format!("{} feature {feature}\n", name(package));
        let others = enables.as_array().unwrap().iter().filter_map(Value::as_str);
        for other in others.filter(|other| all.contains_key(*other)) {
            lines += &format!("{} feature {feature} enables {other}\n", name(package));
        }
    }
    lines
}

fn listing(package: &str) -> String {
    let target = target("api");
    let mut rustdoc = cargo(root(), &target);
    // rustdoc's JSON is unstable, and this lets a stable toolchain write it.
    rustdoc.env("RUSTC_BOOTSTRAP", "1").args([
        "rustdoc",
        "--lib",
        "--all-features",
        "--package",
        package,
    ]);
    output(rustdoc.args(["--", "-Zunstable-options", "--output-format=json"]));
    let json = target.join("doc").join(package.replace('-', "_")).with_extension("json");
    let api =
        public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build().unwrap();

    // Send and Sync are promises; the other automatic traits, and traits' methods, are only noise.
    let noise = [
        "::Freeze for",
        "::Unpin for",
        "::UnsafeUnpin for",
        "UnwindSafe for",
        "StructuralPartialEq for",
    ];
    let methods = ["::fmt(", "::clone(", "::eq(", "::hash<", "::drop(", "::cmp(", "::partial_cmp("];
    let lines = api.items().map(|item| format!("{item}\n"));
    lines.filter(|line| !noise.iter().chain(&methods).any(|noise| line.contains(noise))).collect()
}

#[test]
fn public_api_equals_its_listing() {
    let mut changes = String::new();
    for package in libraries().iter().filter(|package| !name(package).ends_with("-sys")) {
        let path = root().join(format!("checks/api/{}.txt", name(package)));
        let now = features(package) + &listing(name(package));
        if std::env::var_os("IGNIS_BLESS").is_some() {
            fs::write(&path, &now).unwrap();
        }
        let listed = fs::read_to_string(path).unwrap_or_default();
        let [listed, now] = [&listed, &now].map(|text| text.lines().collect::<BTreeSet<_>>());
        changes.extend(listed.difference(&now).map(|line| format!("- {line}\n")));
        changes.extend(now.difference(&listed).map(|line| format!("+ {line}\n")));
    }
    assert!(
        changes.is_empty(),
        "the API differs from its listing; if it only grew, rerun with IGNIS_BLESS=1\n{changes}"
    );
}
