// The origin, and the scratch folder that everything lives in.
package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const originAuthority = "Benchmark origin"

const nginxSettings = `daemon off; worker_processes 1; worker_rlimit_nofile 8192; pid DIR/nginx.pid; error_log stderr;
events { worker_connections 8000; }
http {
  access_log off; open_file_cache max=8; keepalive_requests 100000000; keepalive_timeout 300; output_buffers 1 256k;
  client_body_temp_path DIR/n; proxy_temp_path DIR/n; fastcgi_temp_path DIR/n; uwsgi_temp_path DIR/n; scgi_temp_path DIR/n;
  server {
    listen %s ssl; listen %s; root DIR/www;
    ssl_certificate DIR/origin.pem; ssl_certificate_key DIR/origin.key; ssl_protocols TLSv1.3;
  }
}`

const certificates = `new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
$new -keyout ca.key -out ca.pem -subj '/CN=` + originAuthority + `'
$new -keyout origin.key -out origin.pem -subj /CN=origin.test -CA ca.pem -CAkey ca.key \
  -addext subjectAltName=DNS:origin.test,DNS:127.0.0.1,IP:127.0.0.1 -addext basicConstraints=CA:FALSE
$new -keyout bump.key -out bump.pem -subj /CN=Squid
chmod 644 bump.key`

type site struct {
	dir, secure, plain string
	nginx              *exec.Cmd
}

func startSite() (*site, error) {
	dir, err := os.MkdirTemp("", "examroom-bench-")
	if err != nil {
		return nil, err
	}
	s := &site{dir: dir, secure: freeAddress(), plain: freeAddress()}
	if err := s.fill(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *site) fill() error {
	// Started by root, nginx and Squid become other users. The large files are sparse.
	err := s.shell(fmt.Sprintf("umask 022; chmod 755 .; mkdir www home empty; truncate -s %d www/small; truncate -s %d www/download; truncate -s %d www/huge\n%s",
		smallSize, downloadSize, int64(hugeSize), certificates))
	if err == nil {
		err = s.write("nginx.conf", fmt.Sprintf(nginxSettings, s.secure, s.plain))
	}
	if err == nil {
		s.nginx, err = s.serve(s.plain, "nginx", "-e", "stderr", "-c", s.path("nginx.conf"))
	}
	return err
}

func (s *site) close() {
	stop(s.nginx)
	os.RemoveAll(s.dir)
}

func (s *site) path(name string) string {
	return filepath.Join(s.dir, name)
}

func (s *site) write(name, text string) error {
	return os.WriteFile(s.path(name), []byte(strings.ReplaceAll(text, "DIR", s.dir)+"\n"), 0o644)
}

func (s *site) shell(script string) error {
	command := exec.Command("sh", "-ec", script)
	command.Dir = s.dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", script, err, output)
	}
	return nil
}

// Starts a server in a process group of its own, and waits until it listens.
func (s *site) serve(address, program string, arguments ...string) (*exec.Cmd, error) {
	log, err := os.Create(s.path(filepath.Base(program) + ".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command := exec.Command(program, arguments...)
	command.Dir, command.Stdout, command.Stderr = s.dir, log, log
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := command.Start(); err != nil {
		return nil, err
	}
	for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		if probe, err := net.Dial("tcp4", address); err == nil {
			return command, probe.Close()
		}
	}
	stop(command)
	said, _ := os.ReadFile(log.Name())
	return nil, fmt.Errorf("%s did not start:\n%s", program, said)
}

func stop(server *exec.Cmd) {
	if server == nil {
		return
	}
	// Squid removes its shared memory only if it is asked to end.
	server.Process.Signal(syscall.SIGTERM)
	force := time.AfterFunc(10*time.Second, func() { syscall.Kill(-server.Process.Pid, syscall.SIGKILL) })
	server.Wait()
	force.Stop()
}

// An empty address makes the server that is given it fail, with its own message.
func freeAddress() string {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return ""
	}
	defer listener.Close()
	return listener.Addr().String()
}

func port(address string) string {
	return address[strings.LastIndex(address, ":")+1:]
}
