//! Follows a program's includes before it compiles, and notes every place that they may lead.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::includes::{self, Include};
use super::watch::{Found, Stamp, Watch, look};
use crate::compile::{Job, OwnFiles, text, toolkit};
use crate::{Error, Result};

const MAX_DEPTH: usize = 200;
const UNREADABLE: &str = "a header is not an ordinary, readable text file";

#[derive(Default)]
pub(super) struct Survey {
    watches: Vec<Watch>,
    /// The user's files as they were before the compile. Their content alone would not show a
    /// change that was undone again.
    stamps: Vec<(PathBuf, Stamp)>,
    doubt: Option<&'static str>,
    /// Breadth first, so that a file's depth is the least that it can be included at.
    pending: VecDeque<Includer>,
    /// Each path tried, and the real path of the file there.
    seen: HashMap<PathBuf, Option<PathBuf>>,
    /// By real path, so that a cycle through `..` or a link ends.
    files: HashMap<PathBuf, Header>,
    /// The real paths that each name leads to first. A quoted name may lead to several.
    targets: HashMap<Vec<u8>, HashSet<PathBuf>>,
}

struct Header {
    in_toolkit: bool,
    /// Its text, if NVRTC would misread the file, as it does one with a byte order mark.
    cleaned: Option<Vec<u8>>,
}

struct Includer {
    includes: Vec<Include>,
    /// Where its quoted includes are looked for first.
    dir: Option<PathBuf>,
    in_toolkit: bool,
    depth: usize,
}

impl Includer {
    fn depth_of(&self, included: &Path) -> Result<usize> {
        if self.depth < MAX_DEPTH || self.in_toolkit {
            return Ok(self.depth + 1);
        }
        let name = included.display();
        Err(Error::InvalidProgram(format!(
            "{name} is past the limit of {MAX_DEPTH} nested includes"
        )))
    }
}

impl Survey {
    pub(super) fn of(job: &Job<'_>) -> Result<Self> {
        let mut survey = Self::default();
        text::check_nesting(job.name, &job.source)?;
        job.headers.iter().try_for_each(|(name, text)| text::check_nesting(name, text))?;
        survey.add(&job.source, None, false, 0);
        for text in job.options.iter().chain(job.raw_options).chain([&job.defines]) {
            survey.add(text.as_bytes(), None, false, 0);
        }
        let toolkit = toolkit::headers();
        if !toolkit.beside_library && !survey.pending.is_empty() {
            survey.watches.push(Watch::ToolkitDirs(toolkit.dirs.clone()));
        }
        let mut in_memory: HashMap<_, _> =
            job.headers.iter().map(|(name, text)| (name.as_bytes(), Some(text))).collect();

        while let Some(includer) = survey.pending.pop_front() {
            for include in &includer.includes {
                let name = Path::new(OsStr::from_bytes(&include.name));
                match in_memory.get_mut(&include.name[..]).map(Option::take) {
                    // NVRTC takes it to be in the current folder, so its paths stay relative.
                    Some(Some(text)) => {
                        survey.add(text, name.parent(), false, includer.depth_of(name)?)
                    }
                    Some(None) => {}
                    None => survey.search(job, include, &includer)?,
                }
            }
        }
        Ok(survey)
    }

    fn add(&mut self, text: &[u8], dir: Option<&Path>, in_toolkit: bool, depth: usize) {
        let scan = includes::scan(text);
        if !in_toolkit {
            self.doubt = self.doubt.or(scan.doubt);
        }
        if !scan.includes.is_empty() {
            let dir = dir.map(Path::to_owned);
            self.pending.push_back(Includer { includes: scan.includes, dir, in_toolkit, depth });
        }
    }

    /// Visits every match, not only the first, which also covers `#include_next`.
    fn search(&mut self, job: &Job<'_>, include: &Include, by: &Includer) -> Result<()> {
        let name = Path::new(OsStr::from_bytes(&include.name));
        let beside = by.dir.iter().filter(|_| include.quoted);
        let dirs = beside.chain(&job.include_dirs).chain(&toolkit::headers().dirs);
        let mut first = None;
        let paths = dirs.map(|dir| dir.join(name)).chain(name.is_absolute().then(|| name.into()));
        // NVRTC also tries this suffix on a name that has none.
        let with_suffixed = |path: PathBuf| {
            let suffixed = path.extension().is_none().then(|| path.with_extension("stdh"));
            [path].into_iter().chain(suffixed)
        };
        for path in paths.flat_map(with_suffixed) {
            if !self.seen.contains_key(&path) {
                let real = self.visit(&path, is_in_toolkit(&path, by, job), by)?;
                self.seen.insert(path.clone(), real);
            }
            first = first.or_else(|| self.seen[&path].clone());
        }
        self.targets.entry(include.name.clone()).or_default().extend(first);
        Ok(())
    }

    /// Gives the real path, if there is a file.
    fn visit(&mut self, path: &Path, in_toolkit: bool, by: &Includer) -> Result<Option<PathBuf>> {
        match look(path) {
            // What the toolkit lacks of its own includes is the host's library, and stays away.
            Found::Nothing if in_toolkit && by.in_toolkit => {}
            Found::Nothing => self.watches.push(Watch::Absent(path.into())),
            Found::Unknown => self.doubt = Some(UNREADABLE),
            Found::File(stamp) => match self.read(path, stamp, in_toolkit, by.depth_of(path)?) {
                Err(Error::Io { .. }) => self.doubt = Some(UNREADABLE),
                other => return other.map(Some),
            },
        }
        Ok(None)
    }

    fn read(
        &mut self,
        path: &Path,
        stamp: Stamp,
        in_toolkit: bool,
        depth: usize,
    ) -> Result<PathBuf> {
        let dir = Path::new(".").join(path.parent().unwrap_or(path));
        let real = dir.canonicalize().unwrap_or(dir).join(path.file_name().unwrap_or_default());
        let known = self.files.contains_key(&real);
        if known && in_toolkit {
            return Ok(real);
        }
        let bytes = text::read(path)?;
        if in_toolkit {
            self.watches.push(Watch::Stamp(path.into(), stamp));
        } else {
            self.stamps.push((path.into(), stamp));
            self.watches.push(Watch::Content(path.into(), blake3::hash(&bytes).into()));
        }
        if !known {
            let text = text::clean("", &bytes).ok();
            match &text {
                Some(text) => {
                    if !in_toolkit {
                        text::check_nesting(path.display(), text)?;
                    }
                    self.add(text, path.parent(), in_toolkit, depth);
                }
                None => self.doubt = Some(UNREADABLE),
            }
            let cleaned = text.filter(|text| **text != *bytes).map(Into::into);
            self.files.insert(real.clone(), Header { in_toolkit, cleaned });
        }
        Ok(real)
    }

    pub(super) fn own_files(&self) -> OwnFiles {
        let mut own = OwnFiles::default();
        for (name, targets) in &self.targets {
            let Ok(name) = str::from_utf8(name) else { continue };
            for (path, file) in targets.iter().map(|path| (path, &self.files[path])) {
                own.names.extend((!file.in_toolkit).then(|| name.to_owned()));
                // A header in memory answers to its name from everywhere. The text goes under its
                // real path, so that it finds its neighbours and is one file for `#pragma once`.
                if let (1, Some(text), Some(path)) = (targets.len(), &file.cleaned, path.to_str()) {
                    let forward = || format!("#include \"{path}\"\n").into_bytes();
                    own.replacements.entry(name.into()).or_insert_with(forward);
                    own.replacements.insert(path.into(), text.clone());
                }
            }
        }
        own
    }

    /// After the compile: what its result depends on, or why that is not known.
    pub(super) fn finish(self) -> Result<Vec<Watch>, &'static str> {
        if let Some(doubt) = self.doubt {
            return Err(doubt);
        }
        let untouched = self.stamps.iter().all(|(path, stamp)| stamp.is_on(path));
        if untouched && self.watches.iter().all(Watch::holds) {
            Ok(self.watches)
        } else {
            Err("a header changed during the compile")
        }
    }
}

/// A project may itself lie under the toolkit's folder, where that is `/usr/include`.
fn is_in_toolkit(path: &Path, by: &Includer, job: &Job<'_>) -> bool {
    let toolkit = &toolkit::headers().dirs;
    let mut own_dirs = job.include_dirs.iter().filter(|dir| !toolkit.contains(dir));
    toolkit.iter().any(|dir| path.starts_with(dir))
        && (by.in_toolkit || !own_dirs.any(|dir| path.starts_with(dir)))
}
