//! Text to tokens and back.

use anyhow::{Context, Error, Result};
use tokenizers::Tokenizer;

use crate::Folder;

/// A model's tokenizer.
pub struct Text(Tokenizer);

impl Text {
    /// Reads `tokenizer.json`.
    ///
    /// # Errors
    /// If it is missing or damaged.
    pub fn read(folder: &Folder) -> Result<Self> {
        let tokenizer = Tokenizer::from_file(folder.file("tokenizer.json")?);
        let mut tokenizer = tokenizer.map_err(Error::msg).context("cannot read tokenizer.json")?;
        // Settings left over from training would cut or pad a prompt without a word.
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::msg)?;
        Ok(Self(tokenizer))
    }

    /// The tokens of a prompt, with the start-of-text token if the model has one.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn encode(&self, prompt: &str) -> Result<Vec<u32>> {
        Ok(self.0.encode(prompt, true).map_err(Error::msg)?.get_ids().to_vec())
    }

    /// A function from each token in turn to the text that it adds: none until a character is whole.
    pub fn decoder(&self) -> impl FnMut(u32) -> Result<String> {
        let mut stream = self.0.decode_stream(true);
        move |token| Ok(stream.step(token).map_err(Error::msg)?.unwrap_or_default())
    }
}
