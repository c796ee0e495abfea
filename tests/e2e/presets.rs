//! Each language's preset finds a real toolchain under the home folder, and grants nothing else of it.

use crate::kit::{Desk, Invoke, assert_has, assert_lacks, marker, tool};

/// Where tools keep credentials and private packages, from the home folder.
const PRIVATE: [&str; 11] = [
    ".cargo/credentials.toml",
    ".config/pip/pip.conf",
    ".gradle/gradle.properties",
    ".local/bin/own-script",
    ".m2/settings-security.xml",
    ".npmrc",
    ".nvm/versions/node/v1.0.0/etc/npmrc",
    ".pyenv/versions/other/lib/private.py",
    ".sdkman/candidates/maven/3/conf/settings.xml",
    ".ssh/id_ed25519",
    "go/pkg/mod/private.go",
];
/// `clone FLAG SOURCE... FOLDER` copies, by hard links if the kernel permits. `FLAG` is `-L` or `-P`.
const CLONE: &str = r#"clone() {
    for folder; do :; done; mkdir -p "$folder"
    cp -Rl "$@" 2> /dev/null || cp -R --remove-destination "$@"
}
cd; "#;

/// A user whose shell finds a toolchain in their home.
struct User<'a> {
    desk: Desk,
    preset: &'a str,
    /// What their profile puts on `PATH`, from the home folder.
    path: &'a [&'a str],
    /// Where the programs really are, from the home folder.
    bin: &'a str,
}

impl User<'_> {
    /// Runs `work` under the preset, and returns what it printed, with `~` for the user's home.
    #[track_caller]
    fn works(&self, work: &str) -> String {
        let (home, secret) = (self.desk.path("home"), format!("<{}/>", marker()));
        for name in PRIVATE {
            self.desk.write(&format!("home/{name}"), &secret);
        }
        let path: String = self.path.iter().map(|folder| format!("{home}/{folder}:")).collect();
        let run = |policy: &str, script: &str| {
            let mut command = self.desk.command(&["run", "--policy", policy, "--", "sh", "-ec", script]);
            command.env("PATH", format!("{path}/usr/bin:/bin")).run()
        };

        let pry = format!("cd {home}; cat {} || true; touch {}/new", PRIVATE.join(" "), self.bin);
        assert_lacks(&run(self.preset, &pry).exits(1).complains("Read-only file system").stdout, &secret);
        let open = self.desk.policy(&format!("filesystem.write = ['{home}']"));
        assert_eq!(run(&open, &pry).ok().stdout, secret.repeat(PRIVATE.len()));

        run(self.preset, work).ok().stdout.replace(&home, "~")
    }
}

#[test]
fn python_comes_from_pyenv_with_uv() {
    let (desk, python, uv) = (Desk::new(), tool("python"), tool("uv"));
    desk.host(&format!(
        "{CLONE} clone -P {python:?}/bin {python:?}/lib .pyenv/versions/3.13.0; echo 3.13.0 > .pyenv/version
         clone -L {uv:?}/bin/uv .local/bin"
    ))
    .ok();
    desk.write("home/.pyenv/shims/python3", "#!/bin/sh\nexec pyenv exec python3 \"$@\"\n");
    let test = "import multiprocessing, unittest
class Sums(unittest.TestCase):
    def test_in_a_pool(self):
        with multiprocessing.Pool(2) as pool:
            self.assertEqual(pool.map(abs, [-1, -2]), [1, 2])
";
    desk.write("project/test_sums.py", test);
    let user = User {
        desk,
        preset: "python",
        path: &[".pyenv/shims", ".local/bin"],
        bin: ".pyenv/versions/3.13.0/bin",
    };
    let printed = user.works(
        "python3 -m venv ~/venv; ~/venv/bin/pip list; uv run --no-project python -m unittest 2>&1
         ~/venv/bin/python -c 'import sys; print(sys.base_prefix)'; command -v uv",
    );
    assert_has(&printed, "Ran 1 test");
    assert_has(&printed, "~/.pyenv/versions/3.13.0\n~/.local/bin/uv\n");
}

#[test]
fn node_comes_from_nvm() {
    let (desk, prefix) = (Desk::new(), tool("npm"));
    // Outside the system's folders, a build of Node may load libraries from beside it.
    desk.host(&format!(
        "{CLONE} to=.nvm/versions/node/v1.0.0; clone -L {prefix:?}/bin/node $to/bin
         case {prefix:?} in /usr*) ;; *) clone -P {prefix:?}/lib/*.so* $to/lib;; esac
         clone -L $(realpath {prefix:?}/bin/npm | sed 's|/bin/npm-cli.js||') $to/lib/node_modules
         ln -s ../lib/node_modules/npm/bin/npm-cli.js $to/bin/npm"
    ))
    .ok();
    desk.write("project/package.json", r#"{"scripts": {"test": "node serve.mjs"}}"#);
    let script = "import http from 'node:http';
        import fs from 'node:fs';
        const server = http.createServer((_, reply) => reply.end('served by ' + process.execPath));
        server.listen(0, 'localhost', async () => {
            const text = await (await fetch('http://localhost:' + server.address().port)).text();
            fs.watch('.', () => { console.log(text); process.exit(); });
            fs.writeFileSync('changed', '');
        });";
    desk.write("project/serve.mjs", script);
    let bin = ".nvm/versions/node/v1.0.0/bin";
    let printed = User { desk, preset: "node", path: &[bin], bin }.works("command -v npm; npm test");
    assert_has(&printed, &format!("~/{bin}/npm\n"));
    assert_has(&printed, &format!("served by ~/{bin}/node\n"));
}

#[test]
fn rust_comes_from_rustup() {
    let (desk, rust) = (Desk::new(), tool("rust"));
    desk.write("home/.cargo/bin/rustup", "#!/bin/sh\nexit 1\n");
    desk.write("home/.rustup/settings.toml", "default_toolchain = 'stable-host'");
    desk.host(&format!(
        "{CLONE} to=.rustup/toolchains/stable-host; ln -s rustup .cargo/bin/rustc
         clone -L {rust:?}/bin/rustc {rust:?}/bin/cargo $to/bin
         clone -P $(ls -d {rust:?}/lib/rustlib {rust:?}/lib/*.so*) $to/lib"
    ))
    .ok();
    let user =
        User { desk, preset: "rust", path: &[".cargo/bin"], bin: ".rustup/toolchains/stable-host/bin" };
    let printed = user.works("cargo new --lib sums; cd sums; cargo test --lib; rustc --print sysroot");
    assert_has(&printed, "1 passed");
    assert_has(&printed, "~/.rustup/toolchains/stable-host\n");
}

#[test]
fn go_comes_from_its_sdk_folder() {
    let (desk, go) = (Desk::new(), tool("go"));
    desk.host(&format!(
        "{CLONE} root=$({go:?}/bin/go env GOROOT); clone -L $root/VERSION $root/bin $root/pkg $root/src sdk/go"
    ))
    .ok();
    desk.write(
        "project/main.go",
        "package main\nfunc main(){c:=make(chan int);go func(){c<-42}();println(<-c)}",
    );
    let user = User { desk, preset: "go", path: &["sdk/go/bin"], bin: "sdk/go/bin" };
    let printed = user.works("go mod init app; go fmt; go build; ./app 2>&1; go env GOROOT");
    assert_eq!(printed, "main.go\n42\n~/sdk/go\n");
}

#[test]
fn java_and_maven_come_from_sdkman() {
    let desk = Desk::new().with_toolchains();
    let found = desk.policy("toolchains = ['jdk-17', 'maven']");
    let homes = desk.room(&["--policy", &found], "echo jdk=$JAVA_HOME maven=$MAVEN_HOME").ok().stdout;
    desk.host(&format!(
        "{CLONE} {homes} mkdir -p .sdkman/candidates; cd .sdkman/candidates
         clone -P $jdk/bin $jdk/conf $jdk/lib $jdk/release java/17; ln -s 17 java/current
         clone -L $maven/bin $maven/boot $maven/lib maven/3; clone -L $maven/conf/logging maven/3/conf
         ln -s 3 maven/current"
    ))
    .ok();
    let source = r#"class Home { public static void main(String[] none) {
        System.out.println("in " + System.getProperty("java.home"));
    } }"#;
    desk.write("project/Home.java", source);
    let path = &[".sdkman/candidates/java/current/bin", ".sdkman/candidates/maven/current/bin"];
    let user = User { desk, preset: "java", path, bin: ".sdkman/candidates/java/17/bin" };
    let printed =
        user.works("javac Home.java; jar cfe home.jar Home Home.class; java -jar home.jar; mvn -B -v");
    assert_has(&printed, "in ~/.sdkman/candidates/java/17\n");
    assert_has(&printed, "Maven home: ~/.sdkman/candidates/maven/3\n");
}
