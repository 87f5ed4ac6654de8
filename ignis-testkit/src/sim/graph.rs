//! Capture and replay of copies and fills.

use ignis_mem::ErrorCode;

use super::transfer::Transfer;
use super::{Runtime, Status};

#[allow(missing_docs, clippy::missing_errors_doc)]
impl Runtime {
    fn graph(&mut self, graph: usize) -> Status<Vec<Transfer>> {
        self.graphs.get(&graph).cloned().ok_or_else(|| self.violation("the graph does not exist"))
    }

    fn add_graph(&mut self, nodes: Vec<Transfer>) -> usize {
        let handle = self.new_handle();
        self.graphs.insert(handle, nodes);
        handle
    }

    pub fn begin_capture(&mut self, stream: usize, _mode: u32) -> Status {
        self.running_queue(stream).map(|queue| self.queues[queue].capture = Some(Vec::new()))
    }

    pub fn end_capture(&mut self, stream: usize, out: &mut usize) -> Status {
        let queue = self.queue(stream)?;
        let nodes = self.queues[queue].capture.take().ok_or(ErrorCode::cudaErrorIllegalState)?;
        *out = self.add_graph(nodes);
        Ok(())
    }

    pub fn is_capturing(&mut self, stream: usize, out: &mut u32) -> Status {
        self.queue(stream).map(|queue| *out = self.queues[queue].capture.is_some().into())
    }

    pub fn instantiate(&mut self, out: &mut usize, graph: usize, _flags: u64) -> Status {
        self.graph(graph).map(|nodes| *out = self.add_graph(nodes))
    }

    pub fn launch_graph(&mut self, graph: usize, stream: usize) -> Status {
        let queue = self.running_queue(stream)?;
        self.graph(graph)?.into_iter().try_for_each(|node| self.queue_transfer(queue, node))
    }

    pub fn destroy_graph(&mut self, graph: usize) -> Status {
        self.graph(graph).map(|_| drop(self.graphs.remove(&graph)))
    }
}
