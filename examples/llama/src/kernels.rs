//! Compiles the kernels for one model's sizes.

use std::any::TypeId;

use anyhow::Result;
use ignis::blas::Half;
use ignis::jit::Compiled;
use ignis::prelude::*;

use crate::Config;

const THREADS: u32 = 512;

macro_rules! kernels {
    ($($name:ident),*) => {
        pub struct Kernels {
            $(pub $name: Kernel,)*
            dependent: bool,
        }

        const NAMES: &[&str] = &[$(stringify!($name)),*];

        impl Kernels {
            pub fn load<T: Half>(device: Device, config: &Config) -> Result<Self> {
                let arch = device.arch()?;
                let module = Module::load(device, &compile::<T>(config, arch)?)?;
                let dependent = arch >= Arch::new(9, 0);
                Ok(Self { $($name: module.kernel(stringify!($name))?,)* dependent })
            }
        }
    };
}
kernels!(embed, rms_norm, remember, attend, swiglu, argmax, advance, randomize);

impl Kernels {
    /// So many blocks for each of `rows` tokens, started early where the card can.
    pub fn blocks(&self, blocks: u32, rows: u32) -> LaunchConfig {
        LaunchConfig::new((blocks, rows), THREADS).dependent(self.dependent)
    }

    /// The same, with at least so many threads for each token.
    pub fn threads(&self, threads: u32, rows: u32) -> LaunchConfig {
        self.blocks(threads.div_ceil(THREADS), rows)
    }
}

pub fn is_f16<T: Half>() -> bool {
    TypeId::of::<T>() == TypeId::of::<f16>()
}

fn compile<T: Half>(config: &Config, arch: Arch) -> Result<Compiled> {
    let program = Program::new(include_str!("kernels.cu"))
        .header("attention.cuh", include_str!("attention.cuh"))
        .header("common.cuh", include_str!("common.cuh"))
        .define("F16", u8::from(is_f16::<T>()))
        .define("THREADS", THREADS)
        .define("VOCABULARY", config.vocabulary)
        .define("HIDDEN", config.hidden)
        .define("INTERMEDIATE", config.intermediate)
        .define("HEADS", config.heads)
        .define("KV_HEADS", config.kv_heads)
        .define("HEAD_DIM", config.head_dim)
        .define("CONTEXT", config.context)
        .define("EPSILON", format!("{:e}", config.epsilon));
    Ok(NAMES.iter().fold(program, |program, &name| program.kernel(name)).compile(arch)?)
}

#[test]
fn kernels_compile_with_the_parameters_that_their_launches_pass() -> Result<()> {
    let config = Config::parse(&serde_json::json!({"vocab_size": 128256, "hidden_size": 4096,
        "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32}))?;
    let expected = [
        "void embed(float*, const Half*, const unsigned int*)",
        "void rms_norm(Half*, const float*, const Half*)",
        "void remember(Half*, const float*, const float*, const unsigned int*)",
        "void attend(Half*, Half*, const float*, const float*, const unsigned int*)",
        "void swiglu(Half*, const float*)",
        "void argmax(unsigned long long*, const float*)",
        "void advance(unsigned int*, unsigned int*, unsigned long long*, unsigned int)",
        "void randomize(Half*, unsigned long, unsigned long long, float, float)",
    ];
    let (new, old) = (Arch::new(9, 0), Arch::new(7, 5));
    for compiled in [compile::<bf16>(&config, new)?, compile::<f16>(&config, old)?] {
        for (name, expected) in NAMES.iter().zip(expected) {
            assert_eq!(compiled.signature(name)?.to_string(), expected);
        }
    }
    Ok(())
}
