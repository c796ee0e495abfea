//! Dockerfiles that are wrong or unsupported.

use examroom_builds::{Error, Recipe, check};

use crate::bench::{Bench, assert_has};

#[test]
fn what_is_unsupported_is_refused_by_name_and_line_before_any_step() {
    let bench = Bench::new("");
    for (line, name) in [
        ("ONBUILD RUN x", "ONBUILD"),
        ("RUN --mount=type=secret,id=a x", "`RUN --mount`"),
        ("RUN --network=host x", "`RUN --network`"),
        ("COPY --parents a b", "`COPY --parents`"),
        ("ADD --checksum=sha256:0 a b", "`ADD --checksum`"),
        ("ADD ${U:-https://files.example.test/a} b", "`ADD` of a URL or a git repository"),
        ("FROM --platform=linux/s390x one", "`FROM --platform=linux/s390x`"),
    ] {
        let text = format!("FROM base AS one\nRUN first \\\n  step\n{line}");
        let message = bench.refusal(&text);
        assert_has(&message, &format!("Dockerfile:4: {name}"));
        assert_has(&message, "examroom image load");
        assert!(matches!(check(&bench.recipe(&text)), Err(Error::Unsupported { .. })), "{line}");
    }
    assert_has(
        &bench.refusal("# syntax=other/frontend\nFROM base"),
        "Dockerfile:1: `# syntax=other/frontend`",
    );
    assert_eq!(bench.take_runs(), []);
}

#[test]
fn a_mistake_is_named_with_its_line_before_any_step() {
    let bench = Bench::new("");
    let nested = format!("ENV A={}", "${A:-".repeat(10_000));
    for (line, problem) in [
        ("apt-get install x", "`APT-GET` is not an instruction"),
        ("RUN", "RUN needs a command"),
        ("RUN --mont=x y", "RUN has no flag --mont"),
        ("RUN cat <<EOF\ntext", "the here-document never ends"),
        ("CMD [1]", "the list may hold only text"),
        ("SHELL bash -c", "SHELL takes a JSON list"),
        ("COPY a", "COPY needs a source and a destination"),
        ("COPY --chmod=999 a b", "--chmod=999 is not a mode"),
        ("COPY --from=one a b", "--from=one must name a stage that comes before"),
        ("ENV A", "`A` is not NAME=VALUE"),
        ("ENV A=b c", "`c` is not NAME=VALUE"),
        ("ENV A=\"b", "a closing \" is missing"),
        ("ENV A=${B", "a closing } is missing"),
        ("ENV A=${B:1}", "`${B:1` is not a form of expansion"),
        ("ENV A=${B:?set it}", "`it}` is not NAME=VALUE"),
        ("ENV A=\"${B:?set it}\"", "B: set it"),
        (&nested, "variables are nested more than 32 deep"),
        ("EXPOSE http", "`http` is not a port"),
        ("HEALTHCHECK --timeout=soon CMD x", "--timeout=soon"),
        ("FROM base AS ONE", "an earlier stage is also named `one`"),
        ("FROM base:$TAG", "`base:$TAG` comes to `base:`"),
    ] {
        let message = bench.refusal(&format!("FROM base AS one\nRUN first\n{line}"));
        assert_has(&message, &format!("Dockerfile:3: {problem}"));
    }
    assert_has(&bench.refusal("# nothing"), "Dockerfile: there is no FROM");
    assert_has(&bench.refusal("RUN x\nFROM base"), "Dockerfile:1: only ARG may come before");
    assert_eq!(bench.take_runs(), []);
}

#[test]
fn a_file_that_is_too_large_or_not_text_is_refused() {
    let bench = Bench::new("");
    let doubling = format!("FROM base\nENV A=a\n{}", "ENV A=$A$A\n".repeat(60));
    assert_has(&bench.refusal(&doubling), "variables expand to over 16 MiB");
    assert_has(
        &bench.refusal(&format!("FROM base\n{}", "USER a\n".repeat(1000))),
        "limit of 1000 instructions",
    );
    assert_has(&bench.refusal(&"#".repeat(2 << 20)), "over the limit of 1024 KiB");
    assert_has(&bench.refusal("F\0R\0O\0M\0"), "is not UTF-8 text");
    assert_has(&bench.refusal("FROM base\rRUN x\r"), "ends its lines with CR alone");
}

#[test]
fn every_prefix_of_a_file_is_checked_without_a_panic() {
    let bench = Bench::new("");
    let text = "# escape=\\\nARG É=\"é\" B\nFROM --platform=linux base AS a\nENV A=${É%%é*}${B//\\//é} \\\n B='é'\n\
                COPY --chmod=u+x 3<<-\"É\" <<é [\"a\"] b/\n\té\n\tÉ\n${A:+é}\né\nHEALTHCHECK --retries=1 CMD [\"é\"]";
    let accepted = text.char_indices().filter(|&(at, _)| check(&bench.recipe(&text[..at])).is_ok()).count();
    assert!(accepted > 0 && accepted < text.len());
    check(&bench.recipe(text)).unwrap();
}

#[test]
fn a_missing_target_file_or_base_is_named() {
    let bench = Bench::new("");
    let recipe = bench.recipe("FROM base AS one\nRUN x\nCOPY --from=absent a b");
    let message = |recipe: Recipe| bench.cook(&recipe).unwrap_err().to_string();
    assert_has(&message(Recipe { target: Some("two".into()), ..recipe.clone() }), "named `two`: try one");
    assert_has(
        &message(Recipe { dockerfile: bench.path("none"), ..recipe.clone() }),
        "none: there is no such file",
    );
    assert_has(&message(recipe), "Dockerfile:3: COPY --from=absent a b: ");
    assert_eq!(bench.take_runs(), []);
}

#[test]
fn a_message_cannot_steer_a_terminal() {
    let message = Bench::new("").refusal("FROM base\nCOPY \x1b]0;a /");
    assert_eq!(message, "Dockerfile:2: COPY \u{fffd}]0;a /: \u{fffd}]0;a is not in the context");
}
