//! Everyday work that needs no download. `clients` has the package managers, and `presets` the languages.

use crate::kit::{Desk, assert_has};

#[test]
fn git_branches_rebases_and_packs() {
    let desk = Desk::new();
    desk.host("git init -qb main; echo one > first; git add .; git commit -qm one").ok();
    desk.room(
        &[],
        "git config --global user.name Agent; git config --global user.email agent@example.test
         git switch -qc topic; mkdir docs; echo two > docs/second; git add .; git commit -qm two
         git switch -q main; git mv first renamed; git commit -qm three
         git rebase -q main topic; echo draft >> renamed; git stash -q; git stash pop -q
         git worktree add -q ~/other main; git clone -q . ~/copy
         git gc -q --prune=now; git fsck --strict; git log --format=%s",
    )
    .ok()
    .prints("two\nthree\none\n");
    assert_eq!(desk.latest().changed(), ["docs/second", "first", "renamed"]);
    desk.host("git log --all --format=%s | tr '\\n' .").ok().prints("one.");
}

#[test]
fn gcc_and_make_build_threads_libraries_and_sanitised_programs() {
    let desk = Desk::new();
    let main = r#"#include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        void *work(void *);
        int main(int count, char **words) {
            pthread_t thread; void *said;
            if (pthread_create(&thread, 0, work, 0) || pthread_join(thread, &said)) return 1;
            for (int lost = 0; count > 1 && lost < 10; lost++) printf("%p\n", malloc(9));
            return puts(said) < 0;
        }"#;
    let rules = "all: plain checked
libwork.so: work.c; $(CC) -shared -fPIC -o $@ $<
plain: main.c libwork.so; $(CC) -O2 -flto -pthread -o $@ $< -L. -lwork -Wl,-rpath,.
checked: main.c work.c; $(CC) -g -no-pie -fsanitize=address,undefined -pthread -o $@ $^
";
    desk.write("project/main.c", main);
    desk.write("project/work.c", "void *work(void *none) { return \"from a thread\"; }");
    desk.write("project/Makefile", rules);
    // The leak checker stops the program's threads with ptrace.
    desk.room(&[], "make -sj2; ./plain; ./checked; ! ./checked leak")
        .ok()
        .prints("from a thread\nfrom a thread\n")
        .complains("detected memory leaks");
}

#[test]
fn gradle_builds_with_its_daemon() {
    let desk = Desk::new().with_toolchains();
    let desk = desk.with_policy("toolchains = ['jdk-17', 'gradle']");
    desk.write("project/settings.gradle", "");
    desk.write("project/.gitignore", ".gradle/\nbuild/\n");
    desk.write("project/build.gradle", "plugins { id 'application' }\napplication.mainClass = 'Main'");
    let source = r#"class Main { public static void main(String[] none) { System.out.println("ran"); } }"#;
    desk.write("project/src/main/java/Main.java", source);
    desk.room(&[], "gradle --console=plain run; gradle --console=plain jar")
        .ok()
        .prints("\nran\n")
        .prints(":compileJava UP-TO-DATE")
        .prints("Starting a Gradle Daemon");
    assert_eq!(desk.latest().patch(), "");
}

#[test]
fn a12_a_socket_pair_passes_credentials() {
    let desk = Desk::new().with_tools(&["python"]);
    let script = "import os, socket, struct
ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
theirs.send(b'!')
[(_, kind, sender)] = ours.recvmsg(1, 64)[1]
print(kind == socket.SCM_CREDENTIALS, struct.unpack('3i', sender) == (os.getpid(), os.getuid(), os.getgid()))";
    desk.examroom(&["run", "--", "python", "-c", script]).ok().prints("True True");
}

#[test]
fn a12_chromium_loads_a_loopback_page() {
    let desk = Desk::new().with_tools(&["python"]);
    desk.write("project/index.html", "<body><script>document.body.innerText = 'sum ' + (40 + 2)</script>");
    let serve = "import http.server as h, subprocess, sys, threading
server = h.ThreadingHTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:] + [f'http://localhost:{server.server_port}/']) != 0)";
    desk.write("project/serve.py", serve);
    let browse = "python serve.py chromium --headless --disable-gpu --disable-quic --no-first-run \
                  --disable-background-networking --disable-component-update --disable-sync --dump-dom";

    desk.room(&[], &format!("{browse} --no-sandbox --screenshot=page.png")).ok().prints("sum 42");
    assert_has(&desk.latest().patch(), "b/page.png");
    // Its own sandbox needs a user namespace or a set-uid helper, and a room permits neither.
    desk.room(&[], browse).exits(1).complains("sandbox");
}
