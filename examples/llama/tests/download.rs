//! Downloading by name, from a stand-in for the Hub on this machine. It has a process to itself, since
//! it sets the environment.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::Result;
use llama::{Checkpoint, Config, Folder};

const CONFIG: &str = r#"{"model_type": "llama", "vocab_size": 64, "hidden_size": 64, "intermediate_size": 64,
    "num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 77}"#;

fn answer(mut client: TcpStream) -> std::io::Result<()> {
    let request: Vec<_> = BufReader::new(&client)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    if !request[0].contains("/owner/model/resolve/main/config.json ") {
        return write!(
            client,
            "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
        );
    }
    let body =
        if request.iter().any(|line| line.ends_with("bytes=0-0")) { &CONFIG[..1] } else { CONFIG };
    let (len, last, total) = (body.len(), body.len() - 1, CONFIG.len());
    write!(
        client,
        "HTTP/1.1 206 Partial Content\r\nETag: \"abc\"\r\nX-Repo-Commit: def\r\nConnection: close\r\n\
         Content-Range: bytes 0-{last}/{total}\r\nContent-Length: {len}\r\n\r\n{body}"
    )
}

#[test]
fn file_is_downloaded_by_name_and_a_missing_one_is_named() -> Result<()> {
    let (server, cache) = (TcpListener::bind("127.0.0.1:0")?, tempfile::tempdir()?);
    let endpoint = format!("http://{}", server.local_addr()?);
    for (name, value) in [("HF_ENDPOINT", endpoint.as_ref()), ("HF_HOME", cache.path().as_os_str())]
    {
        // SAFETY: this is the binary's only test, and it has started no thread yet.
        unsafe { std::env::set_var(name, value) };
    }
    for name in [
        "HF_TOKEN",
        "ALL_PROXY",
        "all_proxy",
        "HTTPS_PROXY",
        "https_proxy",
        "HTTP_PROXY",
        "http_proxy",
    ] {
        // SAFETY: as above.
        unsafe { std::env::remove_var(name) };
    }
    std::thread::spawn(move || server.incoming().try_for_each(|client| answer(client?)));

    let folder = Folder::open("owner/model")?;
    assert_eq!(Config::read(&folder)?.context(), 77);
    let Err(error) = Checkpoint::open(&folder) else { panic!("there are no weights") };
    assert!(format!("{error:#}").contains("model.safetensors"), "{error:#}");
    Ok(())
}
