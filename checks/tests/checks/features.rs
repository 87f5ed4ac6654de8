//! Each crate's manifest: its metadata, and each of its features alone.

use crate::workspace::{cargo, libraries, name, output, root, target};

#[test]
fn every_feature_builds_alone() {
    let mut built = 0;
    for package in libraries() {
        let features = package["features"].as_object().unwrap();
        if features.is_empty() {
            continue;
        }
        for feature in features.keys().map(String::as_str).chain([""]) {
            let mut clippy = cargo(root(), &target("features"));
            clippy.args([
                "clippy",
                "--package",
                name(&package),
                "--no-default-features",
                "--features",
                feature,
            ]);
            // Every other build of the tests has all the features on.
            clippy.args(feature.is_empty().then_some("--all-targets"));
            output(clippy.args(["--", "-D", "warnings"]));
            built += 1;
        }
    }
    assert!(built > 15, "only {built} builds");
}

#[test]
fn products_work_without_kernels() {
    let mut test = cargo(root(), &target("features"));
    test.args(["test", "--package=ignis", "--no-default-features", "--features=blas,sys"]);
    let results = output(test.arg("--test=simulated"));
    assert!(results.contains("without_kernels::"), "{results}");
}

#[test]
fn every_crate_has_its_metadata_and_licences() {
    for package in libraries() {
        let name = name(&package);
        for field in ["description", "rust_version", "readme"] {
            assert!(package[field].is_string(), "{name} has no {field}");
        }
        for field in ["keywords", "categories"] {
            assert!(!package[field].as_array().unwrap().is_empty(), "{name} has no {field}");
        }
        assert_eq!(package["license"], "MIT OR Apache-2.0", "{name}");
        for licence in ["LICENSE-MIT", "LICENSE-APACHE"] {
            assert!(root().join(name).join(licence).is_file(), "{name} has no {licence}");
        }
    }
}
