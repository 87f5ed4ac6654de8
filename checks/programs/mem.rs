use ignis_mem::{Device, DeviceBuffer, Error, Stream};

fn main() -> Result<(), Error> {
    match Device::new(0) {
        Ok(device) => {
            println!("ok: {:?}", DeviceBuffer::from_host(&Stream::new(device)?, &[1, 2])?.to_vec()?)
        }
        Err(error @ (Error::NoDriver | Error::NoDevice)) => println!("ok: {error}"),
        Err(error) => return Err(error),
    }
    Ok(())
}
