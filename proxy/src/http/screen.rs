//! Taking secrets out of a reply from a host that was given one.

use std::io::{self, Write};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::response::Parts;

use super::source::Source;
use super::{Polled, headers};
use crate::failure::{Fault, Halt};
use crate::secret::{GrpcFrames, Mask, Masker};

/// Asks for a reply that can be screened: whole, since ranges could cut a secret up, and not compressed.
pub(super) fn prepare(request: &mut HeaderMap) {
    for name in ["range", "if-range", "request-range", "connect-accept-encoding", "sec-websocket-extensions"]
    {
        request.remove(name);
    }
    request.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    if headers::is_grpc(request) {
        request.insert("grpc-accept-encoding", HeaderValue::from_static("identity"));
    }
}

pub(super) struct Screen {
    masker: Masker,
    decoder: Option<Decoder>,
    grpc: Option<GrpcFrames>,
    /// Read from the source, and not yet decoded.
    packed: Bytes,
    /// The source has ended, with these trailers if any.
    drained: Option<Option<HeaderMap>>,
}

impl Screen {
    /// Screens the head, and refuses a body in which a secret could not be found.
    pub(super) fn new(mask: Arc<Mask>, head: &mut Parts, has_body: bool) -> Result<Screen, Halt> {
        let decoder = if has_body { Decoder::for_reply(head)? } else { None };
        if decoder.is_some() {
            head.headers.remove(header::CONTENT_ENCODING);
            head.headers.remove(header::CONTENT_LENGTH);
        }
        head.headers.remove(header::ACCEPT_RANGES);
        head.extensions.remove::<ReasonPhrase>();
        let mut masker = Masker::new(mask);
        masker.found = masker.mask().cover_headers(&mut head.headers);
        let grpc = headers::is_grpc(&head.headers).then(GrpcFrames::default);
        Ok(Screen { masker, decoder, grpc, packed: Bytes::new(), drained: None })
    }

    pub(super) fn into_masker(self) -> Masker {
        self.masker
    }

    pub(super) fn found(&self) -> u64 {
        self.masker.found
    }

    pub(super) fn left(&self, source: &Source) -> Option<u64> {
        source.left().filter(|_| self.decoder.is_none()).map(|left| left + self.masker.held() as u64)
    }

    pub(super) fn poll_frame(&mut self, cx: &mut Context, source: &mut Source) -> Polled {
        let undecodable = |error| Halt::failed(Fault::Origin, format!("the body cannot be decoded: {error}"));
        loop {
            if let Some(trailers) = &mut self.drained {
                return Poll::Ready(trailers.take().map(Frame::trailers).map(Ok));
            }
            let safe = match &mut self.decoder {
                Some(decoder) if !self.packed.is_empty() => {
                    self.masker.push(&decoder.step(&mut self.packed).map_err(undecodable)?, false)
                }
                decoder => match ready!(source.poll_frame(cx)).transpose()?.map(Frame::into_data) {
                    Some(Ok(data)) if decoder.is_some() => std::mem::replace(&mut self.packed, data),
                    Some(Ok(data)) => {
                        let ends_message = self.grpc.as_mut().is_some_and(|frames| frames.advance(&data));
                        self.masker.push(&data, ends_message || source.left() == Some(0))
                    }
                    end => {
                        let rest = decoder.as_mut().map(Decoder::finish).transpose().map_err(undecodable)?;
                        let mut trailers = end.and_then(|end| end.err()?.into_trailers().ok());
                        self.masker.found +=
                            trailers.as_mut().map_or(0, |t| self.masker.mask().cover_headers(t));
                        self.drained = Some(trailers);
                        self.masker.push(&rest.unwrap_or_default(), true)
                    }
                },
            };
            if !safe.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(safe))));
            }
        }
    }
}

/// For an origin that compresses although it was asked not to.
enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Deflate(Box<ZlibDecoder<Vec<u8>>>),
}

impl Decoder {
    fn for_reply(head: &Parts) -> Result<Option<Decoder>, Halt> {
        let unscreenable = |what| {
            Err(Halt::failed(Fault::Unscreenable, format!("the reply is {what}, which could hide a secret")))
        };
        let codings = |name| -> Vec<Vec<u8>> {
            let all = head.headers.get_all(name).iter().map(|coding| coding.as_bytes().to_ascii_lowercase());
            all.filter(|coding| coding != b"identity").collect()
        };
        if head.status == StatusCode::PARTIAL_CONTENT {
            return unscreenable("a part of a file");
        }
        if !codings("grpc-encoding").is_empty() || !codings("connect-content-encoding").is_empty() {
            return unscreenable("compressed gRPC");
        }
        let is_wide = |kind: &Vec<u8>| kind.windows(6).any(|word| word == b"utf-16" || word == b"utf-32");
        if codings("content-type").iter().any(is_wide) {
            return unscreenable("in UTF-16 or UTF-32");
        }
        match codings("content-encoding").as_slice() {
            [] => Ok(None),
            [one] if one == b"gzip" || one == b"x-gzip" => {
                Ok(Some(Decoder::Gzip(Box::new(MultiGzDecoder::new(Vec::new())))))
            }
            [one] if one == b"deflate" => Ok(Some(Decoder::Deflate(Box::new(ZlibDecoder::new(Vec::new()))))),
            _ => unscreenable("in a coding other than gzip or deflate"),
        }
    }

    /// Decodes the start of `packed`. One write fills one small buffer, so a bomb takes no memory.
    fn step(&mut self, packed: &mut Bytes) -> io::Result<Vec<u8>> {
        let writer: &mut dyn Write = match self {
            Decoder::Gzip(decoder) => decoder,
            Decoder::Deflate(decoder) => decoder,
        };
        match writer.write(packed)? {
            0 => return Err(io::Error::other("bytes follow its end")),
            taken => packed.advance(taken),
        }
        writer.flush()?;
        Ok(self.take())
    }

    fn finish(&mut self) -> io::Result<Vec<u8>> {
        match self {
            Decoder::Gzip(decoder) => decoder.try_finish()?,
            Decoder::Deflate(decoder) => decoder.try_finish()?,
        }
        Ok(self.take())
    }

    fn take(&mut self) -> Vec<u8> {
        std::mem::take(match self {
            Decoder::Gzip(decoder) => decoder.get_mut(),
            Decoder::Deflate(decoder) => decoder.get_mut(),
        })
    }
}
