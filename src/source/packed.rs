//! A state that a backend keeps in pieces, and perhaps compressed. It is unpacked as it is read.

use std::io::{self, Cursor, Read};

use bytes::Bytes;
use flate2::read::GzDecoder;
use md5::{Digest, Md5};
use tokio_util::io::StreamReader;

use super::{Fetched, Object};

const STEP_BYTES: usize = 64 * 1024;

/// `md5` is of the unpacked text, in hex. A wrong one, or gzip's own checksum, fails the read at its end.
pub fn unpacked(joined: Vec<u8>, version: String, md5: Option<String>) -> Fetched {
    let (size, reader): (u64, Box<dyn Read + Send>) = match (joined.first(), joined.last_chunk()) {
        (Some(0x1f), Some(trailer)) => {
            (u32::from_le_bytes(*trailer).into(), Box::new(GzDecoder::new(Cursor::new(joined))))
        }
        _ => (joined.len() as u64, Box::new(Cursor::new(joined))),
    };
    let (mut reader, mut hasher) = (reader.take(size + 1), Md5::new());
    let steps = std::iter::from_fn(move || {
        let mut step = vec![0; STEP_BYTES];
        let is_intact = |hasher: &Md5| {
            md5.as_ref().is_none_or(|md5| *md5 == hex::encode(hasher.clone().finalize()))
        };
        match reader.read(&mut step) {
            Ok(0) if reader.limit() == 1 && is_intact(&hasher) => None,
            Ok(0) => Some(Err(io::ErrorKind::InvalidData.into())),
            Ok(length) => {
                step.truncate(length);
                hasher.update(&step);
                Some(Ok(Bytes::from(step)))
            }
            Err(error) => Some(Err::<_, io::Error>(error)),
        }
    });
    let body = Box::pin(StreamReader::new(futures::stream::iter(steps)));
    Fetched::Object(Object { version, settled: true, size: Some(size), written_at: None, body })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tokio::io::AsyncReadExt;

    use super::*;

    async fn read(joined: &[u8], md5: Option<&str>) -> Option<String> {
        let (Fetched::Object(mut object), mut text) =
            (unpacked(joined.to_vec(), String::new(), md5.map(Into::into)), String::new())
        else {
            panic!()
        };
        object.body.read_to_string(&mut text).await.ok().map(|_| text)
    }

    #[tokio::test]
    async fn pieces_of_two_writes_never_pass_for_a_state() {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        encoder.write_all(b"abc").unwrap();
        let (packed, md5) = (encoder.finish().unwrap(), "900150983cd24fb0d6963f7d28e17f72");
        assert_eq!(
            [read(&packed, Some(md5)).await, read(b"abc", Some(md5)).await],
            [Some("abc".into()), Some("abc".into())]
        );

        let mixed =
            Vec::from_iter(packed.iter().map(|byte| if *byte == b'b' { b'x' } else { *byte }));
        for broken in [&mixed, &packed[..packed.len() - 9], &[&packed[..], b"left over"].concat()] {
            assert_eq!(read(broken, None).await, None);
        }
        assert_eq!(read(b"abd", Some(md5)).await, None);
    }
}
