//! Puts the bodies of methods back in a changed source.

use crate::source::Outline;
use crate::text::{same_offsets, splice};

/// How many methods of one name get a body back.
pub const MAX_NAMESAKES: usize = 8;

/// Whether both sources have just one method of this name, with the same body but for white space.
pub fn has_same_body(one: (&[u8], &Outline), other: (&[u8], &Outline), name: &str) -> bool {
    let [one, other] = [one, other].map(|(bytes, outline)| {
        Some(Vec::from_iter(
            bytes[outline.only(name)?.span.clone()].iter().filter(|it| !it.is_ascii_whitespace()),
        ))
    });
    one.is_some() && one == other
}

/// Each method of such a name gets the body, so that a namesake beside it is no way out.
pub fn with_bodies<'a>(before: &[u8], after: &[u8], names: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let [old, new] = [before, after].map(|bytes| Outline::parse(&same_offsets(bytes)));
    let changed = names.filter(|name| !has_same_body((before, &old), (after, &new), name));
    let edits = changed.filter_map(|name| old.only(name)).flat_map(|original| {
        let namesakes = new.methods.iter().filter(|method| method.name == original.name).take(MAX_NAMESAKES);
        namesakes.map(|method| (method.span.clone(), before[original.span.clone()].to_vec()))
    });
    splice(after, edits.collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_body_is_put_back_and_the_rest_of_the_file_stays() {
        let before =
            b"import old.A; class T { /* \\u0041 \xe9 */ void a() { check(1); } void b() { old(); } }";
        let after =
            b"import new.A; class T { /* \xe9 \\u0042 */ void b() { now(); } @New void a() { weak(); } }";
        let expected =
            b"import new.A; class T { /* \xe9 \\u0042 */ void b() { now(); } @New void a() { check(1); } }";
        assert_eq!(super::with_bodies(before, after, ["a", "absent"].into_iter()), expected);
    }
}
