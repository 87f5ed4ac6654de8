//! A model's files, on disk or on the Hugging Face Hub.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hf_hub::api::sync::{ApiBuilder, ApiRepo};
use serde_json::Value;

/// Where a model's files come from.
pub enum Folder {
    /// A folder on disk.
    Local(PathBuf),
    /// A model of the Hub. Each file is downloaded into the user's cache when first needed.
    Hub(Box<ApiRepo>),
}

impl Folder {
    /// The folder `model`, or else the Hub's model of that name.
    ///
    /// # Errors
    /// If it is neither a folder nor of the form `owner/name`.
    pub fn open(model: &str) -> Result<Self> {
        if Path::new(model).is_dir() {
            return Ok(Self::Local(model.into()));
        }
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_name = model.split_once('/').is_some_and(|(a, b)| is_word(a) && is_word(b));
        ensure!(is_name, "{model} is neither a folder nor a model's name (owner/name)");
        let mut api = ApiBuilder::from_env();
        if let Ok(token) = std::env::var("HF_TOKEN") {
            api = api.with_token(Some(token));
        }
        Ok(Self::Hub(Box::new(api.build()?.model(model.into()))))
    }

    pub(crate) fn file(&self, name: &str) -> Result<PathBuf> {
        // A checkpoint's index chooses some of these names.
        ensure!(Path::new(name).file_name() == Some(name.as_ref()), "{name} is not a file's name");
        match self {
            Self::Local(folder) => {
                let path = folder.join(name);
                ensure!(path.is_file(), "{} is missing", path.display());
                Ok(path)
            }
            Self::Hub(hub) => hub.get(name).with_context(|| format!("cannot download {name}")),
        }
    }
}

pub(crate) fn read_json(path: &Path) -> Result<Value> {
    let read = || -> Result<Value> {
        Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
