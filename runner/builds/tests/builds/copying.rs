//! Where `COPY` puts things.

use crate::bench::{Bench, assert_has};

const FILES: &str =
    "mkdir -p d/sub e; echo a >a.txt; echo b >b.txt; touch .hidden 'c d' d/x.txt d/sub/y.log e/x.txt";

#[test]
fn sources_and_destinations_follow_dockers_rules() {
    let bench = Bench::new(FILES);
    for (lines, expected) in [
        ("COPY a.txt /new", "new"),
        ("COPY a.txt /new/", "new/a.txt"),
        ("WORKDIR /w\nCOPY a.txt /w\nCOPY b.txt .\nCOPY /e/x.txt ../up", "up w/a.txt w/b.txt"),
        ("COPY d /to", "to/sub/y.log to/x.txt"),
        ("COPY *.txt none* /to/", "to/a.txt to/b.txt"),
        ("COPY [^a].txt ?hidden */s?b /", ".hidden b.txt y.log"),
        ("COPY --chown=a:b --link [\"c d\", \"/to/cd\"]", "to/cd"),
        ("ARG F=a\nCOPY ../../$F.txt ./", "a.txt"),
    ] {
        assert_eq!(bench.listing(&format!("FROM scratch\n{lines}")), expected, "{lines}");
    }
    for (line, problem) in [
        ("COPY none /", "Dockerfile:2: COPY none /: none is not in the context"),
        ("COPY *.txt /new", "end the destination with /"),
        ("COPY d /etc/name", "/etc/name is a file in the image"),
        ("WORKDIR /etc/name/x", "/etc/name is a file in the image"),
        ("COPY --from=base /none /", "/none is not in base"),
    ] {
        assert_has(&bench.refusal(&format!("FROM base\n{line}")), problem);
    }
}

#[test]
fn modes_times_and_links_are_kept() {
    let long = "n".repeat(200);
    let bench = Bench::new(&format!(
        "mkdir -m 750 d; echo 1 >d/f; chmod 751 d/f; touch -d @1000 d/f; ln d/f {long}; ln -s ./d//f l; mkfifo pipe"
    ));
    let image = bench.build("FROM base\nCOPY . /tmp/");
    let script = "cd tmp; stat -c %a . d; stat -c '%a %Y %h' d/f n*; readlink l; test ! -e pipe";
    assert_eq!(bench.inside(&image, script), "1777\n750\n751 1000 2\n751 1000 2\n./d//f\n");
    assert_has(&bench.take_notes().concat(), "Left out pipe: it is a special file");
}

#[test]
fn chmod_is_octal_or_symbolic() {
    let bench = Bench::new("mkdir -p d/sub; touch d/plain d/tool; chmod 744 d/tool");
    let image = bench.build("FROM scratch\nARG M=700\nCOPY --chmod=$M d /a\nCOPY --chmod=g=rX,o-rx d /b");
    let modes = bench.inside(&image, "stat -c %a a/* b/* | xargs");
    assert_eq!(modes, "700 700 700 640 750 750\n");
}

#[test]
fn a_destination_goes_through_the_images_links() {
    let bench =
        Bench::new("mkdir -p root/bin root/etc; echo new >f; cp f root/bin/merged; cp f root/etc/alias");
    let image = bench.build("FROM base\nCOPY f /bin/\nCOPY f /usr/settings/alias\nWORKDIR /bin/made");
    assert_eq!(
        bench.inside(&image, "readlink bin etc/alias; ls usr/bin; cat etc/name"),
        "usr/bin\nname\nf\nmade\nnew\n"
    );
    let image = bench.build("FROM base\nCOPY root /");
    assert_eq!(
        bench.inside(&image, "readlink bin; cat usr/bin/merged etc/alias etc/name"),
        "usr/bin\nnew\nnew\nbase\n"
    );
}

#[test]
fn a_source_goes_through_links_inside_its_root() {
    let bench = Bench::new("mkdir d; echo own >d/f; ln -s /d/f link");
    let image = bench.build("FROM scratch\nCOPY link /\nCOPY --from=base /usr/settings/al* /");
    assert_eq!(bench.inside(&image, "test ! -L link; cat link alias"), "own\nbase\n");
}

#[test]
fn here_documents_become_files() {
    let bench = Bench::new("");
    let image = bench.build(
        "FROM base\nCOPY <<a <<-'b' /to/\n\"$OLD\" it's \\$OLD\na\n\t$OLD\n\tb\nCOPY --chmod=755 <<EOF /tool\nx\nEOF",
    );
    assert_eq!(
        bench.inside(&image, "cat to/a to/b; stat -c %a to/a tool"),
        "\"old\" it's $OLD\n$OLD\n644\n755\n"
    );
}

#[test]
fn dockerignore_has_dockers_rules() {
    let bench = Bench::new(FILES);
    for (rules, expected) in [
        ("", ".hidden a.txt b.txt c d d/sub/y.log d/x.txt e/x.txt"),
        ("# e\\n*.txt\\n.hidden\\r\\n /c d/ ", "d/sub/y.log d/x.txt e/x.txt"),
        ("**/*.txt\\n!b.txt\\n**.log", ".hidden b.txt c d"),
        ("*\\n!d/sub", "d/sub/y.log"),
        ("*\\n!**/x.txt\\ne", "d/x.txt"),
    ] {
        bench.sh(&format!("printf '.dockerignore\\n{rules}' >.dockerignore"));
        assert_eq!(bench.listing("FROM scratch\nCOPY . ."), expected, "{rules}");
    }
    assert_eq!(bench.inside(&bench.build("FROM scratch\nCOPY . ."), "find * -type d"), "d\n");
    assert_has(
        &bench.refusal("FROM scratch\nCOPY e /"),
        "e is not in the context: .dockerignore leaves it out",
    );
    bench.sh("echo d >../Dockerfile.dockerignore");
    assert_eq!(bench.listing("FROM scratch\nCOPY */x.txt e /"), "x.txt");
}
