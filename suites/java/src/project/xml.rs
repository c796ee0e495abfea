//! A pom as a tree of elements that know their place in the file.

use std::ops::Range;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

pub(crate) use examroom_suite::jvm::text::splice;

use crate::text::same_offsets;

pub(crate) const MAX_BYTES: u64 = 8 << 20;
const MAX_DEPTH: usize = 100;
const MAVEN_NAMESPACE: &str = "http://maven.apache.org/POM/4.0.0";

#[derive(Clone, Debug, Default)]
pub(crate) struct Element {
    pub(crate) name: String,
    pub(crate) children: Vec<Element>,
    /// The bytes between its tags, or `None` for `<name/>`.
    pub(crate) content: Option<Range<usize>>,
    /// Whether it declares Maven's namespace as the default.
    pub(crate) declares_maven: bool,
    text: String,
}

impl Element {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = same_offsets(bytes);
        let (mut reader, mut open) = (Reader::from_str(&text), vec![Self::default()]);
        loop {
            let before = reader.buffer_position() as usize;
            let event = reader.read_event().map_err(|error| format!("{:.200}", error.to_string()))?;
            let after = reader.buffer_position() as usize;
            let (closed, more) = match &event {
                Event::Start(_) if open.len() > MAX_DEPTH => {
                    return Err(format!("it is over {MAX_DEPTH} deep"));
                }
                Event::Start(tag) => {
                    open.push(Self { content: Some(after..after), ..Self::of(tag) });
                    continue;
                }
                Event::Empty(tag) => (Some(Self::of(tag)), ""),
                Event::End(_) => {
                    let close =
                        |it: Self| Self { content: it.content.clone().map(|it| it.start..before), ..it };
                    (open.pop().map(close), "")
                }
                Event::Text(_) => (None, &text[before..after]),
                Event::CData(data) => (None, &**data),
                Event::GeneralRef(name) => (None, quick_xml::escape::resolve_xml_entity(name).unwrap_or("_")),
                Event::Eof => break,
                _ => continue,
            };
            let parent = open.last_mut().ok_or("it closes what is not open")?;
            parent.children.extend(closed);
            parent.text.push_str(more);
        }
        match (open.pop(), open.is_empty()) {
            (Some(mut file), true) if file.children.len() == 1 => Ok(file.children.remove(0)),
            (_, true) => Err("it has not just one root element".into()),
            (_, false) => Err("it ends inside an element".into()),
        }
    }

    fn of(tag: &BytesStart) -> Self {
        let namespace = tag.try_get_attribute("xmlns").ok().flatten();
        let declares_maven = namespace.is_some_and(|it| it.value == MAVEN_NAMESPACE);
        Self { name: tag.name().as_ref().into(), declares_maven, ..Self::default() }
    }

    pub(crate) fn text(&self) -> &str {
        self.text.trim()
    }

    /// The elements at a path such as `build/plugins/plugin`.
    pub(crate) fn all(&self, path: &str) -> Vec<&Self> {
        path.split('/').fold(vec![self], |found, name| {
            found.into_iter().flat_map(|it| &it.children).filter(|child| child.name == name).collect()
        })
    }

    /// The text of the first of those, unless it is empty.
    pub(crate) fn value(&self, path: &str) -> Option<&str> {
        self.all(path).first().map(|element| element.text()).filter(|text| !text.is_empty())
    }

    /// It and all elements in it.
    pub(crate) fn descendants(&self) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || stack.pop().inspect(|next| stack.extend(next.children.iter().rev())))
    }

    /// The `group:artifact` of each dependency in it, with that dependency.
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = (Option<String>, &Self)> {
        let coordinate = |it: &Self| Some(format!("{}:{}", it.value("groupId")?, it.value("artifactId")?));
        self.descendants().filter(|it| it.name == "dependency").map(move |it| (coordinate(it), it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_those_of_the_bytes_in_any_encoding() {
        let pom = b"\xef\xbb\xbf<?xml version='1.0'?><p><n>J\xf6rg &amp; &oslash;</n><!-- <v>0</v> --><v> 1 </v><e/></p>";
        let root = Element::parse(pom).unwrap();
        assert_eq!((root.value("n"), root.value("v"), root.value("e")), (Some("J_rg & _"), Some("1"), None));
        let edited = splice(pom, vec![(root.all("v")[0].content.clone().unwrap(), b"2".into())]);
        assert!(edited.ends_with(b"--><v>2</v><e/></p>") && edited.contains(&0xf6));
    }

    #[test]
    fn what_is_broken_or_deep_is_refused() {
        for text in ["", "<a>", "<a></b>", "<a/><b/>", "</a>", &"<a>".repeat(1_000_000)] {
            assert!(Element::parse(text.as_bytes()).is_err(), "{text:.20}");
        }
    }
}
