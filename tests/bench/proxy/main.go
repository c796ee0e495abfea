// Measures examroom's proxy beside Squid, tinyproxy and mitmproxy, with nginx as the origin, all on loopback.
// `tests/run bench_proxy` installs them and runs this.
package main

import (
	"flag"
	"fmt"
	"os"
	"sort"
	"strings"
	"time"
)

var (
	examroomPath = flag.String("examroom", "target/release/examroom", "the binary to measure")
	mitmdumpPath = flag.String("mitmdump", "mitmdump", "mitmproxy's program")
	rounds       = flag.Int("rounds", 3, "how often each speed is measured")
	seconds      = flag.Float64("seconds", 1.5, "the length of a round")
	onlyWork     = flag.String("work", "", "only these kinds of work, such as `small,tunnels`")
	onlyProxies  = flag.String("proxies", "", "only these columns, such as `direct,examroom`")
)

// A row of the table.
type row struct {
	work, title, unit string
	memory            bool
}

var rows = []row{
	{"small", "Intercepted HTTPS, 1 KiB, 16 connections", "requests/s", false},
	{"download", "Intercepted download", "MB/s", false},
	{"tunnels", "New pass-through tunnels, 4 clients", "tunnels/s", false},
	{"idle", "Memory, idle", "MiB", true},
	{"huge", "Memory, peak in a 5 GiB download", "MiB", true},
	{"hold", "Memory, 2,000 open connections", "MiB", true},
}

func main() {
	var err error
	if len(os.Args) == 3 && os.Args[1] == "load" {
		err = load(os.Args[2])
	} else {
		flag.Parse()
		err = compare()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare() error {
	site, err := startSite()
	if err != nil {
		return err
	}
	defer site.close()
	var columns []contender
	for _, each := range contenders {
		if chosen(*onlyProxies, each.name) {
			columns = append(columns, each)
		}
	}
	figures, costs := heading("Work", columns, "÷ Squid", "÷ direct"), heading("CPU time of the proxy", columns)
	for _, row := range rows {
		if !chosen(*onlyWork, row.work) {
			continue
		}
		// A row that fails is left out, and the others are still worth having.
		samples, rowErr := measureRow(site, row, columns)
		if rowErr != nil {
			fmt.Fprintln(os.Stderr, "bench:", rowErr)
			err = fmt.Errorf("a row is missing: %s", row.title)
			continue
		}
		figure, cost := describe(row, columns, samples)
		figures, costs = figures+figure, costs+cost
	}
	fmt.Printf("%s\n%s\nSpeeds are medians of %d rounds of %g s, with the range.\n", figures, costs, *rounds, *seconds)
	return err
}

// The proxies take turns in each round, so that a busy moment of the machine falls on all of them.
func measureRow(site *site, row row, columns []contender) (map[string][]sample, error) {
	samples := map[string][]sample{}
	for round := 0; round < *rounds && (round == 0 || !row.memory); round++ {
		for _, each := range columns {
			if strings.Contains(each.skips, row.work) {
				continue
			}
			fmt.Fprintf(os.Stderr, "%s: %s\n", row.title, each.name)
			got, err := measure(site, each, job{Work: row.work, Time: time.Duration(*seconds * float64(time.Second))})
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", each.name, row.title, err)
			}
			samples[each.name] = append(samples[each.name], got)
		}
	}
	return samples, nil
}

// One line for each of the two tables.
func describe(row row, columns []contender, samples map[string][]sample) (figure, cost string) {
	figure = fmt.Sprintf("| %s (%s) |", row.title, row.unit)
	cost = fmt.Sprintf("| %s (µs for each %s) |", row.title, strings.TrimSuffix(strings.TrimSuffix(row.unit, "/s"), "s"))
	medians := map[string]float64{}
	for _, each := range columns {
		own := samples[each.name]
		switch {
		case len(own) == 0:
			figure, cost = figure+" – |", cost+" – |"
		case row.work == "huge":
			figure += fmt.Sprintf(" %.1f (%.1f at the start) |", own[0].peakMiB, own[0].startMiB)
		case row.memory:
			figure += fmt.Sprintf(" %.1f (%.1f private) |", own[0].peakMiB, own[0].privateMiB)
		default:
			low, middle, high := spread(own, func(s sample) float64 { return s.Units / s.Seconds })
			medians[each.name] = middle
			figure += fmt.Sprintf(" %.0f (%.0f–%.0f) |", middle, low, high)
			if _, cpu, _ := spread(own, func(s sample) float64 { return s.cpuSeconds / s.Units }); cpu > 0 {
				cost += fmt.Sprintf(" %.0f |", cpu*1e6)
			} else {
				cost += " – |"
			}
		}
	}
	for _, other := range []string{"Squid", "direct"} {
		if medians["examroom"] > 0 && medians[other] > 0 {
			figure += fmt.Sprintf(" %.2f |", medians["examroom"]/medians[other])
		} else {
			figure += " |"
		}
	}
	if row.memory {
		return figure + "\n", ""
	}
	return figure + "\n", cost + "\n"
}

func heading(first string, columns []contender, more ...string) string {
	titles := []string{first}
	for _, each := range columns {
		titles = append(titles, each.name)
	}
	titles = append(titles, more...)
	return "| " + strings.Join(titles, " | ") + " |\n" + strings.Repeat("|---", len(titles)) + "|\n"
}

func spread(samples []sample, of func(sample) float64) (low, middle, high float64) {
	var values []float64
	for _, each := range samples {
		values = append(values, of(each))
	}
	sort.Float64s(values)
	last := len(values) - 1
	return values[0], (values[last/2] + values[(last+1)/2]) / 2, values[last]
}

func chosen(list, name string) bool {
	return list == "" || strings.Contains(strings.ToLower(","+list+","), strings.ToLower(","+name+","))
}
