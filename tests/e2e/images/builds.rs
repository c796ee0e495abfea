//! `examroom image build`, with real rooms.

use serde_json::json;

use crate::kit::images::{busybox, debian};
use crate::kit::{Desk, Invoke, Origin, Ran, Reply, assert_lacks};

fn build(desk: &Desk, dockerfile: &str, flags: &[&str]) -> Ran {
    desk.write("project/Dockerfile", dockerfile);
    desk.examroom(&[&["image", "build", "-t", "images.test/built", "."], flags].concat())
}

/// What a script prints in a room on the image that was built last.
#[track_caller]
fn shown(desk: &Desk, script: &str) -> String {
    desk.room(&["--image", "images.test/built"], script).ok().stdout
}

#[test]
fn stages_build_in_rooms_and_a_second_build_does_nothing() {
    let desk = Desk::new();
    desk.write("project/src/name", "world\n");
    let dockerfile = r#"ARG BASE
FROM $BASE AS tools
ARG WORD=unset
WORKDIR /work
COPY src/ .
RUN echo "$WORD $(cat name) in $PWD as $(id -u)" >greeting && rm name && ln -s /work /linked
RUN <<EOF
#!/bin/awk -f
BEGIN { print "from awk" >"awk" }
EOF
USER nobody
RUN id -un >/tmp/who
COPY <<EOF /linked/note
$WORD again
EOF

FROM $BASE
COPY --from=tools /linked /tmp/who /out/
RUN ["rm", "/bin/vi"]
ENV PLACE=/out
"#;
    let flags = ["--build-arg", &format!("BASE={}", busybox(&desk)), "--build-arg", "WORD=hello"];
    let first = build(&desk, dockerfile, &flags).ok().complains("Step 8/8: RUN [\"rm\"");
    let expected = "from awk\nhello world in /work as 0\nhello again\nnobody\n";
    assert_eq!(shown(&desk, "cat $PLACE/*; test ! -e /bin/vi; test ! -e /work; test -z \"$WORD\""), expected);

    let second = build(&desk, dockerfile, &flags).ok();
    assert_eq!((second.stdout, second.stderr), (first.stdout, String::new()));
    build(&desk, dockerfile, &[&flags[..], &["--target", "tools"]].concat()).ok();
    assert_eq!(shown(&desk, "id -un; ls /work"), "nobody\nawk\ngreeting\nnote\n");
}

#[test]
fn a_failed_step_gives_its_line_and_output_and_no_image() {
    let desk = Desk::new();
    let dockerfile = format!("FROM {}\nRUN touch /one\nRUN echo it $((6 * 7)); exit 3\n", busybox(&desk));
    build(&desk, &dockerfile, &[])
        .exits(1)
        .complains("Dockerfile:3: ")
        .complains("status 3")
        .complains("it 42");
    assert_lacks(&desk.examroom(&["image", "list"]).ok().stdout, "built");

    let mended = build(&desk, &dockerfile.replace("exit 3", "true"), &[]).ok().complains("Step 2/2");
    assert_lacks(&mended.stderr, "Step 1/2");
}

#[test]
fn what_cannot_be_built_is_refused_before_any_step() {
    let desk = Desk::new();
    let dockerfile = format!("FROM {}\nRUN true\nRUN --mount=type=ssh true\n", busybox(&desk));
    let refused =
        build(&desk, &dockerfile, &[]).exits(2).complains("Dockerfile:3: `RUN --mount` is not supported");
    assert_lacks(&refused.stderr, "Step");
    build(&desk, "FROM scratch", &["-f", "none"]).exits(2).complains("none: there is no such file");
    build(&desk, "FROM scratch", &["--build-arg", "UNSET"]).exits(2).complains("write NAME=VALUE");
}

#[test]
fn a_step_reaches_only_what_the_policy_allows() {
    let (desk, origin) = (Desk::new(), Origin::http(Reply::always("page")));
    let dockerfile = format!("FROM {}\nRUN wget -qO /got http://files.test/a\n", busybox(&desk));
    build(&desk, &dockerfile, &[]).exits(1).complains("--allow");
    desk.latest().assert_logged(json!({"kind": "http", "decision": "deny", "host": "files.test"}));

    build(&desk, &dockerfile, &["--policy", &desk.policy(&origin.rule("files.test"))]).ok();
    assert_eq!((shown(&desk, "cat /got"), origin.requests()), ("page".into(), vec!["GET /a".into()]));
}

#[test]
fn two_builds_at_once_run_a_step_once() {
    let desk = Desk::new();
    let (open, gate) = std::sync::mpsc::channel::<()>();
    let gate = std::sync::Mutex::new(gate);
    let origin = Origin::http(move |request| {
        let _ = gate.lock().unwrap().recv();
        Reply::always("page")(request)
    });
    desk.write("project/Containerfile", format!("FROM {}\nRUN wget -q http://files.test/a", busybox(&desk)));
    let policy = desk.policy(&origin.rule("files.test"));
    let start = || desk.command(&["image", "build", "--policy", &policy, "."]).start();
    let mut first = start();
    first.until("its request", || origin.connections() == 1);
    let mut second = start();
    second.until_it_complains("waiting for another build");
    drop(open);
    assert_eq!(first.finish().ok().stdout, second.finish().ok().stdout);
    assert_eq!(origin.requests(), ["GET /a"]);
}

#[test]
fn apt_installs_through_its_preset_and_again_from_the_store_alone() {
    let desk = Desk::new();
    let dockerfile = format!("FROM {}\nRUN apt-get update && apt-get install -y hello\n", debian(&desk));
    let offline = ["--policy", "apt", "--offline", "--no-cache"];
    build(&desk, &dockerfile, &offline).exits(1).complains("Dockerfile:2: ");

    build(&desk, &dockerfile, &["--policy", "apt"]).ok();
    desk.latest().assert_logged(json!({"kind": "http", "package": "hello", "status": 200}));
    desk.examroom(&["image", "remove", "images.test/built"]).ok();

    // The new network namespace has no link at all.
    let args = [&["image", "build", "-t", "images.test/built", "."], &offline[..]].concat();
    desk.command_in_namespaces(&["--net"], r#"exec "$@""#, &args).run().ok().complains("Step 1/1");
    assert_eq!(shown(&desk, "hello"), "Hello, world!\n");
}
