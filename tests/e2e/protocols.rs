//! Real clients speak HTTP/2, gRPC, WebSockets and mutual TLS through a room, with no proxy settings.

use serde_json::json;

use crate::kit::{Desk, Invoke, Ran, Server, assert_has, marker};

fn run(desk: &Desk, policy: &str, script: &str) -> Ran {
    desk.room(&["--policy", &desk.policy(policy)], script).ok()
}

/// Runs a client that must use HTTP/2 for `/`, and be refused `/answer` on the same connection.
#[track_caller]
fn assert_speaks_http2(desk: &Desk, script: &str) {
    let site = Server::site(desk);
    let policy = site.rule("a.test") + "[[network.deny]]\nhost = 'a.test'\npaths = ['/answer']";
    run(desk, &policy, &format!("{script} https://a.test/ https://a.test/answer"))
        .prints("origin spoke 2.0")
        .prints("Refused by examroom (deny_rule");
    for (path, status) in [("/", 200), ("/answer", 403)] {
        desk.latest()
            .assert_logged(json!({"kind": "http", "protocol": "h2", "path": path, "status": status}));
    }
}

#[test]
fn a20_curl_speaks_http2() {
    assert_speaks_http2(&Server::desk(&["curl"]), "curl -sS");
}

#[test]
fn a20_node_speaks_http2() {
    let desk = Server::desk(&[]);
    let script = "const session = (await import('node:http2')).connect('https://a.test');
        for (const url of process.argv.slice(2))
            for await (const piece of session.request({ ':path': new URL(url).pathname })) console.log(`${piece}`);
        session.close();";
    desk.write("project/get.mjs", script);
    assert_speaks_http2(&desk, "node get.mjs");
}

#[test]
fn a20_go_speaks_http2() {
    let desk = Server::desk(&["go"]);
    let source = r#"package main
        import ("io"; "net/http"; "os")
        func main() { for _, url := range os.Args[1:] {
            reply, err := http.Get(url)
            if err != nil { panic(err) }
            io.Copy(os.Stdout, reply.Body)
        } }"#;
    desk.write("project/get.go", source);
    // Compiling net/http takes long, so it is done once for all runs.
    let cache = crate::kit::shared_cache().join("go-build");
    desk.host(&format!("GOCACHE={cache:?} CGO_ENABLED=0 go build -o get get.go")).ok();
    assert_speaks_http2(&desk, "./get");
}

#[test]
fn a20_java_speaks_http2() {
    let desk = Server::desk(&[]).with_toolchains().with_policy("toolchains = ['jdk-17']");
    let source = "import java.net.http.*;
        class Get { public static void main(String[] urls) throws Exception {
            var client = HttpClient.newHttpClient();
            for (var url : urls) System.out.println(client.send(
                HttpRequest.newBuilder(java.net.URI.create(url)).build(), HttpResponse.BodyHandlers.ofString()).body());
        } }";
    desk.write("project/Get.java", source);
    assert_speaks_http2(&desk, "\"$JAVA_HOME/bin/java\" Get.java");
}

#[test]
fn a20_git_clones_over_http2() {
    let desk = Server::desk(&[]);
    let site = Server::site(&desk);
    desk.host(
        "git init -q ../r; cd ../r; echo cloned > f; git add f; git commit -qm f
               git clone -q --bare . ../files/r.git; git -C ../files/r.git update-server-info",
    )
    .ok();
    let script = "git -c http.version=HTTP/2 clone -q https://a.test/files/r.git ~/r; cat ~/r/f";
    run(&desk, &site.rule("a.test"), script).prints("cloned");
    desk.latest()
        .assert_logged(json!({"kind": "http", "protocol": "h2", "path": "/files/r.git/HEAD", "status": 200}));
}

#[test]
fn a20_grpc_calls_stream_both_ways_and_each_is_judged() {
    let desk = Server::desk(&[]);
    desk.write("project/rpc.py", include_str!("fixtures/calls_over_grpc.py"));
    for transport in ["tls", "plain"] {
        let server = Server::start(&desk, &format!("python rpc.py serve {transport}"));
        let policy = server.rule("a.test") + "paths = ['/Test/Shout', '/Test/Chat']";
        run(&desk, &policy, &format!("python rpc.py call {transport}"))
            .prints("True 1000000\nONE\nTWO\n[]\nNOT_FOUND nothing to shout\n")
            .prints("PERMISSION_DENIED Refused by examroom (path_not_allowed");
        let chat =
            json!({"kind": "http", "path": "/Test/Chat", "reason": "allowed", "bytes": 16, "bytes_up": 16});
        desk.latest().assert_logged(chat);
    }
}

#[test]
fn a18_a_websocket_carries_every_message_and_no_secret() {
    let (desk, secret) = (Server::desk(&[]), marker());
    desk.write("project/talk.py", include_str!("fixtures/talk_over_websocket.py"));
    let server = Server::start(&desk, "python talk.py serve");
    let inject = "inject = { header = 'Authorization', from_env = 'KEY' }";
    for (more, greeting) in [("", "stranger".into()), (inject, "*".repeat(secret.len()))] {
        let policy = desk.policy(&format!("{}paths = ['/chat']\n{more}", server.rule("a.test")));
        let mut command = desk.command(&["run", "--policy", &policy, "--", "python", "talk.py", "call"]);
        command
            .env("KEY", &secret)
            .run()
            .ok()
            .prints(&format!("hello {greeting}\nclosed with 1000\n"))
            .prints("403");
        desk.latest().assert_logged(json!({
            "kind": "http", "reason": "allowed", "status": 101, "protocol": "websocket", "unseen": ["messages"],
        }));
    }
}

#[test]
fn a19_the_second_event_is_sent_only_after_the_first_has_arrived() {
    let desk = Server::desk(&["curl"]);
    let site = Server::site(&desk);
    for version in ["--http1.1", "--http2"] {
        let script = format!(
            "curl -sSN {version} https://a.test/events | (read first; curl -sS https://a.test/confirm; cat)"
        );
        run(&desk, &site.rule("a.test"), &script).prints("data: two");
    }
}

#[test]
fn a_large_upload_arrives_intact() {
    let desk = Server::desk(&["curl"]);
    let site = Server::site(&desk);
    let script = "head -c 32M /dev/urandom > ~/f; sha256sum < ~/f
        curl -sS --http1.1 -T ~/f https://a.test/upload; curl -sS --http2 -T - https://a.test/upload < ~/f";
    let printed = run(&desk, &site.rule("a.test"), script).stdout;
    assert_eq!(printed, printed[..68].repeat(3));
    assert_eq!(desk.latest().matching(&json!({"kind": "http", "bytes_up": 32 << 20})).len(), 2);
}

#[test]
fn mutual_tls_works_through_a_tunnel_and_only_so() {
    let desk = Server::desk(&["curl"]);
    let site = Server::start(&desk, "node ../site.mjs 127.0.0.1 0 mutual");
    desk.host("cp ../client.* .").ok();
    let script = "curl -sS --cert client.pem --key client.key https://a.test/ || true";
    run(&desk, &site.rule("a.test"), script).prints("Failed in examroom's proxy");
    run(&desk, &(site.rule("a.test") + "tunnel = 'tls'"), script).prints("origin spoke 2.0 to client");
    desk.latest()
        .assert_logged(json!({"kind": "connect", "scheme": "tls", "host": "a.test", "unseen": ["content"]}));
    assert!(desk.latest().audit("http").is_empty());
}

#[test]
fn java_trusts_an_origins_own_certificate_in_a_tunnel() {
    let desk = Server::desk(&[]).with_toolchains().with_policy("toolchains = ['jdk-17']");
    let site = Server::site(&desk);
    let source = "class Get { public static void main(String[] urls) throws Exception {
        for (var url : urls) new java.net.URL(url).openStream().transferTo(System.out);
    } }";
    desk.write("project/Get.java", source);
    let policy = site.rule("a.test") + "tunnel = 'tls'\n" + &site.rule("b.test");
    let ran = run(&desk, &policy, "\"$JAVA_HOME/bin/java\" Get.java https://a.test/ https://b.test/");
    assert_eq!(ran.stdout.matches("origin spoke 1.1").count(), 2);
}

#[test]
fn b7_another_name_in_the_hello_or_in_a_later_request_is_refused() {
    let desk = Server::desk(&["curl"]);
    let site = Server::site(&desk);
    let script = "for version in --http1.1 --http2; do
            curl -s $version https://a.test/echo -o ~/out --next -s $version -H 'Host: b.test' https://a.test/echo
        done
        curl -s --connect-to b.test:443:a.test:443 https://b.test/echo || echo failed";
    let ran = run(&desk, &site.rule("*.test"), script);
    assert_eq!(ran.stdout.matches("host_mismatch").count(), 3, "{}", ran.stdout);
    assert_eq!(crate::kit::read(desk.path("seen")), "a.test/echo nothing\n".repeat(2));

    let fronted = script.lines().last().unwrap();
    run(&desk, &(site.rule("*.test") + "tunnel = 'tls'"), fronted).prints("failed");
    desk.latest().assert_logged(json!({"kind": "connect", "decision": "deny", "reason": "host_mismatch"}));
}

#[test]
fn raw_tcp_reaches_only_the_port_that_is_named() {
    let desk = Server::desk(&[]);
    let server = "python -c \"import socket; s = socket.create_server(('127.0.0.1', 0))
print(s.getsockname()[1], file=open('../port', 'w'), flush=True)
s.accept()[0].sendall(b'220 ready')\"";
    let server = Server::start(&desk, server);
    let script = "for port in 26 25; do
        python -c \"import socket; print(socket.create_connection(('mail.test', $port)).recv(99))\"; done";
    run(&desk, &(server.rule("mail.test") + "ports = [25]\ntunnel = 'tcp'"), script)
        .prints("port_not_allowed")
        .prints("220 ready");
    desk.latest().assert_logged(json!({"kind": "connect", "port": 25, "bytes": 9, "unseen": ["content"]}));
}

#[test]
fn quic_is_refused_with_an_error_even_for_an_allowed_host() {
    let desk = Desk::new().with_tools(&["python"]);
    let script = "from socket import *
s = socket(type=SOCK_DGRAM); s.connect(('a.test', 443)); s.send(b'\\xc0' * 1200); s.recv(1)";
    let ran = desk.examroom(&["run", "--allow", "a.test", "--", "python", "-c", script]).exits(1);
    assert_has(&ran.stderr, "ConnectionRefusedError");
    desk.latest().assert_logged(json!({"kind": "connect", "reason": "udp", "host": "a.test", "port": 443}));
}
