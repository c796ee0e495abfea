// How each proxy is set up. The others log nothing; examroom logs and hashes everything.
package main

import (
	"fmt"
	"os/exec"
)

type contender struct {
	name string
	// The kinds of work that it cannot do, or that would take it minutes.
	skips string
	// Starts a proxy that takes CONNECT at this address. It is nil for direct and for examroom.
	serve func(s *site, address, work string) (*exec.Cmd, error)
}

var contenders = []contender{
	{name: "direct", skips: "idle huge hold"},
	{name: "examroom"},
	{name: "Squid", serve: squid},
	{name: "tinyproxy", serve: tinyproxy, skips: "small download huge hold"},
	{name: "mitmproxy", serve: mitmproxy, skips: "huge hold"},
}

const examroomPolicy = `version = 1
filesystem.read = [%q]
network.ca_files = ["DIR/ca.pem"]
[[network.allow]]
host = "origin.test"
ports = [443]
upstream = %q
[[network.allow]]
host = "origin.test"
ports = [8080]
tunnel = "tcp"
upstream = %q`

// Bumping at the first step lets Squid pool its connections to the origin. Tunnels get a port without
// ssl-bump, which is its quickest way.
const squidSettings = `http_port %s %s
sslcrtd_program /usr/lib/squid/security_file_certgen -s DIR/squid/certificates -M 4MB
sslcrtd_children 1
tls_outgoing_options cafile=DIR/ca.pem
ssl_bump bump all
http_access allow localhost
cache deny all
cache_mem 0
access_log none
cache_log /dev/null
pid_filename none
shutdown_lifetime 0 seconds
netdb_filename none
pinger_enable off
dns_nameservers 127.0.0.1
visible_hostname bench
max_filedescriptors 8192`

const squidBump = "ssl-bump generate-host-certificates=on tls-cert=DIR/bump.pem tls-key=DIR/bump.key"

func squid(s *site, address, work string) (*exec.Cmd, error) {
	options := squidBump
	if work == "tunnels" {
		options = ""
	}
	err := s.shell("test -d squid || { mkdir squid; /usr/lib/squid/security_file_certgen -c -s squid/certificates -M 4MB; chmod -R a+rwX squid; }")
	if err == nil {
		err = s.write("squid.conf", fmt.Sprintf(squidSettings, address, options))
	}
	if err != nil {
		return nil, err
	}
	return s.serve(address, "squid", "-N", "-d", "1", "-n", "examroombench", "-f", s.path("squid.conf"))
}

func tinyproxy(s *site, address, work string) (*exec.Cmd, error) {
	settings := fmt.Sprintf("Listen 127.0.0.1\nPort %s\nMaxClients 1000\nLogLevel Critical", port(address))
	if err := s.write("tinyproxy.conf", settings); err != nil {
		return nil, err
	}
	return s.serve(address, "tinyproxy", "-d", "-c", s.path("tinyproxy.conf"))
}

func mitmproxy(s *site, address, work string) (*exec.Cmd, error) {
	return s.serve(address, *mitmdumpPath, "--quiet", "--listen-host", "127.0.0.1", "--listen-port", port(address),
		"--ignore-hosts", ":"+port(s.plain)+"$", "--set", "stream_large_bodies=1m",
		"--set", "confdir="+s.path("mitmproxy"), "--set", "ssl_verify_upstream_trusted_ca="+s.path("ca.pem"))
}
