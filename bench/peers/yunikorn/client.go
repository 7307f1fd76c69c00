package main

import (
	"errors"
	"log"

	"github.com/apache/yunikorn-scheduler-interface/lib/go/si"
)

var errWrongZone = errors.New("wrong zone")

// client is the resource manager's side of the scheduler interface. Its maps are fixed before the first ask.
type client struct {
	accepted chan struct{}
	granted  chan struct{}
	released chan struct{}
	askZone  map[string]string
	nodeZone map[string]string
}

func newClient(w workload, asks int) *client {
	return &client{
		accepted: make(chan struct{}, len(w.Nodes)+len(w.Apps)),
		granted:  make(chan struct{}, asks+1),
		released: make(chan struct{}, w.RoundTrips),
		askZone:  map[string]string{},
		nodeZone: map[string]string{},
	}
}

func (c *client) UpdateNode(response *si.NodeResponse) error {
	failOn(response.Rejected)
	signal(c.accepted, len(response.Accepted))
	return nil
}

func (c *client) UpdateApplication(response *si.ApplicationResponse) error {
	failOn(response.Rejected)
	signal(c.accepted, len(response.Accepted))
	return nil
}

func (c *client) UpdateAllocation(response *si.AllocationResponse) error {
	failOn(response.RejectedAllocations)
	signal(c.granted, len(response.New))
	signal(c.released, len(response.Released))
	return nil
}

// Predicates enforces zones: YuniKorn leaves node selectors to its resource manager.
func (c *client) Predicates(args *si.PredicatesArgs) error {
	if zone, required := c.askZone[args.AllocationKey]; required && zone != c.nodeZone[args.NodeID] {
		return errWrongZone
	}
	return nil
}

func (c *client) PreemptionPredicates(*si.PreemptionPredicatesArgs) *si.PreemptionPredicatesResponse {
	return &si.PreemptionPredicatesResponse{}
}

func (c *client) SendEvent([]*si.EventRecord) {}

func (c *client) UpdateContainerSchedulingState(*si.UpdateContainerSchedulingStateRequest) {}

func signal(channel chan<- struct{}, count int) {
	for range count {
		channel <- struct{}{}
	}
}

func failOn[T any](rejected []T) {
	if len(rejected) > 0 {
		log.Fatalf("rejected: %v", rejected[0])
	}
}
