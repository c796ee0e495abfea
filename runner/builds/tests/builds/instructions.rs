//! What instructions do to the configuration and to commands.

use std::path::Path;

use examroom_builds::{Recipe, check};
use serde_json::json;

use crate::bench::Bench;

fn value<'a>(env: &'a [(String, String)], name: &str) -> Option<&'a str> {
    env.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
}

#[test]
fn words_expand_as_in_dockers_reference() {
    let cases = [
        ("$S-${S}x", "foobarbaz-foobarbazx"),
        ("$UNSET.$", ".$"),
        (r"\$S", "$S"),
        ("'$S \"'", "$S \""),
        (r#""$S '\"\$\n""#, "foobarbaz '\"$\\n"),
        (r"a\ b", "a b"),
        ("${UNSET:-$OLD}/${EMPTY:-d}/${EMPTY-d}/${UNSET-d}", "old/d//d"),
        ("${S:+y}/${EMPTY:+y}/${EMPTY+y}/${UNSET+y}", "y//y/"),
        ("${UNSET:-${ALSO:-\"}\"}}", "}"),
        ("${S#f*b}/${S##f*b}/${S%b*}/${S%%b*}/${S#x}", "arbaz/az/foobar/foo/foobarbaz"),
        ("${S/ba/fo}/${S//ba/fo}/${S/o?b/}", "fooforbaz/fooforfoz/farbaz"),
        (r"${STAR#\*}/${STAR%.}", "a./*a"),
        ("${S:?unset}", "foobarbaz"),
        ("é$OLD", "éold"),
    ];
    let labels = String::from_iter((0..).zip(cases).map(|(n, (word, _))| format!("LABEL {n}={word}\n")));
    let image = Bench::new("").build(&format!("FROM base\nENV S=foobarbaz EMPTY= STAR=*a.\n{labels}"));
    for (n, (word, expected)) in (0..).zip(cases) {
        assert_eq!(image.config.labels[&n.to_string()], expected, "{word}");
    }
}

#[test]
fn env_has_two_forms_and_sees_the_values_from_before_its_line() {
    let image =
        Bench::new("").build("FROM base\nENV OLD=new A=$OLD B=\"x y\"\nENV C one  $OLD\nENV PATH=/opt:$PATH");
    let values = ["OLD", "A", "B", "C", "PATH"].map(|name| value(&image.config.env, name).unwrap());
    assert_eq!(values, ["new", "old", "x y", "one  new", "/opt:/bin"]);
}

#[test]
fn an_arg_reaches_commands_in_its_scope_but_not_the_image() {
    let bench = Bench::new("");
    let text = "ARG IMAGE=base G=global HIDDEN=1\nFROM --platform=$BUILDPLATFORM $IMAGE AS one\nRUN early\n\
                ARG G TARGETOS GIVEN=default OWN=$G-own NONE OLD=arg\nFROM one\nRUN late";
    let args = [("GIVEN", "$given"), ("UNDECLARED", "1")].map(|(name, value)| (name.into(), value.into()));
    let image = bench.cook(&Recipe { args: args.into(), ..bench.recipe(text) }).unwrap();
    let shown =
        |env: &[(String, String)]| Vec::from_iter(env.iter().map(|(a, b)| format!("{a}={b}"))).join(" ");
    let runs = bench.take_runs();
    assert_eq!(shown(&runs[0].env), "PATH=/bin OLD=old");
    assert_eq!(shown(&runs[1].env), "PATH=/bin OLD=old G=global TARGETOS=linux GIVEN=$given OWN=global-own");
    assert_eq!(shown(&image.config.env), "PATH=/bin OLD=old");
    let unused = Vec::from_iter(bench.take_notes().into_iter().filter(|note| note.contains("not used")));
    assert!(matches!(&unused[..], [note] if note.contains("UNDECLARED")), "{unused:?}");
}

#[test]
fn run_has_both_forms_with_the_shell_user_and_folder_of_its_line() {
    let bench = Bench::new("");
    let image = bench.build(
        "FROM base\nRUN [ -e $OLD ]\nWORKDIR /a\nWORKDIR b/../$OLD\nUSER ${U:-app}:staff\n\
         SHELL [\"bash\", \"-ec\"]\nRUN echo $((1 << 2)) '<<NO'\nRUN [\"echo\", \"$OLD\"]",
    );
    let runs = bench.take_runs();
    assert_eq!(runs[0].argv, ["/bin/sh", "-c", "[ -e $OLD ]"]);
    assert_eq!((runs[0].user.as_deref(), runs[0].workdir.to_str()), (None, Some("/")));
    assert_eq!(runs[1].argv, ["bash", "-ec", "echo $((1 << 2)) '<<NO'"]);
    assert_eq!((runs[1].user.as_deref(), runs[1].workdir.to_str()), (Some("app:staff"), Some("/a/old")));
    assert_eq!(runs[2].argv, ["echo", "$OLD"]);
    assert_eq!(bench.inside(&image, "find a"), "a\na/old\n");
}

#[test]
fn lines_continue_past_comments_in_any_editors_file() {
    let text = "# a comment\n\n  from base\nrun a \\\n  # skipped\n\n  b\\  \nc # kept\nRUN d\\\\\nRUN e";
    for text in [text.into(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let bench = Bench::new("");
        bench.build(&text);
        let commands = Vec::from_iter(bench.take_runs().into_iter().map(|run| run.argv[2].clone()));
        assert_eq!(commands, ["a   bc # kept", "d\\\\", "e"]);
    }
    let text = "# syntax=docker/dockerfile:1\n# escape=`\nFROM base\nENV A=c:\\x `\n B=`$OLD";
    let env = Bench::new("").build(text).config.env;
    assert_eq!((value(&env, "A"), value(&env, "B")), (Some("c:\\x"), Some("$OLD")));
}

#[test]
fn run_takes_here_documents() {
    let bench = Bench::new("");
    bench.build(
        "FROM base\nRUN <<-EOF\n\t# $OLD \\\n\n\tFROM x\n\tEOF\n\
         RUN cat >a <<'A' && \\\n cat << B >b\none\nA\ntwo\nB\nRUN <<END\n#!/bin/python\nprint()\nEND",
    );
    let runs = bench.take_runs();
    assert_eq!(runs[0].argv[2], "# $OLD \\\n\nFROM x\n");
    assert_eq!(runs[1].argv[2], "cat >a <<'A' &&  cat << B >b\none\nA\ntwo\nB");
    assert_eq!(runs[2].files[Path::new(&runs[2].argv[2])], b"#!/bin/python\nprint()\n");
}

#[test]
fn an_entry_point_drops_only_an_inherited_command() {
    let bench = Bench::new("");
    let config = bench.build("FROM base\nENTRYPOINT serve $OLD").config;
    assert_eq!((config.entrypoint.join("|"), config.cmd.len()), ("/bin/sh|-c|serve $OLD".into(), 0));
    let config = bench.build("FROM base\nCMD [\"a\", \"b\"]\nENTRYPOINT []").config;
    assert_eq!((config.entrypoint.len(), config.cmd.join("|")), (0, "a|b".into()));
}

#[test]
fn metadata_is_kept_in_dockers_form() {
    let image = Bench::new("").build(
        "FROM scratch\nMAINTAINER me\nARG PORTS=\"80 53/UDP\"\nEXPOSE $PORTS 7-8\nVOLUME [\"/a\"]\nVOLUME /b\n\
         STOPSIGNAL SIGKILL\nHEALTHCHECK --interval=1m30s --retries=2 CMD test -e /a\nLABEL \"a b\"=c",
    );
    let expected = json!({
        "ExposedPorts": {"80/tcp": {}, "53/udp": {}, "7/tcp": {}, "8/tcp": {}},
        "Volumes": {"/a": {}, "/b": {}},
        "StopSignal": "SIGKILL",
        "Healthcheck": {"Test": ["CMD-SHELL", "test -e /a"], "Interval": 90_000_000_000_u64, "Retries": 2},
    });
    assert_eq!(json!(image.config.other), expected);
    assert_eq!(image.config.labels["a b"], "c");
    assert!(value(&image.config.env, "PATH").unwrap().contains("/usr/bin"));
}

#[test]
fn only_the_stages_that_the_target_needs_are_built() {
    let bench = Bench::new("");
    let text =
        "FROM base AS First\nRUN one\nFROM absent AS unused\nRUN two\nFROM scratch\nCOPY --from=0 /ran /got";
    bench.cook(&Recipe { target: Some("first".into()), ..bench.recipe(text) }).unwrap();
    assert_eq!(bench.inside(&bench.build(text), "ls; cat got"), "got\none");
    assert_eq!(bench.take_runs().len(), 1);
}

#[test]
fn a_check_does_not_hold_the_base_images_variables_against_a_file() {
    let bench = Bench::new("");
    check(&bench.recipe("FROM base\nENV A=${OLD:?}")).unwrap();
    check(&bench.recipe("FROM scratch\nENV A=${OLD:?}")).unwrap_err();
}
