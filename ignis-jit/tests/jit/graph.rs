//! Launches in a graph capture.

use ignis_jit::{Error, LaunchConfig, Result};
use ignis_mem::DeviceBuffer;

use crate::support::*;

const ADD: &str = "__constant__ float step;
    __global__ void add(float* sum, const float* x) { *sum += *x + step; }";

#[test]
#[ignore = "needs a CUDA device"]
fn graph_outlives_a_module_and_buffers_made_in_its_capture() {
    let stream = stream();
    let mut sum = DeviceBuffer::<f32>::zeroed(&stream, 1).unwrap();
    let x = DeviceBuffer::from_host(&stream, &[3.0f32]).unwrap();
    let captured = stream.capture(|| -> Result<()> {
        let module = load(program(ADD).kernel("add"));
        let mut step = DeviceBuffer::<f32>::zeroed(&stream, 1)?;
        step.fill(0.5)?;
        // SAFETY: only this stream uses the module.
        unsafe { module.variable("step")?.copy_from(&stream, &step) }?;
        let config = LaunchConfig::new(1, 1).shared_memory(60 << 10);
        // SAFETY: it uses one element of each.
        unsafe { module.kernel("add")?.launch(&stream, config, (&mut sum, &x)) }
    });
    let ((), graph) = captured.unwrap();
    drop(x);
    let _takes_what_was_freed = DeviceBuffer::from_host(&stream, &[1000.0f32]).unwrap();
    let _other_code = kernel(SCALE, "scale");
    assert_eq!(sum.to_vec().unwrap(), [0.0]);

    let _stall = stall(&stream);
    (0..3).for_each(|_| graph.launch().unwrap());
    drop(graph);
    assert_eq!(sum.to_vec().unwrap(), [10.5]);
}

#[test]
#[ignore = "needs a CUDA device"]
fn compiling_and_loading_work_inside_a_captured_enqueue() {
    let stream = stream();
    let mut x = DeviceBuffer::from_host(&stream, &[1.0f32, 2.0]).unwrap();
    let captured = stream.capture(|| {
        stream.try_enqueue(|op| {
            drop(kernel(ADD, "add"));
            let (scale, config) = (kernel(SCALE, "scale"), LaunchConfig::linear(2));
            // SAFETY: there are two elements.
            unsafe { scale.launch_within(op, config, (&mut x, 3.0f32, 2)) }
        })
    });
    let ((), graph) = captured.unwrap();
    (0..2).for_each(|_| graph.launch().unwrap());
    assert_eq!(x.to_vec().unwrap(), [9.0, 18.0]);
}

#[test]
#[ignore = "needs a CUDA device"]
fn what_waits_is_refused_in_a_capture_and_records_nothing() {
    let (stream, module) = (stream(), load(program(ADD).kernel("add")));
    let (add, step) = (module.kernel("add").unwrap(), module.variable("step").unwrap());
    let mut sum = DeviceBuffer::<f32>::zeroed(&stream, 1).unwrap();
    let (x, config) =
        (DeviceBuffer::from_host(&stream, &[1.0f32]).unwrap(), LaunchConfig::new(1, 1));
    let captured = stream.capture(|| -> Result<_> {
        // SAFETY: the kernel uses one element of each, and only this stream uses the module.
        unsafe {
            add.launch(&stream, config, (&mut sum, &x))?;
            Ok([
                add.launch_sync(&stream, config, (&mut sum, &x)),
                add.launch_timed(&stream, config, (&mut sum, &x)).map(drop),
                step.copy_from_host(&stream, &[5.0f32]),
                step.copy_to_host(&stream, &mut [0.0f32]),
            ])
        }
    });
    let (refusals, graph) = captured.unwrap();
    for result in refusals {
        assert!(
            matches!(result, Err(Error::Mem(ignis_mem::Error::NotCapturable { .. }))),
            "{result:?}"
        );
    }
    graph.launch().unwrap();
    assert_eq!(sum.to_vec().unwrap(), [1.0]);
}
