//! The README and the pages under `docs`.

use std::fs;
use std::path::PathBuf;

use crate::workspace::root;

fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let all = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

#[test]
fn readme_shows_the_first_example() {
    let example = read("ignis/examples/first.rs");
    assert!(read("README.md").contains(&example[example.find("use ignis").unwrap()..]));
}

#[test]
fn every_page_is_listed_and_compiled() {
    for page in pages() {
        let name = format!("docs/{}", page.file_name().unwrap().display());
        assert!(read("README.md").contains(&name), "the README does not list {name}");
        assert!(read("checks/src/lib.rs").contains(&name), "{name} is not compiled");
    }
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages().into_iter().chain([root().join("README.md")]) {
        for rest in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = rest.split([')', '#']).next().unwrap();
            assert!(
                link.contains("://") || page.with_file_name(link).exists(),
                "{link} in {}",
                page.display()
            );
        }
    }
}
