// One measurement: a fresh proxy, one run of the client, and what the proxy's process used meanwhile.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// The unit of the times in /proc/PID/stat.
const ticksPerSecond = 100

type sample struct {
	result
	cpuSeconds, startMiB, peakMiB float64
	// The part of the last reading that no file backs, and so no other process shares.
	privateMiB float64
}

func measure(s *site, c contender, j job) (got sample, err error) {
	self, err := os.Executable()
	if err != nil {
		return got, err
	}
	j.Secure, j.Plain, j.Intercepted = s.secure, s.plain, c.name != "direct"
	var proxy *exec.Cmd
	var words []string
	if c.serve != nil {
		j.Proxy = freeAddress()
		if proxy, err = c.serve(s, j.Proxy, j.Work); err != nil {
			return got, err
		}
		defer func() {
			stop(proxy)
			if said, _ := os.ReadFile(s.path(filepath.Base(proxy.Path) + ".log")); err != nil {
				err = fmt.Errorf("%w\n%s", err, said)
			}
		}()
	} else if c.name == "examroom" {
		j.Secure, j.Plain = "origin.test:443", "origin.test:8080"
		if err := s.write("policy.toml", fmt.Sprintf(examroomPolicy, filepath.Dir(self), s.secure, s.plain)); err != nil {
			return got, err
		}
		defer os.RemoveAll(s.path("run"))
		words = []string{*examroomPath, "run", "--policy", s.path("policy.toml"), "--workspace", s.path("empty"), "--out", s.path("run"), "--"}
	}
	spec, err := json.Marshal(j)
	if err != nil {
		return got, err
	}
	words = append(words, self, "load", string(spec))
	client := exec.Command(words[0], words[1:]...)
	client.Env = []string{"HOME=" + s.path("home"), "PATH=" + os.Getenv("PATH")}
	if c.name != "examroom" {
		return watch(client, proxy)
	}
	if got, err = watch(client, client); err != nil {
		return got, err
	}
	return got, checkAudit(s.path("run/audit.jsonl"), got.Requests)
}

// Runs the client through its steps. The proxy may be nil, or the same process.
func watch(client, proxy *exec.Cmd) (got sample, err error) {
	var complaints bytes.Buffer
	client.Stderr = &complaints
	input, inputErr := client.StdinPipe()
	output, outputErr := client.StdoutPipe()
	if inputErr != nil || outputErr != nil {
		return got, errors.New("cannot make a pipe")
	}
	if err := client.Start(); err != nil {
		return got, err
	}
	lines, done := bufio.NewScanner(output), make(chan bool)
	lines.Scan()
	cpu, memory, _ := usage(proxy)
	got.startMiB, got.peakMiB = memory, memory
	fmt.Fprintln(input)
	go func() { done <- lines.Scan() }()
	for running := true; running; {
		select {
		case <-done:
			running = false
		case <-time.After(50 * time.Millisecond):
		}
		now, memory, private := usage(proxy)
		got.cpuSeconds, got.peakMiB, got.privateMiB = now-cpu, math.Max(got.peakMiB, memory), private
	}
	fmt.Fprintln(input)
	input.Close()
	if err := client.Wait(); err != nil {
		return got, fmt.Errorf("%w\n%s", err, &complaints)
	}
	return got, json.Unmarshal(lines.Bytes(), &got.result)
}

// The CPU time and the resident memory of a process, with all of its threads.
func usage(process *exec.Cmd) (cpuSeconds, residentMiB, privateMiB float64) {
	if process == nil {
		return 0, 0, 0
	}
	number := func(file, after string, index int) float64 {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", process.Process.Pid, file))
		_, rest, _ := strings.Cut(string(text), after)
		if fields := strings.Fields(rest); index < len(fields) {
			value, _ := strconv.ParseFloat(fields[index], 64)
			return value
		}
		return math.NaN()
	}
	ticks := number("stat", ") ", 11) + number("stat", ") ", 12)
	return ticks / ticksPerSecond, number("status", "VmRSS:", 0) / 1024, number("status", "RssAnon:", 0) / 1024
}

// A speed counts only if each request has a record of its own.
func checkAudit(path string, requests int) error {
	log, err := os.ReadFile(path)
	if records := bytes.Count(log, []byte(`"bytes":`)); err == nil && records < requests {
		return fmt.Errorf("%d requests have only %d records; choose shorter rounds", requests, records)
	}
	return err
}
