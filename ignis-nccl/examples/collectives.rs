//! Measures the collectives, and what a call costs the host beside NCCL's own: `cargo xtask bench collectives`.
//!
//! Alone it takes every GPU of the machine, with a thread for each. Under `torchrun` it is one rank.
//! `host` leaves out the bandwidths, which ranks that share a card take many minutes over.

use std::ptr::null_mut;
use std::time::Instant;

use ignis_nccl::mem::{Device, DeviceBuffer, Stream};
use ignis_nccl::sys::{self, ncclResult_t as Code};
use ignis_nccl::{Communicator, Reduction::Sum};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const SIZES: [usize; 4] = [4 << 10, 256 << 10, 16 << 20, 256 << 20];
/// Few enough to fit the driver's queue, so that the host never waits for the GPU.
const CALLS: u32 = 20;
const ROUNDS: usize = 21;

fn main() -> Outcome {
    let options: Vec<_> = std::env::args().skip(1).collect();
    let only_host = options == ["host"];
    if !only_host && !options.is_empty() {
        return Err("usage: cargo xtask bench collectives [host]".into());
    }
    let measure = |comm: &Communicator| measure(comm, only_host);
    if let Ok(local_rank) = std::env::var("LOCAL_RANK") {
        let stream =
            Stream::new(Device::new(local_rank.parse::<usize>()? % Device::count()?.max(1))?)?;
        // SAFETY: every rank runs this program.
        return measure(&unsafe { Communicator::builder_from_env()?.connect(&stream) }?);
    }
    let count = Device::count()?;
    if count < 2 {
        return Err(format!("this needs 2 GPUs or a launcher, but {count} are visible").into());
    }
    let streams = (0..count).map(|ordinal| Stream::new(Device::new(ordinal)?));
    // SAFETY: every rank runs `measure`.
    let comms = unsafe { Communicator::connect_all(&streams.collect::<Result<Vec<_>, _>>()?) }?;
    std::thread::scope(|scope| {
        let threads: Vec<_> = comms.iter().map(|comm| scope.spawn(|| measure(comm))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a rank panicked")?)
    })
}

fn measure(comm: &Communicator, only_host: bool) -> Outcome {
    let device = comm.stream().device();
    device.make_current()?;
    let report = format!(
        "{} ranks; rank 0 has {}\n{}{}",
        comm.ranks(),
        device.name()?,
        if only_host { String::new() } else { bandwidth(comm)? },
        host_cost(comm)?
    );
    comm.barrier()?;
    if comm.rank() == 0 {
        print!("{report}");
    }
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn bandwidth(comm: &Communicator) -> Outcome<String> {
    type Collective =
        fn(&Communicator, &DeviceBuffer<f32>, &mut DeviceBuffer<f32>) -> ignis_nccl::Result<()>;
    let (stream, ranks) = (comm.stream(), comm.ranks());
    // Each with how often the data crosses a link, and what it makes of ones.
    let collectives: [(&str, f64, usize, Collective); 3] = [
        ("all_reduce", 2.0, ranks, |comm, from, to| comm.all_reduce_into(from, to, Sum)),
        ("all_gather", 1.0, 1, |comm, from, to| {
            comm.all_gather_into(from.slice(..to.len() / comm.ranks())?, to)
        }),
        ("all_to_all", 1.0, 1, |comm, from, to| comm.all_to_all_into(from, to)),
    ];
    let mut table =
        String::from("\n| collective | KiB | µs in a graph | bus GB/s |\n|---|--:|--:|--:|\n");
    for (name, passes, expected, collective) in collectives {
        for bytes in SIZES {
            let len = (bytes / 4).next_multiple_of(ranks);
            let (mut input, mut output) =
                (DeviceBuffer::zeroed(stream, len)?, DeviceBuffer::zeroed(stream, len)?);
            input.fill(1.0)?;
            let ((), graph) = stream
                .capture(|| (0..CALLS).try_for_each(|_| collective(comm, &input, &mut output)))?;
            let times =
                (0..5).map(|_| stream.time(|| graph.launch()).map(|time| time.as_secs_f64()));
            let seconds = median(times.collect::<Result<_, _>>()?) / f64::from(CALLS);
            if output.to_vec()?.iter().any(|&value| value != expected as f32) {
                return Err(format!("{name} of {len} elements is wrong").into());
            }
            let moved = passes * (4 * len) as f64 * (ranks - 1) as f64 / ranks as f64;
            table += &format!(
                "| {name} | {} | {:.1} | {:.1} |\n",
                bytes >> 10,
                seconds * 1e6,
                moved / seconds / 1e9
            );
        }
    }
    Ok(table)
}

/// A communicator of the same ranks, with nothing of ignis's round it.
struct Raw(sys::ncclComm_t);

impl Raw {
    fn beside(comm: &Communicator, blocking: bool) -> Outcome<Self> {
        let (mut id, mut raw) = (sys::ncclUniqueId::default(), Self(null_mut()));
        if comm.rank() == 0 {
            // SAFETY: `id` outlives the call.
            raw.settle(unsafe { sys::ncclGetUniqueId(&mut id) })?;
        }
        let mut shared = DeviceBuffer::from_host(comm.stream(), &id.internal)?;
        comm.broadcast(&mut shared, 0)?;
        shared.copy_to_host(&mut id.internal)?;
        let mut config =
            sys::ncclConfig_t { blocking: blocking.into(), ..sys::ncclConfig_t::initializer() };
        let (rank, ranks) = (comm.rank().try_into()?, comm.ranks().try_into()?);
        // SAFETY: both pointers outlive the call, and every rank makes it.
        let code = unsafe { sys::ncclCommInitRankConfig(&mut raw.0, ranks, id, rank, &mut config) };
        raw.settle(code).map(|()| raw)
    }

    fn settle(&self, mut code: Code) -> Outcome {
        while code == Code::ncclInProgress {
            // SAFETY: the handle is alive, and `code` outlives the call.
            unsafe { sys::ncclCommGetAsyncError(self.0, &mut code) };
        }
        if code == Code::ncclSuccess {
            Ok(())
        } else {
            Err(format!("NCCL error {}", code.0).into())
        }
    }

    fn all_reduce(&self, buffer: &mut DeviceBuffer<f32>) -> Outcome {
        let (at, len, stream) =
            (buffer.as_raw_mut().cast(), buffer.len(), buffer.stream().as_raw());
        let (float, sum) = (sys::ncclDataType_t::ncclFloat32, sys::ncclRedOp_t::ncclSum);
        // SAFETY: the buffer has that length and is this stream's, and every rank makes this call.
        self.settle(unsafe { sys::ncclAllReduce(at, at, len, float, sum, self.0, stream) })
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        // SAFETY: this is the handle's last use, and NCCL accepts a null one.
        unsafe { sys::ncclCommAbort(self.0) };
    }
}

/// The sides take turns in a rotating order, so that drift touches them alike.
fn host_cost(comm: &Communicator) -> Outcome<String> {
    type Side<'a> = &'a dyn Fn(&mut DeviceBuffer<f32>) -> Outcome;
    let (same, blocking) = (Raw::beside(comm, false)?, Raw::beside(comm, true)?);
    let sides: [(&str, Side<'_>); 3] = [
        ("ignis", &|buffer| Ok(comm.all_reduce(buffer, Sum)?)),
        ("NCCL, non-blocking as in ignis", &|buffer| same.all_reduce(buffer)),
        ("NCCL, blocking", &|buffer| blocking.all_reduce(buffer)),
    ];
    let (mut buffer, mut times) =
        (DeviceBuffer::zeroed(comm.stream(), 256)?, [const { Vec::new() }; 3]);
    for round in 0..ROUNDS {
        for side in (0..sides.len()).map(|turn| (round + turn) % sides.len()) {
            let start = Instant::now();
            (0..CALLS).try_for_each(|_| sides[side].1(&mut buffer))?;
            times[side].push(start.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS));
            comm.barrier()?;
        }
    }
    let times = times.map(median);
    let mut table =
        String::from("\n| all_reduce of 1 KiB | host µs | ignis ÷ this |\n|---|--:|--:|\n");
    for ((name, _), time) in sides.iter().zip(times) {
        table += &format!("| {name} | {time:.2} | {:.3}× |\n", times[0] / time);
    }
    Ok(table)
}
