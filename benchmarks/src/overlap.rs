//! An asynchronous copy on one stream beside a kernel on another.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use ignis_jit::{LaunchConfig, Module, Program};
use ignis_mem::resource::{Advice, Location, ManagedResource, PinnedResource, SystemResource};
use ignis_mem::{Device, DeviceBuffer, HostBuffer, MemoryResource, Stream};

use crate::table::{Table, figure, ratio};
use crate::timing::alternate;

const BYTES: usize = 256 << 20;
/// About as long as the copy takes over PCIe.
const KERNEL_MS: f64 = 6.0;
const BLOCK: u32 = 256;

pub fn run(device: Device, _: &[String]) -> Result<()> {
    let (copying, computing) = (Stream::new(device)?, Stream::new(device)?);
    let program = Program::new(include_str!("overlap.cu")).kernel("busy");
    let busy = Module::load(device, &program.compile(device.arch()?)?)?.kernel("busy")?;
    let blocks = 4 * device.properties()?.sm_count;
    let out = RefCell::new(DeviceBuffer::<f32>::zeroed(&computing, (blocks * BLOCK) as usize)?);
    let compute = |rounds: i32| -> Result<()> {
        let (out, config) = (&mut *out.borrow_mut(), LaunchConfig::new(blocks, BLOCK));
        // SAFETY: the buffer has an element for each thread.
        unsafe { busy.launch(&computing, config, (out, rounds)) }?;
        Ok(())
    };
    let millis = |work: &dyn Fn() -> Result<()>| -> Result<f64> {
        let start = Instant::now();
        work()?;
        copying.synchronize()?;
        computing.synchronize()?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    };
    let trial = alternate(&mut [&mut || millis(&|| compute(1_000_000))])?[0];
    #[allow(clippy::cast_possible_truncation, reason = "any whole number of rounds will do")]
    let rounds = (1e6 * KERNEL_MS / trial) as i32;

    let mut random = vec![0; BYTES];
    fastrand::Rng::with_seed(0).fill(&mut random);
    let header = ["host memory", "direction", "copy", "kernel", "both", "both ÷ longer"];
    let mut table = Table::new("A copy of 256 MiB beside a kernel: wall ms", &header);
    let kinds: [(&str, Arc<dyn MemoryResource>); 3] = [
        ("pinned", Arc::new(PinnedResource::new())),
        ("registered", Arc::new(SystemResource::registered(device)?)),
        ("managed", Arc::new(ManagedResource::new(device)?)),
    ];
    for (kind, resource) in kinds {
        let host = HostBuffer::from_host_in(&copying, &random, resource)?;
        if kind == "managed" {
            // Otherwise the pages could move to the device, and no later copy would cross the bus.
            let stay = Advice::PreferredLocation(Location::Host);
            ManagedResource::advise(&host, stay)?;
        }
        let pair = RefCell::new((host, DeviceBuffer::zeroed(&copying, BYTES)?));
        for direction in ["upload", "download"] {
            let copy = || -> Result<()> {
                let (host, buffer) = &mut *pair.borrow_mut();
                Ok(if direction == "upload" {
                    buffer.copy_from(&*host)
                } else {
                    host.copy_from(&*buffer)
                }?)
            };
            if direction == "download" {
                pair.borrow_mut().0.as_mut_slice()?.fill(0);
            }
            copy()?;
            ensure!(pair.borrow().0.as_slice()? == random, "the {kind} {direction} is wrong");
            let times = alternate(&mut [
                &mut || millis(&copy),
                &mut || millis(&|| compute(rounds)),
                &mut || millis(&|| copy().and_then(|()| compute(rounds))),
            ])?;
            let cells = times.iter().map(|&time| figure(time));
            let excess = ratio(times[2] / times[0].max(times[1]));
            table.row([kind.into(), direction.into()].into_iter().chain(cells).chain([excess]));
        }
    }
    table.print();
    Ok(())
}
