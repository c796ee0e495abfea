//! The frames of AWS's binary event stream: two lengths and their checksum, headers, a payload, a checksum.

use std::ops::Range;

const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;

/// The length of the frame that `bytes` start with, once that is known.
pub(crate) fn length(bytes: &[u8]) -> Result<Option<usize>, &'static str> {
    let Some(prelude) = bytes.get(..PRELUDE) else { return Ok(None) };
    let (total, headers) = (number(prelude), number(&prelude[4..]));
    let is_sound =
        is_checked(prelude) && total.checked_sub(PRELUDE + CHECKSUM).is_some_and(|room| headers <= room);
    is_sound.then_some(Some(total)).ok_or("a frame's prelude is corrupt")
}

/// Lets `cover` change a whole frame in place, and mends its checksum. Gives the event's name and its payload.
pub(crate) fn open(
    frame: &mut [u8],
    cover: &mut dyn FnMut(&mut [u8]),
) -> Result<(String, Range<usize>), &'static str> {
    if !is_checked(frame) {
        return Err("a frame's checksum is wrong");
    }
    let payload = PRELUDE + number(&frame[4..])..frame.len() - CHECKSUM;
    cover(&mut frame[PRELUDE..payload.end]);
    let checksum = crc32fast::hash(&frame[..payload.end]);
    frame[payload.end..].copy_from_slice(&checksum.to_be_bytes());
    let name = name(&frame[PRELUDE..payload.start]).ok_or("a frame names no event")?;
    Ok((String::from_utf8_lossy(name).into_owned(), payload))
}

fn name(mut headers: &[u8]) -> Option<&[u8]> {
    loop {
        let key_length = usize::from(*headers.split_off_first()?);
        let key = headers.split_off(..key_length)?;
        let length = match headers.split_off_first()? {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            9 => 16,
            _ => usize::from(u16::from_be_bytes(headers.split_off(..2)?.try_into().ok()?)),
        };
        let value = headers.split_off(..length)?;
        match key {
            b":event-type" | b":exception-type" => return Some(value),
            b":error-code" => return Some(b"Exception"),
            _ => {}
        }
    }
}

fn is_checked(bytes: &[u8]) -> bool {
    let (covered, checksum) = bytes.split_at(bytes.len() - CHECKSUM);
    crc32fast::hash(covered).to_be_bytes() == checksum
}

fn number(bytes: &[u8]) -> usize {
    bytes.first_chunk().map_or(0, |four| u32::from_be_bytes(*four) as usize)
}
