//! The text of the notes, out of whatever it was wrapped in.

/// Notes that are a whole JSON string, and how much of `text` they take.
pub(super) fn quoted(text: &str) -> Option<(String, usize)> {
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let notes = strings.next()?.ok()?;
    let (length, rest) = (strings.byte_offset(), &text[strings.byte_offset()..]);
    let is_whole = match rest.trim_start_matches([' ', '\t']).split_at_checked(1) {
        Some((",", rest)) => rest.trim_start().starts_with(['"', '}']) || rest.starts_with(['\r', '\n']),
        Some((next, _)) => "}\r\n".contains(next),
        None => rest.trim().is_empty(),
    };
    is_whole.then_some((notes, length))
}

/// Any other notes. `before` is the reply up to them, and `is_braced` whether the card looks like JSON.
pub(super) fn loose(mut text: &str, before: &str, is_braced: bool) -> String {
    let is_fence = |line: &&str| line.trim_start().starts_with("```");
    let opening = before.lines().filter(is_fence).enumerate().last().filter(|(number, _)| number % 2 == 0);
    if let Some((_, opening)) = opening {
        let indent = &opening[..opening.len() - opening.trim_start().len()];
        text = text.rfind(&format!("\n{indent}```")).map_or(text, |end| &text[..end]);
    }
    text = text.trim_start_matches(['*', ' ', '\t']).trim_end();
    if is_braced {
        text = text.trim_end_matches([',', '}', ' ', '\r', '\n']);
    }
    let (first, block) = text.split_once('\n').unwrap_or((text, ""));
    if first.trim().chars().all(|c| "|>+-".contains(c) || c.is_ascii_digit()) && !block.is_empty() {
        return dedent(block);
    }
    let Some(quote) = text.chars().next().filter(|c| ['"', '\''].contains(c)) else {
        return format!("{}\n{}", first.trim_end(), dedent(block)).trim_end().into();
    };
    let inner = text[1..].strip_suffix(quote).unwrap_or(&text[1..]);
    // A JSON string that was cut off lacks only its end.
    serde_json::from_str(&format!("\"{inner}\"")).unwrap_or_else(|_| inner.into())
}

fn dedent(block: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let least = block.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    Vec::from_iter(block.lines().map(|line| &line[least.min(indent(line))..]))
        .join("\n")
        .trim_matches('\n')
        .into()
}
