package main

import (
	"encoding/json"
	"os"
)

// These types mirror bench/workloads.py. A null limit or zone decodes to the zero value.

type workload struct {
	Nodes       []node
	Leaves      []leaf
	Apps        []app
	AsksPerCall int `json:"asks_per_call"`
	RoundTrips  int `json:"round_trips"`
}

type node struct {
	ID, Zone  string
	CPU       int64
	MemoryGiB int64 `json:"memory_gib"`
}

type leaf struct {
	Path       string
	MaxCPU     int64 `json:"max_cpu"`
	UserMaxCPU int64 `json:"user_max_cpu"`
}

type app struct {
	ID, Queue, User, Zone string
	Asks                  int
	CPU                   int64
	MemoryGiB             int64 `json:"memory_gib"`
}

func readWorkload(path string) (w workload) {
	text, err := os.ReadFile(path)
	check(err)
	check(json.Unmarshal(text, &w))
	return w
}

// warmUp is a cut of the workload that leaves too little behind to set the peak memory.
func (w workload) warmUp() workload {
	w.Apps = append([]app(nil), w.Apps[:min(len(w.Apps), 100)]...)
	for i := range w.Apps {
		w.Apps[i].Asks = min(w.Apps[i].Asks, 10)
	}
	w.Nodes = w.Nodes[:min(len(w.Nodes), 500)]
	w.RoundTrips = min(w.RoundTrips, 500)
	return w
}
