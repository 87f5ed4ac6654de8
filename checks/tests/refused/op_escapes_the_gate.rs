use ignis::prelude::*;

fn escape(stream: &Stream) -> ignis::mem::Result<()> {
    let op = stream.enqueue(|op| Ok(op))?;
    op.refuse_capture("nothing")
}

fn main() {}
