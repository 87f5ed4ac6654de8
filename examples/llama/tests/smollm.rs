//! The loader and the tokenizer on a real model. It downloads 270 MB, and needs no GPU:
//! `cargo test -p llama --test smollm`.

use anyhow::Result;
use ignis::prelude::bf16;
use llama::{Checkpoint, Config, Folder, Text};

#[test]
fn a_real_model_is_read() -> Result<()> {
    let folder = Folder::open("HuggingFaceTB/SmolLM2-135M-Instruct")?;
    let config = Config::read(&folder)?;
    assert_eq!(config.context(), 8192);

    let (text, prompt) = (Text::read(&folder)?, "Grüße from the crab 🦀, 你好!");
    let tokens = text.encode(prompt)?;
    config.check_prompt(&tokens, config.context())?;
    assert_eq!(tokens.into_iter().map(text.decoder()).collect::<Result<String>>()?, prompt);
    assert_eq!(text.encode("<|im_end|>")?, [2]);
    assert!(config.ends_text(2) && !config.ends_text(3));

    let checkpoint = Checkpoint::open(&folder)?;
    let bytes = checkpoint.read("model.layers.29.self_attn.k_proj.weight", &[192, 576])?;
    let values = bytes.chunks(2).map(|pair| bf16::from_le_bytes([pair[0], pair[1]]).to_f32());
    let spread = (values.map(|x| x * x).sum::<f32>() / (192.0 * 576.0)).sqrt();
    assert!(!checkpoint.is_f16() && (0.01..1.0).contains(&spread), "{spread}");
    Ok(())
}
