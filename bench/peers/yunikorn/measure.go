package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

type result struct {
	Grants  int     `json:"grants"`
	WallS   float64 `json:"wall_s"`
	CPUS    float64 `json:"cpu_s"`
	PeakMiB float64 `json:"peak_mib"`
	Version string  `json:"version"`
}

type instant struct {
	wall time.Time
	cpu  time.Duration
}

func now() instant {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return instant{time.Now(), time.Duration(usage.Utime.Nano() + usage.Stime.Nano())}
}

func between(start, end instant, grants int) result {
	return result{Grants: grants, WallS: end.wall.Sub(start.wall).Seconds(), CPUS: (end.cpu - start.cpu).Seconds()}
}

// peakMiB reads VmHWM, because getrusage's peak is inherited from the parent process.
func peakMiB() float64 {
	status, err := os.ReadFile("/proc/self/status")
	check(err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	check(err)
	return kib / 1024
}
