//! Undoes the encodings in which a secret may be copied. Every decoder is lenient and bounded.

use memchr::memmem;

use super::budget::Budget;
use super::inflate::{Inflater, gzip_stream};

/// How many of base64, hex and gzip may lie inside one another.
const MAX_LAYERS: usize = 3;
/// How many times a text may have been escaped.
const MAX_ESCAPES: usize = 4;

/// Calls `look` with the text, and with everything that it decodes to, while the budget lasts.
pub fn readings(
    text: &[u8],
    inflater: &mut Inflater,
    budget: &mut Budget,
    look: &mut impl FnMut(&[u8], &mut Budget),
) {
    read(text, true, inflater, budget, look);
}

/// The same, without the guesses at quotes and spaces, which would change a document's meaning.
pub fn layers(
    text: &[u8],
    inflater: &mut Inflater,
    budget: &mut Budget,
    look: &mut impl FnMut(&[u8], &mut Budget),
) {
    read(text, false, inflater, budget, look);
}

fn read(
    text: &[u8],
    respells: bool,
    inflater: &mut Inflater,
    budget: &mut Budget,
    look: &mut impl FnMut(&[u8], &mut Budget),
) {
    // Gzip waits for a second round, so that what it costs cannot hide a secret that is beside it.
    let mut reader = Reader { inflater: None, has_met_gzip: false, respells, budget, look };
    reader.text(text, MAX_LAYERS);
    if reader.has_met_gzip {
        inflater.earn(text.len());
        reader.inflater = Some(inflater);
        reader.text(text, MAX_LAYERS);
    }
}

struct Reader<'a, F> {
    inflater: Option<&'a mut Inflater>,
    has_met_gzip: bool,
    respells: bool,
    budget: &'a mut Budget,
    look: &'a mut F,
}

impl<F: FnMut(&[u8], &mut Budget)> Reader<'_, F> {
    fn look(&mut self, text: &[u8]) {
        let paid = self.budget.take(text.len(), 1);
        (self.look)(text.get(..paid).unwrap_or_default(), self.budget);
    }

    fn text(&mut self, text: &[u8], layers: usize) {
        self.look(text);
        self.respellings(text, layers);
        // Each way of unescaping is looked at, but only one is followed, so the work stays linear.
        let mut unescaped: Option<Vec<u8>> = None;
        for _ in 0..MAX_ESCAPES {
            let current = unescaped.as_deref().unwrap_or(text);
            if !self.budget.pay_for(current) {
                return;
            }
            let mut next = None;
            for undo in [backslashes, entities, percent] {
                let Some(decoded) = undo(current) else { continue };
                self.look(&decoded);
                if let Some(twice) = undo(&decoded) {
                    self.look(&twice);
                }
                next.get_or_insert(decoded);
            }
            // Forms, and Terraform's `urlencode`, write a space as a plus.
            if self.respells
                && let Some(spaced) = replace(current, b"+", b" ")
            {
                self.look(percent(&spaced).as_deref().unwrap_or(&spaced));
            }
            if next.is_none() {
                break;
            }
            unescaped = next;
        }
        if let Some(unescaped) = unescaped {
            self.respellings(&unescaped, layers);
        }
    }

    fn respellings(&mut self, text: &[u8], layers: usize) {
        if !self.budget.pay_for(text) {
            return;
        }
        let quotings: [(&[u8], &[u8]); 6] = [
            (b"'\\''", b"'"),
            (b"'\"'\"'", b"'"),
            (b"''", b"'"),
            (b"\"\"", b"\""),
            (b"$$", b"$"),
            (b"%%", b"%"),
        ];
        let quotings = if self.respells { &quotings[..] } else { &[] };
        for plain in quotings.iter().filter_map(|(quoted, plain)| replace(text, quoted, plain)) {
            self.look(&plain);
        }
        self.runs(text, layers);
        if text.iter().any(u8::is_ascii_whitespace) {
            let words = || text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            let joined: Vec<u8> = words().flatten().copied().collect();
            if self.respells {
                self.look(&joined);
            }
            if text.contains(&b'\n') {
                // YAML folds long strings, and base64 is wrapped.
                if self.respells {
                    self.look(&Vec::from_iter(
                        words().flat_map(|word| word.iter().chain(b" ")).copied(),
                    ));
                }
                self.runs(&joined, layers.min(2));
            }
        }
    }

    /// Decodes each run of base64 or hex digits, from every offset at which its data could start.
    fn runs(&mut self, text: &[u8], layers: usize) {
        let Some(layers) = layers.checked_sub(1) else { return };
        if !self.budget.pay_for(text) {
            return;
        }
        let mut bytes = Vec::new();
        for run in text.split(|byte| !is_base64(*byte)).filter(|run| run.len() >= 8) {
            for shifted in (0..4).filter_map(|offset| run.get(offset..)) {
                if !self.budget.pay_for(shifted) {
                    return;
                }
                base64(shifted, &mut bytes);
                self.decoded(&bytes, layers);
            }
            for run in run.split(|byte| !byte.is_ascii_hexdigit()).filter(|run| run.len() >= 12) {
                for shifted in (0..2).filter_map(|offset| run.get(offset..)) {
                    if !self.budget.pay_for(shifted) {
                        return;
                    }
                    hex(shifted, &mut bytes);
                    self.decoded(&bytes, layers);
                }
            }
        }
    }

    fn decoded(&mut self, bytes: &[u8], layers: usize) {
        let is_noise = |byte: &u8| !byte.is_ascii_graphic() && !byte.is_ascii_whitespace();
        if let Some(stream) = gzip_stream(bytes) {
            self.has_met_gzip = true;
            if let Some(inflater) = &mut self.inflater {
                let inflated = inflater.inflate(stream, self.budget);
                self.text(&inflated, layers);
            }
        } else if memchr::memchr_iter(0, bytes).count() * 3 > bytes.len() {
            // UTF-16, as PowerShell takes it.
            self.look(bytes);
            self.text(&bytes.iter().copied().filter(|byte| *byte != 0).collect::<Vec<_>>(), layers);
        } else if bytes.split(is_noise).any(|stretch| stretch.len() >= 12)
            && bytes.iter().filter(|byte| is_noise(byte)).count() * 2 < bytes.len()
        {
            self.text(bytes, layers);
        } else {
            self.look(bytes);
        }
    }
}

/// In either alphabet.
pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

pub fn base64(digits: &[u8], bytes: &mut Vec<u8>) {
    let values = digits.iter().map_while(|digit| match digit {
        b'A'..=b'Z' => Some(digit - b'A'),
        b'a'..=b'z' => Some(digit - b'a' + 26),
        b'0'..=b'9' => Some(digit - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
    });
    pack(values, 6, bytes);
}

pub fn hex(digits: &[u8], bytes: &mut Vec<u8>) {
    pack(digits.iter().map_while(|digit| Some(char::from(*digit).to_digit(16)? as u8)), 4, bytes);
}

fn pack(values: impl Iterator<Item = u8>, width: u32, bytes: &mut Vec<u8>) {
    bytes.clear();
    let (mut bits, mut count) = (0u32, 0);
    for value in values {
        (bits, count) = (bits << width | u32::from(value), count + width);
        if count >= 8 {
            count -= 8;
            bytes.push((bits >> count) as u8);
        }
    }
}

/// A certificate or a public key, in DER or in SSH's format. Private keys start with a version.
pub fn is_public_key(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0x30, 0x82, _, _, 0x30, ..]
            | [0x30, 0x81, _, 0x30, ..]
            | [0x30, 0x2A | 0x59 | 0x76, 0x30, ..]
            | [0, 0, 0, _, b's' | b'e', b's' | b'c', ..]
    )
}

pub fn percent(text: &[u8]) -> Option<Vec<u8>> {
    unescape(text, b'%', |rest| Some((Unescaped::Byte(number(rest.get(..2)?, 16)? as u8), 2)))
}

/// As JSON, YAML, shells and most languages write them.
pub fn backslashes(text: &[u8]) -> Option<Vec<u8>> {
    unescape(text, b'\\', |rest| {
        let coded = |digits: usize| {
            let character = char::from_u32(number(rest.get(1..=digits)?, 16)?)?;
            Some((Unescaped::Character(character), digits + 1))
        };
        match *rest.first()? {
            b'u' => coded(4),
            b'U' => coded(8),
            b'x' => coded(2),
            b'n' => Some((Unescaped::Byte(b'\n'), 1)),
            b'r' => Some((Unescaped::Byte(b'\r'), 1)),
            b't' => Some((Unescaped::Byte(b'\t'), 1)),
            other => Some((Unescaped::Byte(other), 1)),
        }
    })
}

/// As HTML and XML write them.
fn entities(text: &[u8]) -> Option<Vec<u8>> {
    unescape(text, b'&', |rest| {
        let length = rest.iter().take(10).position(|byte| *byte == b';')?;
        let character = match rest.get(..length)? {
            b"amp" => '&',
            b"lt" => '<',
            b"gt" => '>',
            b"quot" => '"',
            b"apos" => '\'',
            [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?)?,
            [b'#', digits @ ..] => char::from_u32(number(digits, 10)?)?,
            _ => return None,
        };
        Some((Unescaped::Character(character), length + 1))
    })
}

enum Unescaped {
    Byte(u8),
    Character(char),
}

/// `read` gets what follows a `sign`, and gives its meaning and length. `None` if nothing changed.
fn unescape(
    text: &[u8],
    sign: u8,
    read: impl Fn(&[u8]) -> Option<(Unescaped, usize)>,
) -> Option<Vec<u8>> {
    let (mut plain, mut copied) = (Vec::new(), 0);
    for at in memchr::memchr_iter(sign, text) {
        if at >= copied
            && let Some((meaning, length)) = read(text.get(at + 1..)?)
        {
            plain.extend_from_slice(text.get(copied..at)?);
            match meaning {
                Unescaped::Byte(byte) => plain.push(byte),
                Unescaped::Character(character) => {
                    plain.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes())
                }
            }
            copied = at + 1 + length;
        }
    }
    plain.extend_from_slice(text.get(copied..).filter(|_| copied > 0)?);
    Some(plain)
}

fn replace(text: &[u8], from: &[u8], to: &[u8]) -> Option<Vec<u8>> {
    memchr::memchr(*from.first()?, text)?;
    let (mut replaced, mut copied) = (Vec::new(), 0);
    for at in memmem::find_iter(text, from) {
        replaced.extend_from_slice(text.get(copied..at)?);
        replaced.extend_from_slice(to);
        copied = at + from.len();
    }
    replaced.extend_from_slice(text.get(copied..).filter(|_| copied > 0)?);
    Some(replaced)
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok().filter(|text| !text.starts_with('+'))?, radix)
        .ok()
}
