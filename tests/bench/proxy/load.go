// The client. The same program runs in a room and outside, and checks every reply.
package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"time"
)

const (
	smallSize    = 1 << 10
	downloadSize = 128 << 20
	hugeSize     = 5 << 30
	heldCount    = 2000
	patience     = 5 * time.Minute
)

type job struct {
	Work string
	Time time.Duration
	// The origin's HTTPS and HTTP addresses, and the proxy to send CONNECT to, if any.
	Secure, Plain, Proxy string
	// Whether the certificate must come from someone other than the origin's authority.
	Intercepted bool
}

type result struct {
	Units, Seconds float64
	// With the warm-up.
	Requests int
}

type connection struct {
	net.Conn
	reader *bufio.Reader
	host   string
}

// TLS reads a record at a time, and the client should leave the cores to what is measured.
type readingAhead struct {
	net.Conn
	ahead *bufio.Reader
}

func (c readingAhead) Read(into []byte) (int, error) {
	return c.ahead.Read(into)
}

// Prints a line when it is warm and another when it is done. After each it waits for a line of input.
func load(spec string) error {
	var j job
	if err := json.Unmarshal([]byte(spec), &j); err != nil {
		return err
	}
	// Names are resolved once, since the other proxies are given an address.
	secure, err := net.ResolveTCPAddr("tcp4", j.Secure)
	if err != nil {
		return err
	}
	plain, err := net.ResolveTCPAddr("tcp4", j.Plain)
	if err != nil {
		return err
	}
	var held []*connection
	var steps []func() error
	fetching := func(count int, path string, size int64) (err error) {
		for ; count > 0 && err == nil; count-- {
			var c *connection
			if c, err = j.dialSecure(secure); err == nil {
				held, steps = append(held, c), append(steps, func() error { return c.get(path, size, "") })
				err = c.get("/small", smallSize, "")
			}
		}
		return err
	}
	unit, warmUp := 1.0, j.Time/5
	switch j.Work {
	case "small":
		err = fetching(16, "/small", smallSize)
	case "download":
		unit, err = downloadSize/1e6, fetching(1, "/download", downloadSize)
	case "huge":
		warmUp, j.Time, err = 0, 0, fetching(1, "/huge", hugeSize)
	case "hold":
		// Nothing is asked while memory is read. A second request then shows that all were still open.
		err = fetching(heldCount, "/small", smallSize)
		warmUp, steps = 0, nil
	case "tunnels":
		for len(steps) < 4 {
			steps = append(steps, func() error { return j.tunnel(plain) })
		}
	}
	if err != nil {
		return err
	}
	warm := 0
	if warmUp > 0 {
		if warm, err = repeat(steps, warmUp); err != nil {
			return err
		}
	}
	input := bufio.NewScanner(os.Stdin)
	fmt.Println("warm")
	input.Scan()
	began := time.Now()
	count, err := repeat(steps, j.Time)
	if err != nil {
		return err
	}
	took := time.Since(began).Seconds()
	if err := json.NewEncoder(os.Stdout).Encode(result{float64(count) * unit, took, len(held) + warm + count}); err != nil {
		return err
	}
	input.Scan()
	for _, c := range held {
		if err := c.get("/small", smallSize, ""); err != nil {
			return fmt.Errorf("a connection did not stay open: %w", err)
		}
	}
	return nil
}

// Runs each step in a loop of its own, at least once.
func repeat(steps []func() error, length time.Duration) (total int, err error) {
	type outcome struct {
		count int
		err   error
	}
	outcomes, end := make(chan outcome), time.Now().Add(length)
	for _, step := range steps {
		go func(step func() error) {
			own := outcome{1, step()}
			for ; own.err == nil && time.Now().Before(end); own.count++ {
				own.err = step()
			}
			outcomes <- own
		}(step)
	}
	for range steps {
		own := <-outcomes
		if total += own.count; own.err != nil {
			err = own.err
		}
	}
	return total, err
}

func (j job) tunnel(to *net.TCPAddr) error {
	c, err := j.dial(to, j.Plain)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.get("/small", smallSize, "Connection: close\r\n")
}

func (j job) dial(to *net.TCPAddr, host string) (*connection, error) {
	address := to.String()
	if j.Proxy != "" {
		address = j.Proxy
	}
	socket, err := (&net.Dialer{KeepAlive: -1}).Dial("tcp4", address)
	if err != nil {
		return nil, err
	}
	c := &connection{socket, bufio.NewReader(socket), host}
	if err = socket.SetDeadline(time.Now().Add(patience)); err == nil && j.Proxy != "" {
		_, err = c.ask("CONNECT " + host + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n")
	}
	return c, err
}

func (j job) dialSecure(to *net.TCPAddr) (*connection, error) {
	c, err := j.dial(to, j.Secure)
	if err != nil {
		return nil, err
	}
	name, _, _ := net.SplitHostPort(j.Secure)
	// Each proxy has an authority of its own. What matters here is only that it is not the origin's.
	if j.Work == "download" || j.Work == "huge" {
		c.Conn = readingAhead{c.Conn, bufio.NewReaderSize(c.Conn, 256<<10)}
	}
	secure := tls.Client(c.Conn, &tls.Config{ServerName: name, InsecureSkipVerify: true, NextProtos: []string{"http/1.1"}})
	if err := secure.Handshake(); err != nil {
		return nil, err
	}
	if issuer := secure.ConnectionState().PeerCertificates[0].Issuer.CommonName; (issuer != originAuthority) != j.Intercepted {
		return nil, fmt.Errorf("the certificate is from %q", issuer)
	}
	c.Conn = secure
	c.reader.Reset(secure)
	return c, nil
}

func (c *connection) get(path string, size int64, headers string) error {
	length, err := c.ask("GET " + path + " HTTP/1.1\r\nHost: " + c.host + "\r\n" + headers + "\r\n")
	if err == nil && length != size {
		err = fmt.Errorf("%s has %d bytes, not %d", path, length, size)
	}
	if err == nil && size == smallSize {
		_, err = c.reader.Discard(smallSize)
	} else if err == nil {
		_, err = io.CopyN(io.Discard, c.reader, size)
	}
	return err
}

// Sends a request, reads the head of a 200, and gives the length that it announces.
func (c *connection) ask(request string) (length int64, err error) {
	if _, err := io.WriteString(c, request); err != nil {
		return 0, err
	}
	line, err := c.reader.ReadSlice('\n')
	if err == nil && !bytes.Contains(line, []byte(" 200 ")) {
		err = fmt.Errorf("the answer is %q", line)
	}
	const name = "content-length:"
	for err == nil && len(line) > 2 {
		if line, err = c.reader.ReadSlice('\n'); len(line) > len(name) && bytes.EqualFold(line[:len(name)], []byte(name)) {
			length, err = strconv.ParseInt(string(bytes.TrimSpace(line[len(name):])), 10, 64)
		}
	}
	return length, err
}
