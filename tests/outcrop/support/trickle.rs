//! A server whose every answer is a large object that arrives at a few bytes a second.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

/// Gives its URL.
pub fn trickling_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            thread::spawn(move || -> std::io::Result<()> {
                let _request = client.read(&mut [0; 8192])?;
                client.write_all(
                    b"HTTP/1.1 200 OK\r\netag: \"1\"\r\ncontent-length: 5000000\r\n\r\n",
                )?;
                loop {
                    client.write_all(b"    ")?;
                    thread::sleep(Duration::from_secs(1));
                }
            });
        }
    });
    url
}
