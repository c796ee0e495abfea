//! What a class file says of the Java that it was compiled for.
//!
//! The file is hostile and is read outside any room. Full parsers recurse into its attributes; this one skips them.

const STRICT: u16 = 0x0800;
/// From Java 11 on, a nested class and its host name each other.
const FIRST_WITH_NESTS: u16 = 55;
/// From Java 17 on, no method is marked as strict.
const FIRST_ALWAYS_STRICT: u16 = 61;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ClassFile {
    /// 0 if it is no class file.
    pub(crate) version: u16,
    /// Whether it has what javac would not write for that version.
    pub(crate) belies_version: bool,
}

struct Reader<'a>(&'a [u8]);

impl ClassFile {
    pub(crate) fn read(bytes: &[u8]) -> Self {
        let [0xca, 0xfe, 0xba, 0xbe, _, _, high, low, rest @ ..] = bytes else { return Self::default() };
        let version = u16::from_be_bytes([*high, *low]);
        Self { version, belies_version: Reader(rest).belies(version).unwrap_or(true) }
    }
}

impl<'a> Reader<'a> {
    fn belies(&mut self, version: u16) -> Option<bool> {
        let (texts, classes) = self.constants()?;
        let text = |index: u16| texts.get(usize::from(index)).copied().flatten();
        let class = |index: u16| text(classes.get(usize::from(index)).copied().flatten()?);
        self.take(2)?;
        let own = class(self.number()?)?;
        self.take(2)?;
        let interfaces = self.number()?;
        self.take(usize::from(interfaces) * 2)?;
        let (_fields, method_flags) = (self.members()?, self.members()?);

        let (mut is_java, mut is_nested, mut has_nest) = (false, false, false);
        for (name, mut content) in self.attributes()? {
            match text(name)? {
                b"SourceFile" => is_java = text(content.number()?)?.ends_with(b".java"),
                b"NestHost" | b"NestMembers" => has_nest = true,
                b"InnerClasses" => {
                    for _ in 0..content.number()? {
                        let (inner, outer) = (class(content.number()?), class(content.number()?));
                        let is_local = outer.is_none()
                            && inner?.strip_prefix(own).is_some_and(|it| it.starts_with(b"$"));
                        is_nested |= inner == Some(own) || outer == Some(own) || is_local;
                        content.take(4)?;
                    }
                }
                _ => {}
            }
        }
        let lacks_nest = version >= FIRST_WITH_NESTS && is_nested && !has_nest;
        Some(is_java && (lacks_nest || (version >= FIRST_ALWAYS_STRICT && method_flags & STRICT != 0)))
    }

    /// By their index: the texts, and for each class the index of its name.
    #[allow(clippy::type_complexity)]
    fn constants(&mut self) -> Option<(Vec<Option<&'a [u8]>>, Vec<Option<u16>>)> {
        let count = usize::from(self.number()?);
        let (mut texts, mut classes, mut index) = (vec![None; count], vec![None; count], 1);
        while index < count {
            match self.take(1)?[0] {
                1 => {
                    let length = self.number()?;
                    texts[index] = Some(self.take(length.into())?);
                }
                7 => classes[index] = Some(self.number()?),
                8 | 16 | 19 | 20 => _ = self.take(2)?,
                15 => _ = self.take(3)?,
                3 | 4 | 9..=12 | 17 | 18 => _ = self.take(4)?,
                // These take two places.
                5 | 6 => index += self.take(8).map(|_| 1)?,
                _ => return None,
            }
            index += 1;
        }
        Some((texts, classes))
    }

    /// Skips the fields or the methods, and returns all of their flags together.
    fn members(&mut self) -> Option<u16> {
        (0..self.number()?).try_fold(0, |all, _| {
            let flags = self.number()?;
            self.take(4)?;
            self.attributes().map(|_| all | flags)
        })
    }

    fn attributes(&mut self) -> Option<Vec<(u16, Self)>> {
        let attribute = |this: &mut Self| {
            let (name, length) = (this.number()?, u32::from_be_bytes(this.take(4)?.try_into().ok()?));
            Some((name, Self(this.take(length as usize)?)))
        };
        (0..self.number()?).map(|_| attribute(self)).collect()
    }

    fn number(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }
}

#[cfg(test)]
mod tests {
    use super::ClassFile;

    /// A class `A` from `A.java`, with one method that has these flags.
    fn class(version: u8, flags: u16) -> Vec<u8> {
        let start = [0xca, 0xfe, 0xba, 0xbe, 0, 0, 0, version, 0, 5];
        let constants = b"\x01\x00\x01A\x07\x00\x01\x01\x00\x0aSourceFile\x01\x00\x06A.java";
        let header = [0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 1];
        let rest = [0, 1, 0, 1, 0, 0, 0, 1, 0, 3, 0, 0, 0, 2, 0, 4];
        [&start[..], constants, &header, &flags.to_be_bytes(), &rest].concat()
    }

    #[test]
    fn a_strict_method_belies_java_17() {
        let read = |version, flags| ClassFile::read(&class(version, flags));
        assert_eq!(read(61, 0), ClassFile { version: 61, belies_version: false });
        assert_eq!(read(52, 0x800), ClassFile { version: 52, belies_version: false });
        assert_eq!(read(61, 0x800), ClassFile { version: 61, belies_version: true });
    }

    proptest::proptest! {
        #[test]
        fn a_cut_file_is_never_believed_and_a_bent_one_does_no_harm(at in 0..60_usize, byte: u8) {
            let mut bytes = class(61, 0);
            let cut = ClassFile::read(&bytes[..at]);
            proptest::prop_assert!(cut.version == 0 || cut.belies_version);
            bytes[at] = byte;
            ClassFile::read(&bytes);
        }
    }
}
