//! XML as a flat list of its texts. It is read with no recursion, and no entity is defined.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

use crate::{Error, MAX_RELEASES, at_most, malformed};

/// The most bytes in an element's path, which also bounds the depth.
const MAX_PATH: usize = 512;

/// Each element's path, such as `/project/version`, and its trimmed text, in the order of their ends.
pub(crate) struct Texts(pub(crate) Vec<(String, String)>);

impl Texts {
    pub(crate) fn parse(document: &str) -> Result<Self, Error> {
        let mut reader = Reader::from_str(document);
        reader.config_mut().expand_empty_elements = true;
        let (mut texts, mut path, mut text) = (Vec::new(), String::new(), String::new());
        loop {
            match reader.read_event().map_err(malformed)? {
                Event::Start(element) => {
                    path.extend(["/", element.local_name().into_inner()]);
                    at_most(path.len(), MAX_PATH, "bytes in the names of nested elements")?;
                    text.clear();
                }
                Event::Text(piece) => text.push_str(&piece),
                Event::CData(piece) => text.push_str(&piece),
                Event::GeneralRef(name) => {
                    text.push_str(&unescape(&format!("&{};", &*name)).unwrap_or_default())
                }
                Event::End(_) => {
                    texts.push((path.clone(), std::mem::take(&mut text).trim().to_owned()));
                    at_most(texts.len(), MAX_RELEASES, "elements")?;
                    path.truncate(path.rfind('/').unwrap_or(0));
                }
                Event::Eof if path.is_empty() => return Ok(Self(texts)),
                Event::Eof => return Err(malformed("it ends inside an element")),
                _ => {}
            }
        }
    }

    pub(crate) fn all<'a>(&'a self, path: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == path).map(|(_, text)| text.as_str())
    }

    pub(crate) fn first(&self, path: &str) -> Option<&str> {
        self.all(path).next()
    }
}
