package main

import (
	"log"
	"slices"
	"strconv"
	"time"

	"github.com/apache/yunikorn-core/pkg/entrypoint"
	"github.com/apache/yunikorn-core/pkg/scheduler/ugm"
	"github.com/apache/yunikorn-scheduler-interface/lib/go/si"
)

const (
	rmID      = "bench"
	partition = "default"
	// quiet must outlast a scheduling cycle that tries every waiting ask on every node.
	quiet = 5 * time.Second
)

// cluster is a running scheduler that holds a workload's nodes, queues and applications.
type cluster struct {
	workload
	*client
	services *entrypoint.ServiceContext
	asks     []*si.Allocation
}

func startCluster(w workload) *cluster {
	total := 0
	for _, a := range w.Apps {
		total += a.Asks
	}
	const manualScheduling, webApplication = false, false
	c := &cluster{workload: w, client: newClient(w, total)}
	c.services = entrypoint.StartAllServicesWithParams(manualScheduling, webApplication)
	_, err := c.services.RMProxy.RegisterResourceManager(&si.RegisterResourceManagerRequest{
		RmID: rmID, PolicyGroup: rmID, Config: schedulerConfig(w.Leaves), ExtraConfig: serviceSettings,
	}, c.client)
	check(err)

	nodes := &si.NodeRequest{RmID: rmID}
	for _, n := range w.Nodes {
		c.nodeZone[n.ID] = n.Zone
		nodes.Nodes = append(nodes.Nodes, &si.NodeInfo{
			NodeID: n.ID, Action: si.NodeInfo_CREATE, SchedulableResource: resource(n.CPU, n.MemoryGiB),
		})
	}
	apps := &si.ApplicationRequest{RmID: rmID}
	for _, a := range w.Apps {
		apps.New = append(apps.New, &si.AddApplicationRequest{
			ApplicationID: a.ID, QueueName: a.Queue, PartitionName: partition,
			Ugi: &si.UserGroupInformation{User: a.User, Groups: []string{a.User}},
		})
		for n := range a.Asks {
			c.asks = append(c.asks, c.newAsk(a, n))
		}
	}
	check(c.services.RMProxy.UpdateNode(nodes))
	await(c.accepted, len(w.Nodes), "node")
	check(c.services.RMProxy.UpdateApplication(apps))
	await(c.accepted, len(w.Apps), "application")
	return c
}

// stop also clears the usage per user, which is global to the process.
func (c *cluster) stop() {
	c.services.StopAll()
	ugm.GetUserManager().ClearUserTrackers()
	ugm.GetUserManager().ClearGroupTrackers()
}

// burst submits every ask and measures up to the last grant.
func (c *cluster) burst() result {
	start := now()
	for asks := range slices.Chunk(c.asks, c.AsksPerCall) {
		check(c.services.RMProxy.UpdateAllocation(&si.AllocationRequest{RmID: rmID, Allocations: asks}))
	}
	grants, last := 0, start
	for grants < len(c.asks) && receive(c.granted) {
		grants, last = grants+1, now()
	}
	return between(start, last, grants)
}

// roundTrips has the first application ask, wait and release, one at a time.
func (c *cluster) roundTrips() result {
	first := c.Apps[0]
	asks := make([]*si.Allocation, c.RoundTrips)
	for n := range asks {
		asks[n] = c.newAsk(first, first.Asks+n)
	}
	start := now()
	for _, ask := range asks {
		check(c.services.RMProxy.UpdateAllocation(&si.AllocationRequest{RmID: rmID, Allocations: []*si.Allocation{ask}}))
		await(c.granted, 1, "grant")
		check(c.services.RMProxy.UpdateAllocation(&si.AllocationRequest{
			RmID: rmID,
			Releases: &si.AllocationReleasesRequest{AllocationsToRelease: []*si.AllocationRelease{{
				PartitionName: partition, ApplicationID: first.ID, AllocationKey: ask.AllocationKey,
				TerminationType: si.TerminationType_STOPPED_BY_RM,
			}}},
		}))
	}
	await(c.released, len(asks), "release")
	return between(start, now(), len(asks))
}

func (c *cluster) newAsk(a app, n int) *si.Allocation {
	key := a.ID + "-" + strconv.Itoa(n)
	if a.Zone != "" {
		c.askZone[key] = a.Zone
	}
	return &si.Allocation{
		AllocationKey: key, ApplicationID: a.ID, PartitionName: partition, ResourcePerAlloc: resource(a.CPU, a.MemoryGiB),
	}
}

func resource(cpu, memoryGiB int64) *si.Resource {
	return &si.Resource{Resources: map[string]*si.Quantity{"vcore": {Value: cpu * 1000}, "memory": {Value: memoryGiB << 30}}}
}

// receive reports whether a signal came before the scheduler went quiet.
func receive(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	case <-time.After(quiet):
		return false
	}
}

func await(channel <-chan struct{}, count int, what string) {
	for range count {
		if !receive(channel) {
			log.Fatalf("no %s confirmed within %s", what, quiet)
		}
	}
}
