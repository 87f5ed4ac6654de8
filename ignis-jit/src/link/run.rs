//! Runs nvJitLink, and checks for the errors that it misses or does not report.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::{fs, slice};

use nvjitlink_sys::{nvJitLinkInputType as Type, nvJitLinkResult as Code};

use super::input::Input;
use super::nvjitlink::{Session, version};
use crate::compile::includes::{Stamp, Watch};
use crate::compile::{Dependencies, KernelEntry, Output, names, toolkit};
use crate::elf::{self, Cubin};
use crate::{Compiled, Error, LinkFailure, Result};

const DEVICE_RUNTIME: &str = "libcudadevrt.a";

/// All that decides a link's result.
pub(super) struct Link<'a> {
    inputs: Vec<Input<'a>>,
    options: Vec<CString>,
    lto: bool,
    /// The programs' kernels. The first `named` are those named with `Program::kernel`.
    kernels: Vec<KernelEntry>,
    pub(super) named: usize,
    variables: Vec<(String, String)>,
    /// The compiler's warnings.
    log: String,
}

fn failure(log: String) -> LinkFailure {
    LinkFailure { unresolved: Vec::new(), log }
}

impl<'a> Link<'a> {
    pub(super) fn new(
        programs: &[Compiled],
        inputs: Vec<Input<'a>>,
        options: Vec<String>,
        lto: bool,
    ) -> Result<Self> {
        if inputs.is_empty() {
            return Err(Error::InvalidProgram("the linker has no inputs".into()));
        }
        let options = options.into_iter().map(|option| {
            CString::new(&*option)
                .map_err(|_| Error::InvalidProgram(format!("the option {option:?} holds a NUL")))
        });
        let (mut kernels, mut named) = (Vec::<KernelEntry>::new(), 0);
        let mut places = HashMap::new();
        for first in [true, false] {
            named = kernels.len();
            for program in programs {
                let (own, others) = program.output.kernels.split_at(program.named);
                for kernel in if first { own } else { others } {
                    let name = kernel.signature.name();
                    let place = *places.entry(names::normal(name)).or_insert(kernels.len());
                    match kernels.get(place) {
                        // Linking can change the registers.
                        None => kernels.push(KernelEntry { resources: None, ..kernel.clone() }),
                        // Several programs may instantiate one template, or declare one kernel.
                        Some(known)
                            if known.symbol == kernel.symbol
                                && known.signature.parameters == kernel.signature.parameters => {}
                        Some(_) => {
                            return Err(failure(format!(
                                "two programs have different kernels called {name}"
                            ))
                            .into());
                        }
                    }
                }
            }
        }
        let logs: Vec<_> =
            programs.iter().map(Compiled::log).filter(|log| !log.is_empty()).collect();
        // nvJitLink refuses to optimise if no input holds IR.
        let may_hold_ir = |input: &Input<'_>| {
            ![Type::NVJITLINK_INPUT_CUBIN, Type::NVJITLINK_INPUT_PTX].contains(&input.kind)
        };
        let is_ir = |input: &Input<'_>| input.kind == Type::NVJITLINK_INPUT_LTOIR;
        Ok(Self {
            lto: lto && inputs.iter().any(may_hold_ir) || inputs.iter().any(is_ir),
            inputs,
            options: options.collect::<Result<_>>()?,
            kernels,
            named,
            variables: programs
                .iter()
                .flat_map(|program| program.output.variables.clone())
                .collect(),
            log: logs.join("\n\n"),
        })
    }

    pub(super) fn into_owned(self) -> Link<'static> {
        let Self { inputs, options, lto, kernels, named, variables, log } = self;
        let owned = |Input { name, kind, bytes, format }| Input {
            name,
            kind,
            bytes: bytes.into_owned().into(),
            format,
        };
        Link {
            inputs: inputs.into_iter().map(owned).collect(),
            options,
            lto,
            kernels,
            named,
            variables,
            log,
        }
    }

    /// The byte strings that the cache key hashes.
    pub(super) fn parts(&self) -> impl Iterator<Item = std::borrow::Cow<'_, [u8]>> {
        let rest =
            format!("{:?}", (&self.options, self.lto, &self.kernels, &self.variables, &self.log));
        let inputs = self.inputs.iter().flat_map(|input| [input.name.as_bytes(), &input.bytes]);
        inputs.map(Into::into).chain([rest.into_bytes().into()])
    }

    pub(super) fn run(&self) -> Result<(Output, Dependencies)> {
        self.check_definitions()?;
        let (mut lto, mut watches) = (self.lto, Vec::new());
        let mut linked = self.attempt(lto, None);
        if linked.as_ref().is_err_and(|failure| failure.log.contains("NO_MODULE_IN_PROGRAM")) {
            // None of the archives or objects holds IR.
            lto = false;
            linked = self.attempt(lto, None);
        }
        let is_runtimes = |name: &String| name.starts_with("__cuda") || name.starts_with("cuda");
        if let Err(failure) = &mut linked
            && failure.unresolved.iter().any(is_runtimes)
        {
            match device_runtime()? {
                Some((runtime, watch)) => {
                    watches.push(watch);
                    linked = self.attempt(lto, Some(&runtime));
                }
                None => {
                    failure.log += &format!(
                        "\nA kernel that launches kernels needs {DEVICE_RUNTIME}, which this toolkit lacks, as CUDA 12's \
                         wheels do; add it with Linker::file"
                    );
                }
            }
        }
        let (image, log) = linked?;
        self.check_names(&image)?;
        self.check_kernels(&image)?;
        let (kernels, variables) = (self.kernels.clone(), self.variables.clone());
        let log = format!("{}\n\n{log}", self.log).trim().to_owned();
        Ok((Output { image, is_ptx: false, log, kernels, variables }, Ok(watches)))
    }

    /// Refuses duplicate definitions. nvJitLink 13.0 only prints them to standard error, and
    /// succeeds.
    fn check_definitions(&self) -> Result<(), LinkFailure> {
        let mut owners = HashMap::new();
        for input in &self.inputs {
            for symbol in input.definitions() {
                if let Some(first) = owners.insert(symbol.clone(), &input.name) {
                    let symbol = elf::readable(&[symbol]);
                    return Err(failure(format!(
                        "{symbol} is defined in both {first} and {}",
                        input.name
                    )));
                }
            }
        }
        Ok(())
    }

    /// Refuses static kernels or variables with the same name. The linker keeps both, and the
    /// driver might return either one, whichever signature was recorded.
    fn check_names(&self, image: &[u8]) -> Result<(), LinkFailure> {
        let (mut seen, mut twice) = (HashSet::new(), HashSet::new());
        for symbol in Cubin::new(image).symbols().into_iter().filter(|symbol| symbol.is_defined) {
            // LTO renames the second to `name$N`.
            let numbered =
                symbol.name.rsplit_once('$').filter(|(_, number)| number.parse::<u32>().is_ok());
            let name = numbered.map_or(&*symbol.name, |(name, _)| name).to_owned();
            twice.extend(seen.replace(name));
        }
        let kernels = self.kernels.iter().map(|kernel| (kernel.signature.name(), &kernel.symbol));
        let mut all =
            kernels.chain(self.variables.iter().map(|(name, symbol)| (name.as_str(), symbol)));
        match all.find(|(_, symbol)| twice.contains(*symbol)) {
            Some((name, _)) => {
                Err(failure(format!("several inputs each have their own {name}; rename one")))
            }
            None => Ok(()),
        }
    }

    /// Refuses a named kernel that is declared but never defined. Nothing references it, so
    /// nvJitLink does not notice.
    fn check_kernels(&self, image: &[u8]) -> Result<(), LinkFailure> {
        if self.options.iter().any(|option| option.as_bytes().starts_with(b"-kernels-used")) {
            return Ok(());
        }
        let symbols = Cubin::new(image).symbols().into_iter();
        let defined: HashSet<_> = symbols.filter(|s| s.is_defined).map(|s| s.name).collect();
        let missing = self.kernels.iter().filter(|kernel| !defined.contains(&kernel.symbol));
        let unresolved: Vec<_> =
            missing.map(|kernel| elf::readable(slice::from_ref(&kernel.symbol))).collect();
        if unresolved.is_empty() {
            Ok(())
        } else {
            Err(LinkFailure { unresolved, log: String::new() })
        }
    }

    /// Gives the cubin and the log.
    fn attempt(
        &self,
        lto: bool,
        runtime: Option<&Input<'_>>,
    ) -> Result<(Vec<u8>, String), LinkFailure> {
        let mut options = self.options.clone();
        // With a driver, nvJitLink keeps its steps in the driver's cache, and a hit repeats none of the
        // messages that are read below.
        options.extend((version() >= (12, 5)).then(|| c"-no-cache".into()));
        options.extend(lto.then(|| c"-lto".into()));
        let (mut session, created) = Session::new(&options);
        created.map_err(|code| {
            failure(format!("nvJitLink refused its options ({}): {}", code.0, session.log()))
        })?;
        for input in self.inputs.iter().chain(runtime) {
            // SAFETY: a failure ends the loop. Each input is NVRTC's or the toolkit's, or the caller vouched for it.
            unsafe { session.add(input) }.map_err(|_| {
                let format =
                    input.format.map(|format| format!(", which is {format}")).unwrap_or_default();
                failure(format!("nvJitLink refused {}{format}:\n{}", input.name, session.log()))
            })?;
        }
        // SAFETY: no step has failed.
        let completed = unsafe { session.complete() };
        let log = session.log();
        // For an undefined variable, LTO only warns, and defines it.
        let marks = ["Unresolved extern ", "Cannot take address of function "];
        let mut unresolved: Vec<_> =
            (log.lines().filter(|line| marks.iter().any(|mark| line.contains(mark))))
                .filter_map(|line| Some(line.split('\'').nth(1)?.to_owned()))
                .collect();
        if completed == Err(Code::NVJITLINK_ERROR_INTERNAL) {
            // nvJitLink 12.4 leaves these out of its log.
            unresolved.extend(Cubin::new(&session.cubin()).undefined());
        }
        if completed.is_err() || !unresolved.is_empty() {
            let unresolved =
                unresolved.into_iter().map(|symbol| elf::readable(&[symbol])).collect();
            return Err(LinkFailure { unresolved, log });
        }
        let image = session.cubin();
        Cubin::new(&image)
            .check()
            .map_err(|why| failure(format!("nvJitLink made no cubin: {why}\n{log}")))?;
        Ok((image, log))
    }
}

fn device_runtime() -> Result<Option<(Input<'static>, Watch)>> {
    let mut paths = toolkit::headers().lib_dirs.iter().map(|dir| dir.join(DEVICE_RUNTIME));
    let Some((file, path)) = paths.find_map(|path| Some((path.metadata().ok()?, path))) else {
        return Ok(None);
    };
    let bytes = fs::read(&path).map_err(|error| Error::io(&path, error))?;
    Ok(Some((Input::new(DEVICE_RUNTIME, bytes.into())?, Watch::Stamp(path, Stamp::of(&file)))))
}
